"""The voxel backbone's speed on each engine, with voxelisation, kernel maps and seed sampling included."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig
from mcln_sparse.ops import plain_torch
from mcln_sparse.sparse.builtin import BuiltinEngine
from mcln_sparse.sparse.minkowski import import_minkowski
from mcln_sparse.sparse.voxels import voxelise

logger = logging.getLogger(__name__)

SEED_WIDTH = 288
LAYER_WIDTH = 64

Contenders = dict[tuple[str, str], Callable[[bool], None]]
"""By engine and precision, a function that does the work once, with the backward pass if told to."""


def time_engines(
    make_points: Callable[[int], Tensor],
    device: torch.device | str,
    *,
    point_counts: Sequence[int] = (50_000, 150_000),
    repeats: int = 3,
    config: VoxelUNetConfig = VoxelUNetConfig(),  # noqa: B008  # frozen
) -> list[dict[str, Any]]:
    """`make_points(n)` gives one scene, [n, 6] or [1, n, 6], as a backbone takes it.

    Each row has `subject` ("backbone" or "layer"), `points`, `work` ("forward" or "forward+backward"),
    `engine`, `precision`, `seconds` (the best of `repeats`), `baseline` and `speedup` over that baseline.
    The backbone's baseline is MinkowskiEngine where it can run on this device, and plain torch otherwise.
    """
    device = torch.device(device)
    subjects = {"backbone": _backbones}
    if device.type == "cuda" and find_spec("spconv_triton"):
        subjects["layer"] = _layers
    rows = []
    for count in point_counts:
        points = make_points(count).reshape(1, count, 6).to(device)
        for subject, make_contenders in subjects.items():
            contenders = make_contenders(points, config)
            for work, backward in (("forward", False), ("forward+backward", True)):
                timings = _time_in_turn(contenders, backward, device, repeats)
                rows += [{"subject": subject, "points": count, "work": work, **row} for row in timings]
    return rows


def _time_in_turn(
    contenders: Contenders, backward: bool, device: torch.device, repeats: int
) -> list[dict[str, Any]]:
    """The first contender is the baseline. Taking turns exposes all of them to the same noise."""
    seconds: dict[tuple[str, str], list[float]] = {name: [] for name in contenders}
    for _ in range(1 + repeats):  # the first round compiles
        for name, run in contenders.items():
            start = time.perf_counter()
            with torch.set_grad_enabled(backward):
                run(backward)
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            seconds[name].append(time.perf_counter() - start)
    best = {name: min(times[1:]) for name, times in seconds.items()}
    baseline = next(iter(best))
    return [
        {
            "engine": engine,
            "precision": precision,
            "seconds": value,
            "baseline": " ".join(baseline),
            "speedup": best[baseline] / value,
        }
        for (engine, precision), value in best.items()
    ]


def _backbones(points: Tensor, config: VoxelUNetConfig) -> Contenders:
    def run(network: nn.Module, backward: bool, *, bf16: bool = False, plain: bool = False) -> None:
        network.train(backward).zero_grad()
        with plain_torch() if plain else nullcontext():
            with torch.autocast(points.device.type, torch.bfloat16, enabled=bf16):
                seeds = network(points)
            if backward:
                outputs = (seeds.features, seeds.dense)
                torch.autograd.backward(outputs, [output.detach() for output in outputs])

    builtin = replace(config, engine="builtin").build(SEED_WIDTH).to(points.device)
    contenders: Contenders = {}
    if find_spec("MinkowskiEngine") and (not points.is_cuda or import_minkowski().is_cuda_available()):
        minkowski = replace(config, engine="minkowski").build(SEED_WIDTH).to(points.device)
        minkowski.load_state_dict(builtin.state_dict())
        contenders["minkowski", "fp32"] = partial(run, minkowski)
    else:
        logger.info("MinkowskiEngine is not installed for %s, so plain torch is the baseline.", points.device)
        contenders["plain torch", "fp32"] = partial(run, builtin, plain=True)
    contenders["builtin", "fp32"] = partial(run, builtin)
    contenders["builtin", "bf16"] = partial(run, builtin, bf16=True)
    return contenders


def _layers(points: Tensor, config: VoxelUNetConfig) -> Contenders:
    """One 3 x 3 x 3 convolution over the finest voxels, with its kernel map."""
    import spconv_triton.pytorch as spconv

    pyramid = voxelise(points[..., :3], config.voxel_size, len(config.widths))
    cells = pyramid.cells(0) - pyramid.cells(0).amin(0)
    indices, shape = torch.column_stack([pyramid.scenes(0), cells]).int(), (cells.amax(0) + 1).tolist()

    def contenders(dtype: torch.dtype, precision: str) -> Contenders:
        features = torch.randn(len(cells), LAYER_WIDTH, device=points.device, dtype=dtype, requires_grad=True)
        kernel = features.new_empty(27, LAYER_WIDTH, LAYER_WIDTH).normal_(std=0.02).requires_grad_()
        layer = spconv.SubMConv3d(LAYER_WIDTH, LAYER_WIDTH, 3, padding=1, bias=False).to(points.device, dtype)

        def theirs(backward: bool) -> None:
            output = layer.train(backward)(spconv.SparseConvTensor(features, indices, shape, 1)).features
            if backward:
                torch.autograd.grad(output, (features, layer.weight), output.detach())

        def ours(backward: bool) -> None:
            output = BuiltinEngine(pyramid).convolve(features, kernel, 0, 0)
            if backward:
                torch.autograd.grad(output, (features, kernel), output.detach())

        return {("spconv-triton", precision): theirs, ("builtin", precision): ours}

    # float16 is the half precision that spconv-triton is built for.
    return contenders(torch.float32, "fp32") | contenders(torch.float16, "fp16")

import pytest
import torch
from torch.testing import assert_close

from mcln_sparse.ops import plain_torch
from mcln_sparse.sparse.builtin import BuiltinEngine
from mcln_sparse.sparse.engine import Epilogue
from mcln_sparse.sparse.voxels import voxelise


@pytest.fixture(scope="session")
def make_pyramid():
    """Three levels over scenes that fill parts of [-8, 8)³, in unit voxels."""

    def make(points=400, scenes=2, seed=0, device="cpu"):
        xyz = torch.rand(scenes, points, 3, generator=torch.Generator().manual_seed(seed)) * 15.9 - 8
        xyz[:, ::2, 2] *= 0.1  # a dense slab amid lone voxels
        return voxelise(xyz.to(device), 1.0, 3)

    return make


@pytest.fixture(scope="session")
def make_operands():
    """Features, a kernel, and the gradient of their convolution."""

    def make(pyramid, source, target, in_width, out_width):
        generator = torch.Generator().manual_seed(1)
        offsets = 27 if source == target else 8
        features = torch.randn(len(pyramid.keys[source]), in_width, generator=generator)
        kernel = torch.randn(offsets, in_width, out_width, generator=generator) / (offsets * in_width) ** 0.5
        gradient = torch.randn(len(pyramid.keys[target]), out_width, generator=generator)
        return [tensor.to(pyramid.point_rows.device) for tensor in (features, kernel, gradient)]

    return make


@pytest.fixture(scope="session")
def differentiate():
    """A convolution's output and both of its gradients, in float32 on the CPU."""

    def run(convolve, operands, *levels):
        features, kernel = (tensor.detach().requires_grad_() for tensor in operands[:2])
        output = convolve(features, kernel, *levels)
        gradients = torch.autograd.grad(output, (features, kernel), operands[2].to(output.dtype))
        return [tensor.detach().float().cpu() for tensor in (output, *gradients)]

    return run


@pytest.fixture(scope="session")
def check_against_float64(make_operands, differentiate):
    """Compares the built-in engine's output, gradients and fused inference with plain torch."""

    def check(pyramid, levels, widths, dtype):
        # Rounded first, so that the only errors left are the float32 sums' and one rounding of the result.
        features, kernel, gradient = (each.to(dtype) for each in make_operands(pyramid, *levels, *widths))
        epilogue = Epilogue(kernel[0, 0].float() * 30, kernel[1, 0].float(), gradient)
        engine = BuiltinEngine(pyramid)
        results = differentiate(engine.convolve, (features, kernel.float(), gradient), *levels)
        results.append(engine.infer(features, kernel.float(), *levels, epilogue).float().cpu())
        with plain_torch():
            engine, wide = BuiltinEngine(pyramid), (features.double(), kernel.double(), gradient)
            expected = differentiate(engine.convolve, wide, *levels)
            expected.append(engine.infer(*wide[:2], *levels, epilogue).float().cpu())
        rounding = torch.finfo(dtype).eps
        for result, wanted, relative in zip(
            results, expected, (rounding, rounding, 0, rounding), strict=True
        ):
            assert_close(result, wanted, rtol=relative, atol=1e-5 * wanted.abs().max().item())

    return check

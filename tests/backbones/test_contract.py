"""What every backbone must do. To check your own, add its config to CONFIGS."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from mcln_sparse.backbones.pointnet2 import PointNet2Config
from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig

CONFIGS = {
    "pointnet2": PointNet2Config(),
    "voxel": VoxelUNetConfig(engine="builtin"),
    "voxel-minkowski": VoxelUNetConfig(engine="minkowski"),
}
SCENES, POINTS, SEEDS, WIDTH = 2, 1100, 128, 48


@pytest.fixture(params=CONFIGS)
def backbone(request, require_extra):
    if "minkowski" in request.param:
        require_extra("MinkowskiEngine")
    torch.manual_seed(0)
    return replace(CONFIGS[request.param].for_demo(), seeds=SEEDS).build(WIDTH)


@pytest.fixture
def points():
    uniform = torch.rand(SCENES, POINTS, 6, generator=torch.Generator().manual_seed(0))
    return (uniform - 0.5) * torch.tensor([3, 3, 0.4, 1, 1, 1])


def backpropagate(backbone, points):
    backbone.zero_grad()
    seeds = backbone(points)
    outputs = [seeds.features] + ([] if seeds.dense is None else [seeds.dense])
    sum(output.float().square().mean() for output in outputs).backward()
    return outputs, {name: parameter.grad for name, parameter in backbone.named_parameters()}


def test_seeds_are_distinct_input_points(backbone, points):
    seeds = backbone(points)
    assert seeds.features.shape == (SCENES, SEEDS, WIDTH)
    assert seeds.indices.dtype == torch.int64
    for scene in range(SCENES):
        assert len(seeds.indices[scene].unique()) == SEEDS
        assert torch.equal(seeds.xyz[scene], points[scene, seeds.indices[scene], :3])


def test_dense_features_are_as_declared(backbone, points):
    dense = backbone(points).dense
    assert dense.shape == (SCENES, POINTS, backbone.dense_width) if backbone.dense_width else dense is None


@pytest.mark.parametrize("bf16", [False, True])
def test_every_parameter_learns(backbone, points, bf16):
    with torch.autocast("cpu", enabled=bf16):
        assert backbone(points).xyz.dtype == torch.float32
        _, gradients = backpropagate(backbone, points)
    for name, gradient in gradients.items():
        assert gradient is not None and gradient.isfinite().all() and gradient.any(), name


def test_a_scene_does_not_depend_on_its_batch(backbone, points):
    backbone(points)  # moves the running statistics
    with torch.no_grad():
        together, alone = backbone.eval()(points), backbone(points[1:])
    for name, value in vars(alone).items():
        if value is not None:
            assert_close(value, getattr(together, name)[1:])


def test_inference_equals_evaluation_with_gradients(backbone, points):
    backbone(points)
    expected = vars(backbone.eval()(points))
    with torch.inference_mode():
        assert_close(vars(backbone(points)), expected)


def test_the_input_is_left_alone(backbone, points):
    original = points.clone()
    backbone(points)
    assert torch.equal(points, original)


# MinkowskiEngine's threads list a kernel map's pairs in the order in which they find them.
@pytest.mark.parametrize("backbone", [name for name in CONFIGS if "minkowski" not in name], indirect=True)
def test_training_repeats_exactly(backbone, points):
    assert_close(backpropagate(backbone, points), backpropagate(backbone, points), atol=0, rtol=0)

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig
from mcln_sparse.errors import UserError
from mcln_sparse.sparse.layers import SparseLayer


def floors(scenes=3, points=700, extent=1.0):
    """Bumpy floors around the origin, so that every axis has negative coordinates."""
    cloud = torch.rand(scenes, points, 6, generator=torch.Generator().manual_seed(0)) - 0.5
    cloud[..., :2] *= extent
    cloud[..., 2] = 0.1 * (5 * cloud[..., :2].sum(-1)).sin()
    return cloud


@pytest.fixture
def twins(require_extra):
    """The full-size network on both engines, with the same weights."""
    require_extra("MinkowskiEngine")
    torch.manual_seed(0)
    builtin, minkowski = (
        VoxelUNetConfig(engine=name, seeds=32).build(24) for name in ("builtin", "minkowski")
    )
    minkowski.load_state_dict(builtin.state_dict(), strict=True)
    return builtin, minkowski


@pytest.mark.parametrize("training", [True, False])
def test_engines_agree_in_outputs(twins, training):
    with torch.no_grad():
        for network in twins:
            for module in network.modules():
                if isinstance(module, torch.nn.BatchNorm1d):
                    module.momentum = 1.0  # evaluation then sees activations of a trained network's size
            network(floors())
        builtin, minkowski = (vars(network.train(training)(floors())) for network in twins)
    assert builtin["features"].std() > 0.3
    assert_close(builtin, minkowski, atol=1e-4, rtol=0)


def test_engines_agree_in_gradients_layer_by_layer(twins):
    """Each convolution gets the same input and output gradient: otherwise one ReLU that rounding tips over
    would change all the gradients before it."""
    builtin, minkowski = twins
    calls = []
    layers = [module for module in builtin.modules() if isinstance(module, SparseLayer)]
    for layer in layers:
        layer.register_forward_hook(lambda layer, inputs, output: calls.append((layer, *inputs, output)))
    seeds = builtin(floors())
    loss = seeds.features.square().mean() + seeds.dense.square().mean()
    upstreams = torch.autograd.grad(loss, [output for *_, output in calls])
    assert len(calls) == len(layers)
    other = minkowski.encoder.engine_type(calls[0][2].pyramid)
    for (layer, features, engine, _), upstream in zip(calls, upstreams, strict=True):
        leaves = (features.detach().requires_grad_(), layer.kernel)
        ours, theirs = (
            torch.autograd.grad(each.convolve(*leaves, layer.source, layer.target), leaves, upstream)
            for each in (engine, other)
        )
        for gradient, expected in zip(ours, theirs, strict=True):
            assert_close(gradient, expected, atol=1e-4 * expected.abs().max().item(), rtol=0)


@pytest.mark.parametrize("config", [VoxelUNetConfig(), VoxelUNetConfig().for_demo()], ids=["full", "demo"])
def test_a_seed_sees_two_metres_away(config):
    torch.manual_seed(0)
    points = floors(1, 1500, extent=6.0)
    points[0, 0, :2] = 0.3
    points.requires_grad_()
    replace(config, seeds=2).build(8).eval()(points).features[0, 0].sum().backward()
    seen = points[0, points.grad[0, :, 3:].any(-1), :3]
    assert (seen - points[0, 0, :3]).norm(dim=-1).max() > 2


def test_points_of_one_voxel_share_their_dense_feature():
    points = floors(1, 100)
    points[0, :2, :3] = torch.tensor([[-0.11, 0.21, 0.01], [-0.19, 0.29, 0.09]])
    dense = replace(VoxelUNetConfig().for_demo(), seeds=8).build(8)(points).dense[0]
    assert torch.equal(dense[0], dense[1]) and not torch.equal(dense[0], dense[2])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"widths": (32, 64)}, "one encoder depth for each"),
        ({"decoder_depths": (1,)}, "one decoder depth for each"),
    ],
)
def test_an_impossible_config_is_refused(fields, message):
    with pytest.raises(UserError, match=message):
        VoxelUNetConfig(**fields).build(8)

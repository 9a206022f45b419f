import copy
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from mcln_sparse import ops
from mcln_sparse.backbones.point_layers import SetAbstraction
from mcln_sparse.backbones.pointnet2 import PointNet2Config, release_key
from mcln_sparse.errors import UserError


@pytest.mark.parametrize("path", [nullcontext, pytest.param(ops.plain_torch, marks=pytest.mark.slow)])
def test_matches_the_release(seeded_weights, parity_data, path):
    scene = np.load(parity_data / "scene.npz")
    backbone = PointNet2Config().build(288).eval()
    names = {name: f"backbone_net.{release_key(name)}" for name in backbone.state_dict()}
    assert set(names.values()) == {name for name in seeded_weights if name.startswith("backbone_net.")}
    backbone.load_state_dict(
        {name: seeded_weights[names[name]].reshape(own.shape) for name, own in backbone.state_dict().items()}
    )
    with torch.no_grad(), path():
        seeds = backbone(torch.from_numpy(scene["points"])[None])
    np.testing.assert_array_equal(seeds.indices[0], scene["seed_indices"])
    np.testing.assert_allclose(seeds.features[0, ::8], scene["seed_features"], atol=2e-4, rtol=0)


@pytest.mark.parametrize("inputs", [3, 20])
def test_set_abstraction_trains_as_the_textbook_layer(inputs):
    torch.manual_seed(0)
    ours = SetAbstraction(inputs, [24, 40], radius=0.3, neighbours=8)
    textbook = copy.deepcopy(ours)
    xyz, features = torch.rand(2, 90, 3), torch.randn(2, 90, inputs, requires_grad=True)
    centres, upstream = xyz[:, :20], torch.randn(2, 20, 40)
    with ops.plain_torch():
        members = torch.arange(2)[:, None, None], ops.ball_query(xyz, centres, 0.3, 8)
        grouped = torch.cat([(xyz[members] - centres[:, :, None]) / 0.3, features[members]], dim=-1)
        expected = textbook.layers(grouped).amax(2)

    def observe(layer, result):
        gradients = torch.autograd.grad(result, [features, *layer.parameters()], upstream)
        return result, parameters_to_vector(map(torch.Tensor.contiguous, gradients)), layer.state_dict()

    found = observe(ours, ours(xyz, features, centres))
    torch.testing.assert_close(found, observe(textbook, expected), atol=2e-4, rtol=1e-4)


def test_fewer_points_than_centres_are_repeated():
    points = torch.rand(1, 40, 6) + 1
    seeds = PointNet2Config().for_demo().build(24)(points)
    assert seeds.features.shape == (1, 256, 24)
    assert seeds.features.isfinite().all()
    assert torch.equal(seeds.xyz[0], points[0, seeds.indices[0], :3])
    assert len(seeds.indices.unique()) == 40


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"radii": (0.2, 0.4)}, "one entry for each"),
        ({"seeds": 4}, "at least 3"),
        ({"centres_per_seed": (2, 0.5, 0.5, 0.25)}, "equals seeds"),
    ],
)
def test_levels_that_do_not_fit_are_refused(fields, message):
    with pytest.raises(UserError, match=message):
        PointNet2Config(**fields)

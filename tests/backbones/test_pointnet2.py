import numpy as np
import torch

from mcln_sparse.backbones.pointnet2 import PointNet2Config, release_key


def test_matches_the_release(seeded_weights, parity_data):
    scene = np.load(parity_data / "scene.npz")
    backbone = PointNet2Config().build(288).eval()
    backbone.load_state_dict(
        {
            name: seeded_weights[f"backbone_net.{release_key(name)}"].reshape(tensor.shape)
            for name, tensor in backbone.state_dict().items()
        }
    )
    with torch.no_grad():
        seeds = backbone(torch.from_numpy(scene["points"])[None])
    np.testing.assert_array_equal(seeds.indices[0], scene["seed_indices"])
    np.testing.assert_allclose(seeds.features[0, ::8], scene["seed_features"], atol=2e-4, rtol=0)

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.errors import UserError
from mcln_sparse.sparse.voxels import MAX_SCENES, REACH, voxelise


def test_negative_coordinates_round_down():
    pyramid = voxelise(torch.tensor([[[-0.25, -0.05, 0.35], [-0.21, -0.01, 0.39]]]), 0.1, 3)
    assert [pyramid.cells(level).tolist() for level in range(3)] == [
        [[-3, -1, 3]],
        [[-2, -1, 1]],
        [[-1, -1, 0]],
    ]


@given(st.integers(1, 4), st.integers(1, 300), st.sampled_from([1, 10, REACH - 1]), st.integers(0, 99))
def test_each_point_lies_in_its_voxel_on_every_level(scenes, points, extent, seed):
    xyz = (torch.rand(scenes, points, 3, generator=torch.Generator().manual_seed(seed)) * 2 - 1) * extent
    pyramid = voxelise(xyz, 1.0, 4)
    rows = pyramid.point_rows
    for level in range(4):
        cells, owners = (xyz / 2**level).floor().long(), torch.arange(scenes)[:, None].expand_as(rows)
        assert torch.equal(pyramid.cells(level)[rows], cells)
        assert torch.equal(pyramid.scenes(level)[rows], owners)
        assert torch.equal(pyramid.find(level, owners, cells), rows)
        assert len(pyramid.keys[level]) == sum(len(scene.unique(dim=0)) for scene in cells)
        rows = pyramid.parents[level][rows] if level < 3 else None


def test_the_grid_does_not_wrap_around():
    pyramid = voxelise(torch.tensor([[[1.0 - REACH, 0, 0], [REACH - 1.0, 0, 0]]]), 1.0, 2)
    beyond = pyramid.cells(1) + torch.tensor([[-1, 0, 0], [1, 0, 0]])
    assert pyramid.find(1, pyramid.scenes(1), beyond).tolist() == [-1, -1]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -700.0])
def test_points_out_of_reach_are_refused(value):
    with pytest.raises(UserError, match=r"655\.36 m from the origin"):
        voxelise(torch.tensor([[[0, 0, 0], [0, value, 0]]]), 0.02, 2)


def test_the_largest_batch_fits_and_a_larger_one_is_refused():
    assert voxelise(torch.zeros(MAX_SCENES, 1, 3), 1.0, 1).scenes(0).tolist() == list(range(MAX_SCENES))
    with pytest.raises(UserError, match="batch size"):
        voxelise(torch.zeros(MAX_SCENES + 1, 1, 3), 1.0, 1)

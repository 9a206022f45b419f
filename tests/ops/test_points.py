import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from mcln_sparse import ops
from mcln_sparse.ops import plain

both_paths = pytest.mark.parametrize("path", [ops, plain], ids=["kernel", "plain"])


def on_a_line(*xs):
    return torch.tensor([[[x, 0.0, 0.0] for x in xs]])


@st.composite
def clouds(draw, largest=3000):
    """Two scenes. Snapping them to a grid makes duplicates, ties and points at the origin."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    xyz = torch.randn(2, draw(st.integers(1, largest)), 3, generator=generator)
    return (xyz * 2).round() / 2 if draw(st.booleans()) else xyz


@both_paths
def test_sampling_starts_at_the_first_point_and_passes_over_the_origin(path):
    xyz = on_a_line(5, 0.01, 4, 9, 1, 7.5)
    assert path.farthest_point_sample(xyz, 6).tolist() == [[0, 3, 4, 5, 2, 0]]
    assert path.farthest_point_sample(torch.zeros(1, 4, 3), 3).tolist() == [[0, 0, 0]]


@given(clouds(), st.integers(1, 150))
def test_sampling_equals_the_reference(xyz, count):
    assert torch.equal(ops.farthest_point_sample(xyz, count), plain.farthest_point_sample(xyz, count))


@pytest.mark.parametrize("flaw", [torch.nan, torch.inf, 1e30])
def test_unusable_coordinates_still_give_valid_indices(flaw):
    xyz = torch.rand(1, 500, 3, generator=torch.Generator().manual_seed(0))
    xyz[0, ::7, 1] = flaw
    results = ops.farthest_point_sample(xyz, 99), ops.ball_query(xyz, xyz, 0.2, 4)
    for indices in (*results, ops.nearest_neighbours(xyz, xyz, 3)[1]):
        assert 0 <= indices.min() <= indices.max() < 500


@both_paths
def test_a_ball_takes_the_first_points_and_repeats_its_first(path):
    xyz, centres = on_a_line(9, 0.75, 0.5, 0.25, 0, 3, 3.5), on_a_line(0, 4, 20)
    assert path.ball_query(xyz, centres, 1.0, 3).tolist() == [[[1, 2, 3], [6, 6, 6], [0, 0, 0]]]


@given(clouds(), clouds(70), st.sampled_from([0.05, 0.5, 4]), st.integers(1, 70))
def test_ball_query_equals_the_reference(xyz, centres, radius, count):
    found = ops.ball_query(xyz, centres, radius, count)
    assert torch.equal(found, plain.ball_query(xyz, centres, radius, count))


@both_paths
@given(clouds(), clouds(70), st.integers(1, 5))
def test_nearest_neighbours_agree_with_a_tree(path, xyz, centres, count):
    count = min(count, xyz.shape[1])
    distances, indices = path.nearest_neighbours(xyz, centres, count)
    expected, _ = KDTree(xyz[1]).query(centres[1], range(1, count + 1))
    np.testing.assert_allclose(distances[1], expected, atol=1e-5)
    torch.testing.assert_close((ops.gather_rows(xyz, indices) - centres[:, :, None]).norm(dim=-1), distances)
    assert indices.sort().values.diff().all()


@pytest.mark.parametrize("channels", [3, 40])
def test_gathering_equals_indexing(assert_same_function, dtype, channels):
    torch.manual_seed(0)
    indices = torch.randint(90, (3, 50, 7))
    assert_same_function(
        lambda values: ops.gather_rows(values, indices),
        lambda values: values[torch.arange(3)[:, None, None], indices],
        torch.randn(3, 100, channels).to(dtype),
    )


def test_gradients_of_a_popular_row_are_summed_in_float32():
    values = torch.ones(1, 2, 4, dtype=torch.bfloat16, requires_grad=True)
    ops.gather_rows(values, torch.zeros(1, 1024, dtype=torch.int64)).sum().backward()
    assert values.grad[0].tolist() == [[1024] * 4, [0] * 4]

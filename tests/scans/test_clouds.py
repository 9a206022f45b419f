import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mcln_sparse.scans.cloud_superpoints import cloud_superpoints
from mcln_sparse.scans.clouds import distinct_rows, neighbourhoods, quantiles
from mcln_sparse.scans.components import linked_groups
from mcln_sparse.scans.neighbours import nearest_neighbours
from mcln_sparse.scans.superpoints import merge_graph

CLOUDS = {
    "volume": lambda rng, n: rng.random((n, 3)),
    "surface": lambda rng, n: rng.random((n, 3)) * [4, 3, 0.002] @ np.linalg.qr(rng.normal(size=(3, 3)))[0],
    "lattice": lambda rng, n: rng.integers(40, size=(n, 3)) * [1.0, 1, 0],
    "line": lambda rng, n: rng.random((n, 1)) * rng.normal(size=3),
    "line along x": lambda rng, n: rng.random((n, 1)) * [1, 0, 0],
    "laser": lambda rng, n: rng.normal(size=(n, 3)) * np.exp(rng.uniform(-12, 4, (n, 1))),
    "outliers": lambda rng, n: rng.random((n, 3)) * np.where(rng.random((n, 1)) < 0.01, 1e14, 1),
    "half at zero": lambda rng, n: rng.random((n, 3)) * (rng.random((n, 1)) < 0.5),
    "one point": lambda rng, n: np.ones((n, 3)),
    "adjacent floats": lambda rng, n: 1 + rng.integers(2, size=(n, 3)) * np.spacing(1.0),
    "survey": lambda rng, n: rng.random((n, 3)) * [4, 3, 0.01] + [5e5, 4e6, 100],
}


@pytest.fixture(params=CLOUDS)
def clouds(request):
    rng = np.random.default_rng(0)
    return [CLOUDS[request.param](rng, count) for count in (1, 2, 9, 33, 500, 4000)]


@pytest.mark.parametrize("k", [1, 10, 16, 70])
def test_neighbours_are_as_near_as_scipys(clouds, k):
    for xyz in clouds:
        found = nearest_neighbours(xyz, k)
        expected = KDTree(xyz).query(xyz, list(range(1, min(k, len(xyz)) + 1)))[0] ** 2
        squares = np.square(xyz[found] - xyz[:, None]).sum(axis=2)
        assert (np.abs(squares - expected) <= 1e-5 * expected[:, -1:]).all()
        assert np.diff(np.sort(found), axis=1).all()


def test_normals_and_roughness_are_those_of_eigh(clouds):
    for xyz in clouds:
        around = neighbourhoods(xyz, 10)
        patches = xyz[around.neighbours] - xyz[:, None]
        patches -= patches.mean(axis=1, keepdims=True)
        scatter = patches.transpose(0, 2, 1) @ patches
        scatter /= np.maximum(np.trace(scatter, axis1=1, axis2=2), 1e-300)[:, None, None]
        variances, axes = np.linalg.eigh(scatter)
        along = np.einsum("ni,nij,nj->n", around.normals, scatter, around.normals)
        np.testing.assert_allclose(np.linalg.norm(around.normals, axis=1), 1)
        np.testing.assert_allclose([around.roughness, along], [variances[:, 0]] * 2, atol=1e-7)
        is_unique = variances[:, 1] - variances[:, 0] > 1e-4
        np.testing.assert_allclose(np.abs((around.normals * axes[:, :, 0]).sum(axis=1))[is_unique], 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
def test_points_that_are_not_finite_are_refused(value):
    with pytest.raises(ValueError, match="finite"):
        nearest_neighbours(np.array([[0, 0, 0], [0, value, 0]]), 2)


def test_leaving_out_second_copies_of_edges_changes_no_superpoint(clouds):
    for xyz in clouds:
        rgb = np.random.default_rng(0).integers(2, size=xyz.shape, dtype=np.uint8) * 255
        around = neighbourhoods(xyz, 10)
        ends = around.neighbours[:, 1:7]
        weights = 1 - np.abs((around.normals[:, None] * around.normals[ends]).sum(axis=2))
        weights += (rgb[:, None] != rgb[ends]).mean(axis=2)
        edges = np.column_stack([np.repeat(np.arange(len(xyz)), ends.shape[1]), ends.ravel()])
        expected = merge_graph(len(xyz), edges, weights.ravel())
        np.testing.assert_array_equal(cloud_superpoints(xyz, rgb), expected)


def test_distinct_rows_are_numpys(clouds):
    for xyz in clouds:
        signed = np.asfortranarray(np.concatenate([xyz, -xyz]))  # with -0, which equals 0
        expected = np.sort(np.unique(signed, axis=0, return_index=True)[1])
        np.testing.assert_array_equal(distinct_rows(signed), expected)
    assert not len(distinct_rows(np.empty((0, 3))))


def test_quantiles_are_numpys_and_leave_the_points_in_order(clouds):
    shares = [0.005, 0.995, 0.5, 0, 1]
    for values in [*clouds, *(xyz[:, 0] for xyz in clouds)]:
        before = values.copy()
        np.testing.assert_allclose(quantiles(values, *shares), np.quantile(values, shares, axis=0), 1e-12)
        np.testing.assert_array_equal(values, before)


@pytest.mark.parametrize("edges", [0, 100, 300, 2000])
def test_linked_groups_are_scipys(edges):
    pairs = np.random.default_rng(edges).integers(500, size=(edges, 2))
    graph = coo_array((np.ones(edges), tuple(pairs.T)), shape=(500, 500))
    np.testing.assert_array_equal(linked_groups(500, pairs), connected_components(graph, directed=False)[1])

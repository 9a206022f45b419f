import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.datasets.scannet import read_mesh
from mcln_sparse.scans.superpoints import merge_graph, mesh_superpoints


def adjusted_rand_index(first, second):
    def pairs(labels):
        counts = np.unique(labels, return_counts=True)[1].astype(float)
        return (counts * (counts - 1)).sum() / 2

    by_chance = pairs(first) * pairs(second) / pairs(np.zeros(len(first)))
    shared = pairs(first.astype(np.int64) << 32 | second)
    return (shared - by_chance) / ((pairs(first) + pairs(second)) / 2 - by_chance)


def folded_sheet():
    """A floor and a wall that meet along column 10 of a 21 by 10 grid."""
    row, column = np.mgrid[:10, :21].reshape(2, -1)
    xyz = np.c_[np.minimum(column, 10), row, np.maximum(column - 10, 0)].astype(np.float32)
    corner = np.flatnonzero((row < 9) & (column < 20))[:, None, None]
    return xyz, (corner + np.array([[0, 1, 21], [1, 22, 21]])).reshape(-1, 3), column


@pytest.mark.parametrize("scene_id", ["scene9000_00", "scene9001_00", "scene9004_00", "scene9005_00"])
def test_agreement_with_scannets_segmentator(reference_data, scene_id):
    stem = reference_data / "rooms/scans" / scene_id / f"{scene_id}_vh_clean_2"
    xyz, _, faces = read_mesh(stem.with_suffix(".ply"))
    theirs = np.array(json.loads(stem.with_suffix(".0.010000.segs.json").read_text())["segIndices"])
    assert adjusted_rand_index(mesh_superpoints(xyz, faces), theirs) >= 0.99


def test_a_crease_separates_two_planes():
    xyz, faces, column = folded_sheet()
    superpoints = mesh_superpoints(xyz, faces)
    assert set(superpoints[column < 10]) == {0}
    assert set(superpoints[column > 10]) == {1}


def test_faces_without_area_change_nothing():
    xyz, faces, _ = folded_sheet()
    degenerate = np.r_[[[0, 0, 1], [3, 4, 5], [15, 15, 15]], faces]
    assert np.array_equal(mesh_superpoints(xyz, degenerate), mesh_superpoints(xyz, faces))


def test_a_vertex_without_faces_stands_alone():
    assert mesh_superpoints(np.zeros((2, 3)), np.zeros((0, 3), int)).tolist() == [0, 1]


def test_an_index_out_of_range_is_refused():
    with pytest.raises(ValueError, match="outside"):
        mesh_superpoints(np.zeros((3, 3)), np.array([[0, 1, 3]]))


@given(st.integers(0, 2**31), st.integers(1, 40), st.integers(0, 80), st.integers(1, 5))
def test_merging_against_a_plain_version(seed, vertices, edge_count, min_vertices):
    rng = np.random.default_rng(seed)
    edges = rng.integers(vertices, size=(edge_count, 2))
    weights = (rng.integers(-2, 12, edge_count) / 8).astype(np.float32)
    ordered = [(*edges[index], weights[index]) for index in np.argsort(weights, kind="stable")]
    component, limit = np.arange(vertices), np.full(vertices, 0.5)
    for a, b, weight in ordered:
        a, b = component[a], component[b]
        if a != b and weight <= limit[a] and weight <= limit[b]:
            component[component == b] = a
            limit[a] = weight + 0.5 / (component == a).sum()
    for a, b, _ in ordered:
        if min((component == component[end]).sum() for end in (a, b)) < min_vertices:
            component[component == component[b]] = component[a]

    merged = merge_graph(vertices, edges, weights, 0.5, min_vertices)
    assert np.array_equal(merged[:, None] == merged, component[:, None] == component)
    assert set(merged) == set(range(len(set(component))))

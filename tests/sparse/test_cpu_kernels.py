"""The built-in engine's CPU kernels."""

import os
import platform
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mcln_sparse.sparse import plain
from mcln_sparse.sparse.builtin import BuiltinEngine
from mcln_sparse.sparse.cpu.pairs import inherit_neighbours


@given(st.integers(1, 2000), st.integers(1, 3), st.integers(0, 99))
def test_inherited_neighbours_are_those_found_by_search(make_pyramid, points, scenes, seed):
    pyramid = make_pyramid(points, scenes, seed)
    fine, coarse = (plain.search_neighbours(pyramid, level) for level in (0, 1))
    level = pyramid.keys[0], pyramid.parents[0]
    children = plain.children_table(*level, coarse.shape[1])
    for inherit in (plain.inherit_neighbours, inherit_neighbours):
        assert torch.equal(inherit(*level, coarse, children), fine)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@given(
    points=st.sampled_from([1, 2, 33, 700]),
    levels=st.sampled_from([(0, 0), (2, 2), (0, 1), (1, 0)]),
    widths=st.tuples(st.integers(1, 70), st.integers(1, 70)),
)
def test_ragged_sizes(check_against_float64, make_pyramid, dtype, points, levels, widths):
    check_against_float64(make_pyramid(points), levels, widths, dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("levels", "widths"), [((0, 0), (8, 32)), ((1, 1), (96, 96)), ((0, 1), (7, 50)), ((1, 0), (64, 32))]
)
def test_many_tiles(check_against_float64, make_pyramid, dtype, levels, widths):
    check_against_float64(make_pyramid(1500, scenes=5), levels, widths, dtype)


def test_outputs_do_not_depend_on_the_thread_count(make_pyramid, make_operands, differentiate):
    pyramid, before, results = make_pyramid(), torch.get_num_threads(), []
    operands = make_operands(pyramid, 0, 0, 32, 32)
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(differentiate(BuiltinEngine(pyramid).convolve, operands, 0, 0))
    finally:
        torch.set_num_threads(before)
    assert_close(results[0][:2], results[1][:2], atol=0, rtol=0)
    assert_close(results[0][2], results[1][2], atol=1e-4, rtol=0)


def test_a_nan_reaches_only_its_neighbours(make_pyramid, make_operands, differentiate):
    pyramid = make_pyramid()
    operands = make_operands(pyramid, 0, 0, 32, 32)
    operands[0][0] = torch.nan  # the row that a list's spare pairs read
    neighbours = plain.search_neighbours(pyramid, 0) == 0
    output, _, kernel_gradient = differentiate(BuiltinEngine(pyramid).convolve, operands, 0, 0)
    assert torch.equal(output.isnan().any(1), neighbours.any(0))
    assert torch.equal(kernel_gradient.isnan().flatten(1).any(1), neighbours.any(1))


def test_features_of_another_level_are_refused(make_pyramid, make_operands):
    pyramid = make_pyramid()
    features, kernel, _ = make_operands(pyramid, 1, 1, 4, 4)
    with pytest.raises(ValueError, match="voxels of level 0"):
        BuiltinEngine(pyramid).convolve(features, kernel, 0, 0)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the other tests already ran without AVX-512")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")])
def test_other_processors(name, features, tmp_path):
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    subprocess.run(command, env=os.environ | settings, check=True)

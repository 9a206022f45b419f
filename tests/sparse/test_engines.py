import sys
from contextlib import nullcontext
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mcln_sparse.errors import UserError
from mcln_sparse.ops import plain_torch
from mcln_sparse.sparse.engine import Epilogue
from mcln_sparse.sparse.layers import load_engine

LEVELS = [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (1, 0), (2, 1)]


@pytest.fixture(params=["builtin", "plain", "minkowski"])
def engine_type(request, require_extra):
    if request.param == "minkowski":
        require_extra("MinkowskiEngine")
    with plain_torch() if request.param == "plain" else nullcontext():
        yield load_engine(request.param.replace("plain", "builtin"))


def dense_convolution(pyramid, features, kernel, source, target):
    def positions(level):
        return (pyramid.scenes(level), *(pyramid.cells(level) + (8 >> level)).flip(1).T)

    volume = torch.zeros(2, *[16 >> source] * 3, features.shape[1]).index_put(positions(source), features)
    volume = volume.movedim(-1, 1)
    weight = kernel.unflatten(0, [3 if source == target else 2] * 3).permute(4, 3, 0, 1, 2)
    if target < source:
        volume = F.conv_transpose3d(volume, weight.transpose(0, 1), stride=2)
    else:
        volume = F.conv3d(volume, weight, stride=1 + target - source, padding=int(source == target))
    return volume.movedim(1, -1)[positions(target)]


@pytest.mark.parametrize("levels", LEVELS)
def test_equals_dense_convolution(engine_type, levels, make_pyramid, make_operands, differentiate):
    pyramid = make_pyramid()
    operands = make_operands(pyramid, *levels, 5, 7)
    expected = differentiate(partial(dense_convolution, pyramid), operands, *levels)
    assert_close(differentiate(engine_type(pyramid).convolve, operands, *levels), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("with_residual", [False, True])
def test_inference_applies_the_folded_norm(engine_type, with_residual, make_pyramid, make_operands):
    pyramid = make_pyramid()
    features, kernel, residual = make_operands(pyramid, 1, 0, 6, 40)
    scale, shift = residual[:2]
    expected = (dense_convolution(pyramid, features, kernel, 1, 0) * scale + shift).relu()
    epilogue = Epilogue(scale, shift, residual if with_residual else None)
    output = engine_type(pyramid).infer(features, kernel, 1, 0, epilogue)
    assert_close(output, expected + residual * with_residual)


def test_minkowski_stays_float32_under_autocast(require_extra, make_pyramid, make_operands):
    require_extra("MinkowskiEngine")
    pyramid = make_pyramid()
    features, kernel, _ = make_operands(pyramid, 0, 0, 4, 4)
    features = features.bfloat16()
    with torch.autocast("cpu"):
        output = load_engine("minkowski")(pyramid).convolve(features, kernel, 0, 0)
    assert_close(output, dense_convolution(pyramid, features.float(), kernel, 0, 0))


def test_missing_minkowski_names_the_remedies(monkeypatch):
    monkeypatch.setitem(sys.modules, "MinkowskiEngine", None)
    with pytest.raises(UserError, match=r"make extras.*tools/extras\.py.*configs/mcln_sparse\.py"):
        load_engine("minkowski")

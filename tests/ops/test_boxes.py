import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse import ops

UNIT = torch.tensor([0.0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("other", "iou", "generalized"),
    [
        ([0, 0, 0, 1, 1, 1], 1, 1),
        ([0.5, 0, 0, 1, 1, 1], 1 / 3, 1 / 3),
        ([0, 0, 0, 2, 2, 2], 1 / 8, 1 / 8),
        ([0.5, 0.5, 0, 1, 1, 1], 1 / 7, 1 / 7 - 2 / 9),
        ([3, 0, 0, 1, 1, 1], 0, -1 / 2),
        ([0, 0, 0, -1, -1, 1], 0, 0),
    ],
)
def test_overlaps_on_paper(other, iou, generalized):
    other = torch.tensor(other).float()
    assert ops.box_iou(UNIT, other).item() == pytest.approx(iou, abs=1e-6)
    assert ops.generalized_box_iou(UNIT, other).item() == pytest.approx(generalized, abs=1e-6)


@given(st.integers(0, 999))
def test_overlaps_broadcast_and_stay_finite_for_any_size(seed):
    boxes = (torch.randn(9, 6, generator=torch.Generator().manual_seed(seed)) * 30).requires_grad_()
    iou, generalized = ops.box_iou(boxes[:, None], boxes), ops.generalized_box_iou(boxes[:, None], boxes)
    torch.testing.assert_close(generalized, generalized.T)
    assert ((generalized >= -1) & (generalized <= iou) & (iou <= 1 + 1e-6)).all()
    assert torch.autograd.grad(generalized.sum(), boxes)[0].isfinite().all()

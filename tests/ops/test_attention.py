import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse import ops
from mcln_sparse.ops import plain
from mcln_sparse.ops.attentions import padded_attention

lengths = st.integers(1, 140)
depths = st.sampled_from([7, 16, 24, 36])
both_paths = pytest.mark.parametrize("path", [ops, plain], ids=["kernel", "plain"])


def dense(query, key, value, mask, factors=1):
    scores = torch.einsum("bihd,bjhd->bhij", query, key) / math.sqrt(query.shape[-1])
    weights = scores.masked_fill(~mask[:, None, None], -torch.inf).softmax(-1) * factors
    return torch.einsum("bhij,bjhd->bihd", weights, value)


@given(queries=lengths, keys=lengths, depth=depths, masked=st.booleans())
def test_attention_equals_the_dense_formula(assert_same_function, dtype, queries, keys, depth, masked):
    torch.manual_seed(keys)
    mask = torch.rand(2, keys) < (0.6 if masked else 2)
    mask[0, 0] = mask[1, -1] = True
    assert_same_function(
        lambda query, packed: ops.attention(query, *packed.unbind(2), mask if masked else None, 0.0),
        lambda query, packed: dense(query, *packed.unbind(2), mask),
        (2 * torch.randn(2, 3, queries, depth)).to(dtype).transpose(1, 2),
        torch.randn(2, keys, 2, 3, depth).to(dtype),
    )


def test_attention_dropout_is_the_same_forward_and_backward(assert_same_function, dtype):
    def fused(*tensors):
        torch.manual_seed(5)
        return ops.attention(*tensors, mask, 0.25)

    torch.manual_seed(0)
    keys, mask = 71, torch.ones(2, 71, dtype=torch.bool)
    query, key, value = (torch.randn(2, length, 3, keys).to(dtype) for length in (130, keys, keys))
    # One-hot values show the probabilities themselves.
    survivors = fused(query, key, torch.eye(keys, dtype=dtype)[:, None].expand_as(value)).transpose(1, 2) > 0
    noise = survivors.float() - 0.75
    assert abs(noise.mean()) < 0.01
    shifts = [(1, axis) for axis in range(4)] + [(64, 2), (48, 3)]
    assert all(abs((noise * noise.roll(*shift)).mean()) < 0.004 for shift in shifts)
    assert_same_function(fused, lambda *tensors: dense(*tensors, mask, survivors / 0.75), query, key, value)


@both_paths
def test_masked_keys_count_for_nothing_even_if_none_is_left(path):
    tensors = torch.randn(3, 2, 5, 2, 16, requires_grad=True)
    mask = torch.tensor([[False, False, True, False, False], [False] * 5])
    result = path.attention(*tensors, mask, 0.0)
    torch.testing.assert_close(result[0], tensors[2, 0, 2].expand(5, 2, 16))
    assert not result[1].any()
    gradients = torch.autograd.grad(result.sum(), tensors)[0]
    assert not gradients[1:, ~mask].any()
    assert gradients.isfinite().all()


def test_a_score_that_is_not_a_number_reaches_the_result():
    query, key, value = torch.randn(3, 1, 9, 1, 16)
    key[0, 4, 0, 0] = torch.nan
    assert ops.attention(query, key, value).isnan().all()


@both_paths
@pytest.mark.parametrize(
    ("term", "relation"), [(1, 13), (2, -12 / 13), (3, 5 / 13), (4, -4 / 5), (5, -3 / 5)]
)
def test_each_spatial_relation_on_paper(path, term, relation):
    xyz, gate = torch.tensor([[[0.0, 0, 0], [3, 4, 12]]]), torch.zeros(1, 2, 1, 6)
    gate[..., 0], gate[..., term] = 0.5, 0.1
    zeros, one_hot = torch.zeros(1, 2, 1, 2), torch.eye(2)[None, :, None]
    own, other = path.spatial_attention(zeros, zeros, one_hot, xyz, gate)[0, 0, 0]
    # A point's relations to itself are 0, but for ρ₂/ρ = 1.
    logits = torch.tensor([0.5 + 0.1 * (term == 3), 0.5 + 0.1 * relation])
    torch.testing.assert_close(other / own, logits[1].sigmoid() / logits[0].sigmoid())


@both_paths
def test_the_gate_never_closes_below_a_millionth(path):
    xyz = torch.tensor([[[0.0, 0, 0], [1, 0, 0]]])
    gate = torch.tensor([30.0, -100, 0, 0, 0, 0]).repeat(1, 2, 1, 1).requires_grad_()
    zeros, one_hot = torch.zeros(1, 2, 1, 2), torch.eye(2)[None, :, None]
    other = path.spatial_attention(zeros, zeros, one_hot, xyz, gate)[0, 0, 0, 1]
    assert other.item() == pytest.approx(1e-6, rel=1e-3)
    assert torch.autograd.grad(other, gate)[0].abs().max() < 1e-12


@given(length=lengths, depth=depths, strength=st.sampled_from([1, 8]))
def test_spatial_attention_equals_the_reference(assert_same_function, dtype, length, depth, strength):
    torch.manual_seed(length)
    xyz = torch.rand(2, length, 3) * 4
    xyz[:, -1, :2] = xyz[:, 0, :2]
    assert_same_function(
        lambda packed, gate: ops.spatial_attention(*packed.unbind(2), xyz, gate),
        lambda packed, gate: plain.spatial_attention(*packed.unbind(2), xyz.double(), gate),
        torch.randn(2, length, 3, 2, depth).to(dtype),
        (torch.randn(2, length, 2, 6) * strength).to(dtype),
    )


def test_padding_the_depth_changes_nothing(assert_same_function):
    mask = torch.tensor([[True, False, True, True]])
    assert_same_function(
        lambda packed: padded_attention(*packed, mask, 0.0),
        lambda packed: dense(*packed, mask),
        torch.randn(3, 1, 4, 2, 36),
    )

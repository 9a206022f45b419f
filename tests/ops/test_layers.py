import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mcln_sparse import ops

widths = st.sampled_from([5, 16, 40, 288])


def with_affine(norm, weight, bias):
    del norm.weight, norm.bias
    norm.weight, norm.bias = weight, bias
    return norm


def test_dropout_keeps_the_mean_and_has_no_pattern(dtype):
    torch.manual_seed(0)
    x = torch.ones(601, 333, dtype=dtype, requires_grad=True)
    dropped = ops.dropout(x, 0.25, training=True)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3], rel=1e-2)
    noise = (dropped == 0).flatten().float() - 0.25
    assert abs(noise.mean()) < 0.004
    assert all(abs((noise * noise.roll(lag)).mean()) < 0.002 for lag in (1, 2, 16, 32, 333, 1 << 14))
    assert torch.equal(torch.autograd.grad(dropped.sum(), x)[0], dropped)


def test_dropout_follows_the_generator():
    x = torch.ones(1000)
    torch.manual_seed(3)
    first, second = ops.dropout(x, 0.5, True), ops.dropout(x, 0.5, True)
    torch.manual_seed(3)
    assert torch.equal(ops.dropout(x, 0.5, True), first)
    assert not torch.equal(first, second)


def test_dropout_at_its_limits():
    x = torch.ones(70)
    assert torch.equal(ops.dropout(x, 0.5, training=False), x)
    assert not ops.dropout(x, 1, training=True).any()
    with pytest.raises(ValueError, match="between 0 and 1"):
        ops.dropout(x, 1.5, training=True)


@given(rows=st.integers(1, 150), width=widths, p=st.sampled_from([0.0, 0.3]))
def test_add_dropout_norm_equals_its_parts(assert_same_function, dtype, rows, width, p):
    def fused(x, y, weight, bias):
        torch.manual_seed(7)
        return ops.add_dropout_norm(x, y, with_affine(nn.LayerNorm(width), weight, bias), p, training=True)

    torch.manual_seed(rows)
    x, y = (torch.randn(2, 2, rows, width) + 3).to(dtype)
    affine = torch.randn(width), torch.randn(width)
    # Exactly the dropped elements of y have no gradient.
    probe = y.clone().requires_grad_()
    survivors = torch.autograd.grad(fused(x, probe, *affine), probe, torch.randn_like(y))[0] != 0
    assert abs(survivors.float().mean() - (1 - p)) < 2 / y.numel() ** 0.5
    assert_same_function(
        fused,
        lambda x, y, *affine: F.layer_norm(x + y * survivors / (1 - p), [width], *affine),
        x,
        y,
        *affine,
    )


def test_add_dropout_norm_answers_in_the_dtype_of_the_update():
    x, y, norm = torch.randn(4, 24), torch.randn(4, 24).bfloat16(), nn.LayerNorm(24)
    result = ops.add_dropout_norm(x, y, norm, 0.5, training=False)
    torch.testing.assert_close(result, norm(x + y).bfloat16())


@given(
    groups=st.integers(3, 90),
    size=st.integers(1, 9),
    width=widths,
    training=st.booleans(),
    pool=st.booleans(),
)
def test_batch_norm_equals_the_module(assert_same_function, dtype, groups, size, width, training, pool):
    torch.manual_seed(groups)
    ours = nn.BatchNorm1d(width).train(training)
    ours.running_mean.normal_(2)
    ours.running_var.uniform_(0.5, 2)
    theirs = copy.deepcopy(ours).double()

    def reference(x, *affine):
        result = with_affine(theirs, *affine)(x.flatten(0, 1)).view(x.shape).relu()
        return result.max(1).values if pool else result

    fused = ops.batch_norm_relu_max if pool else ops.batch_norm_relu
    assert_same_function(
        lambda x, *affine: fused(x, with_affine(ours, *affine)),
        reference,
        (torch.randn(groups, size, width) + 2).to(dtype),
        torch.randn(width),
        torch.randn(width),
    )
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), check_dtype=False)


def test_batch_norm_of_values_far_from_zero():
    x = torch.randn(5000, 8, generator=torch.Generator().manual_seed(0)) + 1000
    norm = nn.BatchNorm1d(8, momentum=1.0)
    ops.batch_norm_relu(x, norm)
    torch.testing.assert_close(norm.running_var, x.var(0), rtol=1e-4, atol=0)


def test_another_kind_of_batch_norm_runs_its_own_code():
    class Negating(nn.BatchNorm1d):
        def forward(self, x):
            return -x

    x = torch.randn(3, 4, 5)
    assert torch.equal(ops.batch_norm_relu(x, Negating(5)), (-x).relu())
    assert torch.equal(ops.batch_norm_relu_max(x, Negating(5)), (-x).relu().amax(1))


def test_a_norm_of_the_wrong_width_is_an_error():
    with pytest.raises(RuntimeError):
        ops.batch_norm_relu(torch.ones(4, 32), nn.BatchNorm1d(8))
    with pytest.raises(RuntimeError):
        ops.add_dropout_norm(torch.ones(4, 32), torch.ones(4, 32), nn.LayerNorm(8), 0.0, training=False)

import pytest
import torch

from mcln_sparse import ops
from mcln_sparse.ops.cuda.checked import Checked
from mcln_sparse.ops.dispatch import kernel_device


def square(x):
    return x * x


def missing(x):
    raise ImportError("no triton")


def test_a_sound_kernel_is_checked_once_and_leaves_no_trace():
    calls = []
    checked = Checked("square", torch.square, lambda x: calls.append(x) or square(x))
    x, state = torch.arange(4.0, requires_grad=True), torch.get_rng_state()
    assert checked(x).tolist() == checked(x).tolist() == [0, 1, 4, 9]
    assert len(calls) == 1
    assert x.grad is None
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x: x * x * 1.01, "the result is off"),
        (lambda x: x * x.detach(), "gradient 1 is off"),
        (lambda x: x * torch.nan, "the result is off"),
        (lambda x: square(x)[None], "shape"),
        (missing, "no triton"),
    ],
)
def test_a_faulty_kernel_is_replaced_and_logged_once(caplog, kernel, cause):
    checked, x = Checked("square", kernel, square), torch.arange(4.0, requires_grad=True)
    checked(x)
    assert torch.autograd.grad(checked(x).sum(), x)[0].tolist() == [0, 2, 4, 6]
    (message,) = caplog.messages
    assert "square kernel failed" in message
    assert cause in message


def test_each_dtype_and_the_backward_pass_get_their_own_verdict():
    checked = Checked("square", lambda x: x * x.detach() if x.dtype == torch.float32 else x, square)
    x = torch.arange(4.0)
    with torch.inference_mode():
        checked(x)
    checked(x.bfloat16())
    checked(x.requires_grad_())
    assert list(checked.verdicts.values()) == [True, False, False]


def test_each_variant_gets_its_own_verdict():
    checked = Checked("power", lambda x, power: square(x), torch.pow, variant=lambda x, power: power)
    assert [checked(torch.tensor([2.0]), power).item() for power in (2, 3)] == [4, 8]


def test_indices_must_be_equal():
    checked = Checked("order", lambda x: x.argsort().clamp(min=1), torch.argsort)
    assert checked(torch.arange(5000.0))[0] == 0


def test_input_that_is_not_finite_gives_no_verdict():
    checked = Checked("square", torch.square, square)
    assert checked(torch.tensor([torch.nan])).isnan()
    assert not checked.verdicts


def test_plain_torch_switches_the_kernels_off_for_a_while():
    with ops.plain_torch():
        assert kernel_device(torch.ones(1)) is None
    assert kernel_device(torch.ones(1)) == "cpu"

import pytest
import torch


@pytest.fixture(scope="session")
def assert_same_function():
    """Compare a function's result and gradients with those of a reference that runs in float64."""

    def compare(function, reference, *tensors):
        tolerance = 3e-5 if all(tensor.dtype == torch.float32 for tensor in tensors) else 3e-2
        ours = [tensor.detach().requires_grad_() for tensor in tensors]
        theirs = [tensor.detach().double().requires_grad_() for tensor in tensors]
        found, expected = function(*ours), reference(*theirs)
        upstream = torch.randn(found.shape, generator=torch.Generator().manual_seed(1)).to(found)
        found = [found, *torch.autograd.grad(found, ours, upstream)]
        expected = [expected, *torch.autograd.grad(expected, theirs, upstream.double())]
        for value, reference in zip(found, expected, strict=True):
            scale = max(reference.abs().max().item(), 1)
            torch.testing.assert_close(value.double(), reference, rtol=0, atol=tolerance * scale)

    return compare


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=["float32", "bfloat16"], scope="session")
def dtype(request):
    return request.param

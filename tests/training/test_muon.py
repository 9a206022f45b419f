import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.cli import main
from mcln_sparse.training.muon import Muon, orthogonalise


@given(st.integers(8, 40), st.integers(8, 40), st.floats(1e-6, 1e3))
def test_an_update_keeps_the_singular_vectors_and_levels_the_values(rows, columns, scale):
    torch.manual_seed(rows * columns)
    left, _, right = torch.linalg.svd(torch.randn(2, rows, columns), full_matrices=False)
    values = scale * torch.linspace(0.05, 1, min(rows, columns))
    inner = left.mT @ orthogonalise(left * values @ right) @ right.mT
    levelled = inner.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(inner, levelled.diag_embed(), atol=1e-3, rtol=0)
    assert levelled.min() > 0.6 and levelled.max() < 1.25


def test_matrices_move_as_in_torchs_muon_and_the_rest_as_in_adamw():
    torch.manual_seed(0)
    start = [torch.randn(16, 24), torch.randn(16), torch.randn(3, 16)]
    ours, theirs = ([torch.nn.Parameter(value.clone()) for value in start] for _ in range(2))
    rates = {"lr": 0.1, "weight_decay": 0.1}
    optimisers = [
        Muon(ours, **rates),
        torch.optim.Muon(theirs[:1], momentum=0.9, adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW(theirs[1:], **rates),
    ]
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours[0], theirs[0], atol=5e-3, rtol=0)  # torch's works in bf16
    torch.testing.assert_close(ours[1:], theirs[1:])
    assert (ours[0] - 0.99**3 * start[0]).square().mean().sqrt().item() == pytest.approx(0.045, abs=0.02)


def test_a_run_with_muon_resumes_exactly(train_command, tmp_path):
    for name, stops in (("whole", [2]), ("resumed", [1, 2])):
        for steps in stops:
            assert (
                main(train_command(tmp_path / name, "--optimisation.optimiser", "muon", "--steps", steps))
                == 0
            )
    whole, resumed = ((tmp_path / name / "last.safetensors").read_bytes() for name in ("whole", "resumed"))
    assert whole == resumed

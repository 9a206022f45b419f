import pytest
import torch
import torch.nn.functional as F

from mcln_sparse import ops
from mcln_sparse.ops import scatter


@pytest.mark.parametrize("library", ["torch", "torch_scatter"])
def test_means_equal_a_dense_product(assert_same_function, require_extra, monkeypatch, dtype, library):
    require_extra(library)
    monkeypatch.setattr(scatter, "_has_torch_scatter", lambda: library == "torch_scatter")
    torch.manual_seed(0)
    index = 2 * torch.randint(3, (3000,))
    shares = F.normalize(F.one_hot(index, 7).T.double(), p=1)
    values = (torch.randn(3000, 5) + 1).to(dtype)
    assert_same_function(lambda values: ops.scatter_mean(values, index, 7), shares.matmul, values)

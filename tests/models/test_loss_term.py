import pytest
import torch

from mcln_sparse.errors import UserError
from mcln_sparse.models.loss_term import LossTerm, total_loss

TOTALS = {"sentences": 4, "targets": 0}
SIX = torch.tensor(6.0)


def test_terms_are_divided_by_their_count_and_logged_before_their_weight():
    terms = {"a": LossTerm(SIX, 2, per="sentences"), "b": LossTerm(SIX, 0.5, per="targets")}
    assert total_loss(terms, TOTALS) == {"loss": 6, "a": 1.5, "b": 6}


@pytest.mark.parametrize(
    ("name", "term", "cause"),
    [
        ("loss", LossTerm(SIX, 1, per="sentences"), "Rename"),
        ("a", LossTerm(SIX, 1, per="target"), "sentences, targets"),
        ("a", LossTerm(torch.ones(3), 1, per="sentences"), "its sum"),
    ],
)
def test_a_term_that_would_train_wrongly_is_refused(name, term, cause):
    with pytest.raises(UserError, match=cause):
        total_loss({name: term}, TOTALS)

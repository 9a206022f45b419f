"""The ReferIt3D protocol (Achlioptas et al., 2020): which rows count, and which objects compete."""

from collections.abc import Sequence

import numpy as np

from mcln_sparse.data.augmentation import is_view_dependent
from mcln_sparse.structures import Sentence
from mcln_sparse.text.normalise import is_word, normalise

MAX_WORDS = 24
TRAINING_CONTEXT = 52
TEST_CONTEXT = 88
"""Objects, the target included."""
SEEDS = (2020, 1, 10, 20, 100)


def tokens_of(sentence: Sentence) -> Sequence[str]:
    """The data set's own word list, which in Nr3D has its spelling corrected."""
    return sentence.tokens or list(filter(is_word, normalise(sentence.text).words))


def listed_text(sentence: Sentence) -> str:
    """What a model reads under this protocol."""
    return " ".join(sentence.tokens) or sentence.text


def select_rows(sentences: Sequence[Sentence], dataset: str, training: bool) -> list[Sentence]:
    """Filter the rows of Nr3D or Sr3D. Other data sets keep all of theirs."""
    if not dataset.startswith(("nr3d", "sr3d")):
        return list(sentences)
    return [
        sentence
        for sentence in sentences
        if sentence.mentions_target_class
        and len(tokens_of(sentence)) <= MAX_WORDS
        and (training or sentence.distractor_ids != ())
    ]


def subsets_of(sentence: Sentence, labels: Sequence[str]) -> tuple[str, ...]:
    """`labels`, one for each object of the scan, count only where the row lists no distractors."""
    listed = sentence.distractor_ids
    distractors = labels.count(labels[sentence.object_id]) - 1 if listed is None else len(listed)
    return (
        "hard" if distractors > 1 else "easy",
        "view-dependent" if is_view_dependent(tokens_of(sentence)) else "view-independent",
        *sentence.subsets,
    )


def choose_context(labels: np.ndarray, target: int, shuffled: np.ndarray, limit: int) -> np.ndarray:
    """Up to `limit` object ids, ascending: the target, the others with its label, then the rest.

    labels: [objects]. shuffled: the ids that may be chosen, in random order. The protocol also shuffles the
    result, which means nothing to a model that ignores the order of objects.
    """
    rank = (shuffled != target).astype(np.int8) + (labels[shuffled] != labels[target])
    return np.sort(shuffled[np.argsort(rank, kind="stable")[:limit]])

"""The rows of a results table: which subsets a sentence belongs to."""

from collections.abc import Iterable, Sequence

from mcln_sparse.structures import Sentence
from mcln_sparse.text.normalise import is_word, normalise

VIEW_WORDS = frozenset(
    ["front", "behind", "back", "left", "right", "facing", "leftmost", "rightmost", "looking", "across"]
)
"""The benchmarks' own list, which defines their view-dependent subsets."""
UNIQUENESS = ("unique", "multiple")
STANDARD_SUBSETS = (*UNIQUENESS, "easy", "hard", "view-dependent", "view-independent")
TARGET_COUNTS = ("no target", "one target", "several targets")


def is_view_dependent(words: Iterable[str]) -> bool:
    return not VIEW_WORDS.isdisjoint(words)


def tokens_of(sentence: Sentence) -> Sequence[str]:
    """The data set's own word list, if it has one. In Nr3D's the spelling is corrected."""
    return sentence.tokens or list(filter(is_word, normalise(sentence.text).words))


def target_count_subset(sentence: Sentence) -> str:
    return TARGET_COUNTS[min(len(sentence.object_ids), 2)]


def count_same_label(sentence: Sentence, labels: Sequence[str]) -> int:
    """How many other objects of the scan have the target's label."""
    name = sentence.object_name or labels[sentence.object_id]
    return sum(label == name for i, label in enumerate(labels) if i != sentence.object_id)


def count_distractors(sentence: Sentence, labels: Sequence[str]) -> int:
    """Those that the annotation file lists, or else those with the target's label."""
    return len(sentence.distractor_ids or ()) or count_same_label(sentence, labels)


def standard_subsets(
    sentence: Sentence,
    labels: Sequence[str],
    distractors: int,
    words: Sequence[str],
    is_unique: bool | None = None,
    placeholder: str | None = None,
) -> tuple[str, ...]:
    """For a sentence with one target. By default a target is unique if it has no distractor.

    `placeholder` is a label that names no class, so nothing says which objects are like such a target.
    """
    is_unique = distractors == 0 if is_unique is None else is_unique
    by_class = ("unique" if is_unique else "multiple", "hard" if distractors > 1 else "easy")
    # In a scan of one's own without labels, nothing says which objects are alike.
    is_labelled = any(label not in ("", "object") for label in labels)
    if is_labelled and placeholder is not None:
        is_labelled = (sentence.object_name or labels[sentence.object_id]) != placeholder
    view = "view-dependent" if is_view_dependent(words) else "view-independent"
    return (*(by_class if is_labelled else ()), view, *sentence.subsets)

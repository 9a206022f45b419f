"""Which of the benchmarks' subsets a sentence belongs to."""

from collections.abc import Sequence

from mcln_sparse.data.augmentation import is_view_dependent
from mcln_sparse.structures import Sentence, Vocabulary
from mcln_sparse.text.normalise import normalise

ORDER = ("unique", "multiple", "easy", "hard", "view-dependent", "view-independent")
SCANREFER_CLASSES = frozenset(
    {"cabinet", "bed", "chair", "sofa", "table", "door", "window", "bookshelf", "picture", "counter", "desk"}
    | {"curtain", "refrigerator", "shower curtain", "toilet", "sink", "bathtub"}
)
"""As the ScanRefer benchmark spells them. Any other `nyu40class` counts as "others"."""


def subset_names(sentence: Sentence, distractors: int, rivals: int, words: Sequence[str]) -> tuple[str, ...]:
    """`rivals` decides unique or multiple, and `distractors` easy or hard."""
    return (
        "multiple" if rivals else "unique",
        "hard" if distractors > 1 else "easy",
        "view-dependent" if is_view_dependent(words) else "view-independent",
        *sentence.subsets,
    )


def same_label(sentence: Sentence, labels: Sequence[str]) -> int:
    name = sentence.object_name or labels[sentence.object_id]
    return sum(label == name for i, label in enumerate(labels) if i != sentence.object_id)


def official_subsets(
    sentences: Sequence[Sentence], labels: Sequence[str], dataset: str, vocabulary: Vocabulary
) -> list[tuple[str, ...]]:
    """For all sentences of one scene. ScanRefer's "unique" looks only at the objects that are described."""
    nyu40 = {s.object_id: vocabulary.nyu40_of.get(s.object_name) for s in sentences}
    described = [name if name in SCANREFER_CLASSES else None for name in nyu40.values()]
    class_of = dict(zip(nyu40, described, strict=True))
    subsets = []
    for sentence in sentences:
        listed = sentence.distractor_ids
        distractors = rivals = len(listed) if listed else same_label(sentence, labels)
        if dataset.startswith("scanrefer"):
            rivals = described.count(class_of[sentence.object_id]) - 1
        words = sentence.tokens or normalise(sentence.text).words
        subsets.append(subset_names(sentence, distractors, rivals, words))
    return subsets


def paper_subsets(
    sentences: Sequence[Sentence], labels: Sequence[str], dataset: str, vocabulary: Vocabulary
) -> list[tuple[str, ...]]:
    """The MCLN release's: on ScanRefer all of a scene's objects count, under 18 names and "other"."""
    nyu40 = [vocabulary.nyu40_of.get(label) for label in labels]
    classes = [name if name in vocabulary.coarse_names else None for name in nyu40]
    subsets = []
    for sentence in sentences:
        if dataset.startswith("scanrefer"):
            distractors = classes.count(classes[sentence.object_id]) - 1
        elif dataset.startswith("sr3d"):
            distractors = len(sentence.distractor_ids or ())
        else:
            distractors = same_label(sentence, labels)
        words = normalise(sentence.text).words if dataset.startswith("scanrefer") else sentence.text.split()
        subsets.append(subset_names(sentence, distractors, distractors, words))
    return subsets

"""Which of the benchmarks' subsets a sentence belongs to."""

from collections import Counter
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
PAPER_CLASSES = SCANREFER_CLASSES - {"sofa", "refrigerator"}
"""The release looks for "couch" and "refrigerator" in ScanNet's own table, which has neither."""
_RESPELT = {"refridgerator": "refrigerator"}
"""From ScanNet's label table to ScanRefer's copy of it."""


def benchmark_class(label: str, vocabulary: Vocabulary) -> str | None:
    """ScanRefer's class for a raw category, whichever copy of the label table was used. None is "others"."""
    name = vocabulary.nyu40_of.get(label, "")
    name = _RESPELT.get(name, name)
    return name if name in SCANREFER_CLASSES else None


def described_rivals(sentences: Sequence[Sentence], vocabulary: Vocabulary) -> list[int]:
    """For each sentence, how many other *described* objects of its scene have its target's class."""
    class_of = {(s.scene_id, s.object_id): benchmark_class(s.object_name, vocabulary) for s in sentences}
    described = Counter((scene_id, name) for (scene_id, _), name in class_of.items())
    return [described[s.scene_id, class_of[s.scene_id, s.object_id]] - 1 for s in sentences]


def subset_names(
    sentence: Sentence, labels: Sequence[str], distractors: int, rivals: int, words: Sequence[str]
) -> tuple[str, ...]:
    """`rivals` decides unique or multiple, and `distractors` easy or hard."""
    by_class = ("multiple" if rivals else "unique", "hard" if distractors > 1 else "easy")
    # In a scan of one's own without labels, nothing says which objects are alike.
    is_labelled = any(label not in ("", "object") for label in labels)
    view = "view-dependent" if is_view_dependent(words) else "view-independent"
    return (*(by_class if is_labelled else ()), view, *sentence.subsets)


def same_label(sentence: Sentence, labels: Sequence[str]) -> int:
    name = sentence.object_name or labels[sentence.object_id]
    return sum(label == name for i, label in enumerate(labels) if i != sentence.object_id)


def official_subsets(
    sentences: Sequence[Sentence], labels: Sequence[str], dataset: str, vocabulary: Vocabulary
) -> list[tuple[str, ...]]:
    """For all sentences of one scene. ScanRefer's "unique" looks only at the objects that are described."""
    subsets = []
    for sentence, described in zip(sentences, described_rivals(sentences, vocabulary), strict=True):
        listed = sentence.distractor_ids
        distractors = len(listed) if listed else same_label(sentence, labels)
        rivals = described if dataset.startswith("scanrefer") else distractors
        words = sentence.tokens or normalise(sentence.text).words
        subsets.append(subset_names(sentence, labels, distractors, rivals, words))
    return subsets


def paper_subsets(
    sentences: Sequence[Sentence], labels: Sequence[str], dataset: str, vocabulary: Vocabulary
) -> list[tuple[str, ...]]:
    """The MCLN release's: on ScanRefer all of a scene's objects count, under its own names and "other"."""
    names = (benchmark_class(label, vocabulary) for label in labels)
    classes = [name if name in PAPER_CLASSES else None for name in names]
    subsets = []
    for sentence in sentences:
        if dataset.startswith("scanrefer"):
            own = classes[sentence.object_id]
            # An id without a label, such as a dropped repeat's, is no object.
            distractors = sum(name == own for name, label in zip(classes, labels, strict=True) if label) - 1
        elif dataset.startswith("sr3d"):
            distractors = len(sentence.distractor_ids or ())
        else:
            distractors = same_label(sentence, labels)
        normalised = normalise(sentence.text)
        words = normalised.words
        if dataset.startswith(("nr3d", "sr3d")):  # the release splits off punctuation, but keeps the case
            words = [sentence.text[start:end] for start, end in normalised.spans]
        subsets.append(subset_names(sentence, labels, distractors, distractors, words))
    return subsets

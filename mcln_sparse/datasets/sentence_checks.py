"""Whether the sentences of an annotation file fit the scans that they describe."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral

from mcln_sparse.data.store import Store
from mcln_sparse.datasets import row_faults
from mcln_sparse.datasets.source import UNLISTED, SentenceFile, SourceScan
from mcln_sparse.errors import UserError
from mcln_sparse.problems import Problems, some
from mcln_sparse.structures import Sentence
from mcln_sparse.text.tokens import Tokenizer

Labels = Mapping[str, tuple[str, ...]]
"""The label of each object id, for each scan that could be read."""

_PLACEHOLDER = "the object"


def check_scans_exist(file: SentenceFile, split_of: Mapping[str, str]) -> None:
    problems = Problems()
    for scene_id, count in Counter(sentence.scene_id for sentence in file.sentences).items():
        subject = f"{file.path} has {count} sentence{'s' * (count > 1)} about the scan {scene_id}"
        if scene_id not in split_of:
            problems.append(f"{subject}, which is not in the source. Add the scan or remove them.")
        elif file.split is None and split_of[scene_id] == UNLISTED:
            problems.append(
                f"{subject}, whose split is unknown. Add ScanNet's scannetv2_train.txt and scannetv2_val.txt."
            )
    problems.raise_any()


def check_held_out(file: SentenceFile, files: list[SentenceFile], split_of: Mapping[str, str]) -> None:
    """A model must not train on a scan that it is scored on. No published file does so, even in one row."""
    if file.split != "train":
        return
    scored = ("val", "test")
    held_out = {scene_id for scene_id, split in split_of.items() if split in scored}
    others = [other for other in files if other.split in scored and other.follows_scannet_splits]
    held_out |= {row.scene_id for other in others for row in other.sentences}
    if leaked := [row.scene_id for row in file.sentences if row.scene_id in held_out]:
        raise UserError(
            f"{file.path} is for training, but {len(leaked):,} of its sentences describe scans of the "
            f"validation or test split: {some(sorted(set(leaked)))}. Remove them, or use the published file."
        )


def check_names(file: SentenceFile, labels: Labels) -> None:
    """Ids that count other objects than the scans' do still name some object, but under another name."""
    named, odd = 0, []
    for index, sentence in enumerate(file.sentences):
        name = sentence.object_name.lower().split()
        if name in ([], ["object"]) or len(sentence.object_ids) != 1:
            continue
        if label := _label(labels, sentence.scene_id, sentence.object_id):
            named += 1
            if name[-1:] != label.lower().replace("_", " ").split()[-1:]:  # "office chair" is a chair
                fault = f"it names a {sentence.object_name!r}, and object {sentence.object_id} is a {label!r}"
                odd.append(_about(index, sentence, fault))
    if 2 * len(odd) > named:
        raise UserError(
            f"In {file.path}, the object_name or instance_type of {len(odd):,} of {named:,} sentences is not "
            f"their object's label, as in {odd[0]} The file numbers the objects otherwise than the scans' "
            "aggregation files do, or belongs to other scans. Use ScanNet v2 and the published file."
        )
    row_faults.report(file.path, odd, "kept, though named otherwise than the object")


def usable_rows(
    file: SentenceFile, labels: Labels, tokenizer: Tokenizer, scans: Sequence[SourceScan] = ()
) -> SentenceFile:
    """The file without its few faulty rows, if it is a published one. Any other fault is refused."""
    if not file.sentences:
        raise UserError(f"{file.path} holds no sentence. Fill it or remove it.")
    is_test = (file.split or "").startswith("test")
    faults = defaultdict(list, {i: [why] for i, why in tokenizer.check([s.text for s in file.sentences])})
    hidden, pictured = set(), {scan.scene_id: scan.pictured_ids for scan in scans}
    for index, sentence in enumerate(file.sentences):
        if is_test and labels.get(sentence.scene_id) == ():
            hidden.add(index)
        elif sentence.scene_id in labels:
            for fault in _missing_objects(sentence, labels, pictured.get(sentence.scene_id, set)):
                faults[index].append(fault)
    lines = {
        index: _about(index, file.sentences[index], "; ".join(faults[index])) for index in sorted(faults)
    }
    if lines and not (file.published and row_faults.are_few(len(lines), len(file.sentences))):
        raise row_faults.refusal(file.path, list(lines.values()))

    # The benchmark's server needs an answer to every row of the hidden test set.
    for outcome, are_hidden in (("left out", False), (f"read as {_PLACEHOLDER!r}", True)):
        chosen = [line for index, line in lines.items() if (index in hidden) == are_hidden]
        row_faults.report(file.path, chosen, outcome)
    kept = [
        replace(sentence, text=_PLACEHOLDER) if index in lines else sentence
        for index, sentence in enumerate(file.sentences)
        if index not in lines or index in hidden
    ]
    return replace(file, sentences=kept)


def check_against_store(reader: str, sentences: Sequence[Sentence], store: Store) -> None:
    """Refuse sentences that `prepare` has not seen, if they name a scan or an object that the store lacks."""
    described = {sentence.scene_id for sentence in sentences}.intersection(store.scene_ids())
    labels = {scene_id: store.labels(scene_id) for scene_id in described}
    lines = []
    for index, sentence in enumerate(sentences):
        ids = sentence.object_ids
        if sentence.scene_id not in labels:
            faults = [f"the store {store.path} has no such scan"]
        elif not all(isinstance(each, Integral) for each in (*ids, *sentence.anchor_ids)):
            faults = ["object ids must be integers"]
        elif len(set(ids)) < len(ids):
            faults = ["it lists a target twice"]
        else:
            faults = _missing_objects(sentence, labels)
        lines += [_about(index, sentence, fault) for fault in faults]
    if lines:
        raise row_faults.refusal(reader, lines)


def _missing_objects(
    sentence: Sentence, labels: Labels, pictured_ids: Callable[[], set[int]] = set
) -> list[str]:
    return [
        f"object {i} is in the instances picture, but none of its pixels has a depth reading, as happens "
        "with glass and mirrors"
        if i in pictured_ids()
        else f"the scan has no object {i}"
        for i in (*sentence.object_ids, *sentence.anchor_ids)
        if not _label(labels, sentence.scene_id, i)
    ]


def _label(labels: Labels, scene_id: str, object_id: int) -> str:
    names = labels.get(scene_id, ())
    return names[object_id] if 0 <= object_id < len(names) else ""


def _about(index: int, sentence: Sentence, fault: str) -> str:
    return f"sentence {index + 1} ({sentence.scene_id}, {sentence.text[:40]!r}): {fault}."

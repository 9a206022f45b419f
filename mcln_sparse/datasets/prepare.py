"""From a source folder to a store."""

from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from mcln_sparse.data.store import Store, StoreWriter
from mcln_sparse.datasets import sentence_checks as checks
from mcln_sparse.datasets.own_scans import is_own_source, own_source
from mcln_sparse.datasets.scannet_source import is_scannet_source, scannet_source
from mcln_sparse.datasets.source import UNLISTED, SentenceFile, Source, SourceScan
from mcln_sparse.defaults import TEXT_ENCODER
from mcln_sparse.errors import UserError
from mcln_sparse.problems import Problems, some
from mcln_sparse.structures import Roles, Sentence
from mcln_sparse.text.normalise import NORMALISER_VERSION
from mcln_sparse.text.roles.parser import PARSER_VERSION, parse_roles
from mcln_sparse.text.tokens import Tokenizer

_PARSED_TOGETHER = 1000


def prepare(
    source: str | Path, out: str | Path, workers: int | None = None, text_encoder: str = TEXT_ENCODER
) -> Store:
    """Make the store `out` hold what `source` holds, doing only the work that earlier runs left.

    If anything in the source is unusable, one `UserError` names it all and readers of `out` see no change.
    The tokenizer of `text_encoder` measures the sentences.
    """
    if workers is not None and workers < 1:
        raise UserError(f"The number of workers is {workers}; it must be at least 1.")
    problems = Problems()
    content = _open_source(Path(source), problems)
    split_of = {scan.scene_id: scan.split for scan in content.scans}
    sentence_sets = _sentence_sets(content.sentence_files, split_of)

    with StoreWriter(out) as writer:
        # A file that could not be read is no sign that its sentences are meant to go.
        _refuse_to_lose(writer.path, source, set(split_of), None if problems else set(sentence_sets))
        labels = _store_scans(writer, content.scans, workers or content.default_workers, problems)
        files = _checked(content, split_of, labels, Tokenizer(text_encoder), problems)
        if problems:
            raise UserError(
                f"{source} cannot be prepared:\n"
                + "\n".join(dict.fromkeys(problems))
                + "\nPut this right and run the command again; the scans that were sound are kept."
            )
        _store_sentences(writer, _sentence_sets(files, split_of))
        scenes_by_split = defaultdict(list)
        for scene_id, split in split_of.items():
            scenes_by_split[split].append(scene_id)
        vocabulary = content.vocabulary(
            Counter(label for names in labels.values() for label in names if label)
        )
        writer.finish(vocabulary, scenes_by_split, {scan.scene_id: scan.stamp for scan in content.scans})
    return Store(out)


def _open_source(root: Path, problems: Problems) -> Source:
    if not root.is_dir():
        raise UserError(f"The source {root} is not a folder. Name the folder that holds the scans.")
    if is_own_source(root):
        return own_source(root, problems)
    if is_scannet_source(root):
        return scannet_source(root, problems)
    raise UserError(
        f"{root} holds neither ScanNet's scans/ folder nor a sentences.jsonl for scans of your own. "
        "docs/scannet.md and docs/data.md show the layouts."
    )


def _sentence_sets(
    files: list[SentenceFile], split_of: dict[str, str]
) -> dict[tuple[str, str], list[Sentence]]:
    """The sentences of each data set and split."""
    sets = defaultdict(list)
    for file in files:
        for sentence in file.sentences:
            sets[file.dataset, file.split or split_of.get(sentence.scene_id, UNLISTED)].append(sentence)
    return sets


def _refuse_to_lose(
    out: Path, source: str | Path, scene_ids: set[str], sentence_sets: set[tuple[str, str]] | None
) -> None:
    """A store may be the only copy of data whose source is gone, so it never shrinks."""
    lost = []
    with suppress(UserError):  # there is no finished store yet
        old = Store(out)
        lost = [scene_id for scene_id in old.scene_ids() if scene_id not in scene_ids]
        lost[:0] = [
            f"the {split} sentences of {dataset}"
            for dataset in old.datasets
            for split in old.splits(dataset)
            if sentence_sets is not None and (dataset, split) not in sentence_sets
        ]
    if lost:
        raise UserError(
            f"The store {out} holds what {source} lacks: {some(lost)}. Put that back, or prepare into a new "
            "folder with --out."
        )


def _store_scans(
    writer: StoreWriter, scans: list[SourceScan], workers: int, problems: Problems
) -> checks.Labels:
    def store(scan: SourceScan) -> tuple[str, ...] | UserError:
        if not writer.has_scene(scan.scene_id, scan.stamp):
            try:
                scene = scan.read()
            except UserError as problem:
                return UserError(str(problem))  # without the traceback, which holds the scan's arrays
            writer.add_scene(scene, scan.stamp)
        return writer.labels(scan.scene_id, scan.stamp)

    labels = {}
    # Threads, unlike processes, cannot outlive a killed run; the heavy steps release the interpreter lock.
    pool = ThreadPoolExecutor(workers)
    try:
        outcomes = tqdm(pool.map(store, scans), "scans", len(scans), unit="scan")
        for outcome, scan in zip(outcomes, scans, strict=True):
            if isinstance(outcome, UserError):
                problems.append(str(outcome))
            else:
                labels[scan.scene_id] = outcome
    finally:
        pool.shutdown(cancel_futures=True)
    return labels


def _checked(
    content: Source,
    split_of: dict[str, str],
    labels: checks.Labels,
    tokenizer: Tokenizer,
    problems: Problems,
) -> list[SentenceFile]:
    files, usable = content.sentence_files, []
    for file in files:
        with problems.gather():
            checks.check_scans_exist(file, split_of)
        with problems.gather():
            checks.check_held_out(file, files, split_of)
        with problems.gather():
            checks.check_names(file, labels)
        with problems.gather():
            usable.append(checks.usable_rows(file, labels, tokenizer, content.scans))
    return usable


def _store_sentences(writer: StoreWriter, sets: dict[tuple[str, str], list[Sentence]]) -> None:
    """Only training reads stored roles, so other splits need no parser."""
    stamp = f"roles{NORMALISER_VERSION}.{PARSER_VERSION}"
    roles = writer.known_roles(stamp)
    for (dataset, split), sentences in sets.items():
        if split.startswith("train"):
            roles |= _parse(list(dict.fromkeys(s.text for s in sentences if s.text not in roles)), dataset)
            sentences = [replace(sentence, roles=roles[sentence.text]) for sentence in sentences]
        writer.add_sentences(dataset, split, sentences, stamp)


def _parse(texts: list[str], dataset: str) -> dict[str, Roles]:
    roles: dict[str, Roles] = {}
    with tqdm(desc=f"{dataset} word roles", total=len(texts), unit="sentence", disable=not texts) as progress:
        for start in range(0, len(texts), _PARSED_TOGETHER):
            chunk = texts[start : start + _PARSED_TOGETHER]
            roles.update(zip(chunk, parse_roles(chunk), strict=True))
            progress.update(len(chunk))
    return roles

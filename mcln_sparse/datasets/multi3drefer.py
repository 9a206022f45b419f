"""Multi3DRefer (Zhang et al., 2023): sentences with none, one or several targets, scored by F1."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcln_sparse.datasets.annotations import cell, class_name, convert_rows, integer, json_rows
from mcln_sparse.datasets.base import Benchmark, Metric, ProtocolName
from mcln_sparse.structures import Sentence, Vocabulary

EVAL_TYPES = {"zt_w_d": 0, "zt_wo_d": 0, "st_w_d": 1, "st_wo_d": 1, "mt": 2}
"""The fewest targets of each: zero or a single target, with or without distractors, or multiple."""


@dataclass(frozen=True, kw_only=True)
class F1Benchmark(Benchmark):
    """Scored by F1, in the subsets that its files name."""

    def subsets(
        self,
        sentences: Sequence[Sentence],
        labels: Sequence[str],
        vocabulary: Vocabulary,
        protocol: ProtocolName,
    ) -> list[tuple[str, ...]]:
        return [row.subsets for row in sentences]

    def metric(self, sentences: Sequence[Sentence]) -> Metric:
        return "f1"


@dataclass(frozen=True, kw_only=True)
class Multi3DRefer(F1Benchmark):
    name: str = "multi3drefer"
    folders = ("multi3drefer", ".")

    def owns_file(self, name: str) -> bool:
        return name in ("multi3drefer_train.json", "multi3drefer_val.json")

    def read_file(self, path: Path) -> list[Sentence]:
        return convert_rows(path, json_rows(path), _sentence)

    def split_of_file(self, path: Path) -> str:
        return path.stem.lower().removeprefix("multi3drefer_")


def _sentence(row: object) -> Sentence:
    if not isinstance(row, dict):
        raise ValueError("it is not a JSON object")
    if not isinstance(row.get("object_ids"), list):
        raise ValueError("object_ids is not a list such as [3, 14] or []")
    targets = tuple(dict.fromkeys(integer(str(value), "object_ids") for value in row["object_ids"]))
    if (eval_type := cell(row, "eval_type")) not in EVAL_TYPES:
        raise ValueError(f"eval_type is {eval_type!r}, not one of {', '.join(EVAL_TYPES)}")
    if EVAL_TYPES[eval_type] != min(len(targets), 2):
        raise ValueError(f"eval_type is {eval_type!r}, but object_ids has {len(targets)} targets")
    return Sentence(
        scene_id=cell(row, "scene_id"),
        object_ids=targets,
        ann_id=cell(row, "ann_id"),
        text=cell(row, "description"),
        object_name=class_name(row.get("object_name") or ""),
        subsets=(eval_type,),
    )

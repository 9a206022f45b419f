"""ViGiL3D's ScanNet part: a small test of many kinds of language, scored as Multi3DRefer is."""

from dataclasses import dataclass, replace
from pathlib import Path

from mcln_sparse.datasets.annotations import cell, class_name, convert_rows, integer, named_cells, table_rows
from mcln_sparse.datasets.multi3drefer import F1Benchmark
from mcln_sparse.datasets.subsets import target_count_subset
from mcln_sparse.structures import Sentence

_COLUMNS = ("scene_id", "object_id", "description", "prompt_id")
_COUNT = "num_"
"""Starts the name of a column that counts one feature of the language, such as negations."""


@dataclass(frozen=True, kw_only=True)
class ViGiL3D(F1Benchmark):
    name: str = "vigil3d"
    folders = ("vigil3d", ".")
    follows_scannet_splits = False

    def owns_file(self, name: str) -> bool:
        return name == "vigil3d_scannet.csv"

    def read_file(self, path: Path) -> list[Sentence]:
        return convert_rows(path, table_rows(path, _COLUMNS), _sentence)

    def split_of_file(self, path: Path) -> str:
        return "val"  # it has no training sentences


def _sentence(entry: tuple[int, list[str], list[str]]) -> Sentence:
    row = named_cells(*entry[1:])
    listed = row["object_id"].strip().strip("[]").split(",")
    sentence = Sentence(
        scene_id=cell(row, "scene_id"),
        object_ids=tuple(dict.fromkeys(integer(item, "object_id") for item in listed if item.strip())),
        ann_id=cell(row, "prompt_id"),
        text=cell(row, "description"),
        object_name=class_name(row.get("object_name", "")),
    )
    features = [
        name.removeprefix(_COUNT)
        for name, value in row.items()
        if name.startswith(_COUNT) and value.strip() and integer(value, name)
    ]
    if granularity := row.get("granularity", "").strip():
        features.append(f"granularity_{granularity}")
    return replace(sentence, subsets=(target_count_subset(sentence), *features))

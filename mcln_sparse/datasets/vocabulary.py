"""The object classes of a store: ScanNet's, from its label table, or those of one's own scans."""

import csv
from collections import Counter
from pathlib import Path

from mcln_sparse.problems import reading
from mcln_sparse.structures import Vocabulary

SCANNET_CLASS_COUNT = 485

# The table's ids that are not among the 485 classes of the published detector and checkpoints.
_LEFT_OUT = frozenset((
    43, 153, 227, 282, 321, 326, 363, 387, 401, 480, 551, 566, 569, 571, 593, 607, 623, 649, 749, 796, 822,
    828, 829, 922, 939, 972, 1008, 1062, 1145, 1231, 1238, 1249, 1251, 1254, 1263, 1266, 1267, 1270, 1281,
    1283, 1284, 1303, 1306, 1310, 1314, 1315, 1317, 1322, 1323, 1325, 1328, 1332, 1333, 1336, 1338, 1341,
    1342, 1343, 1345, 1348, 1349, 1354, 1355, 1357,
))  # fmt: skip
# Every other class is named after its first raw category.
_NAME_OF_ID = {
    22: "book", 58: "staircase", 63: "shoe", 99: "closet wardrobe", 128: "shower wall", 238: "slipper",
    276: "closet door", 540: "mailbox", 599: "paper shredder", 643: "mail tray", 693: "binder",
    1256: "luggage rack",
}  # fmt: skip
_COARSE_NAME_OF_NYU40_ID = {
    3: "cabinet", 4: "bed", 5: "chair", 6: "couch", 7: "table", 8: "door", 9: "window", 10: "bookshelf",
    11: "picture", 12: "counter", 14: "desk", 16: "curtain", 24: "refrigerator", 28: "shower curtain",
    33: "toilet", 34: "sink", 36: "bathtub", 39: "other furniture",
}  # fmt: skip


def scannet_vocabulary(table: Path) -> Vocabulary:
    """The 485 fine and 18 coarse classes, from `scannetv2-labels.combined.tsv`."""
    remedy = "Download ScanNet v2's label table, which is tab-separated, to that place."
    with reading(table, remedy), table.open(encoding="utf-8-sig", newline="") as lines:
        rows = [
            (row["raw_category"].strip(), int(row["id"]), int(row["nyu40id"]), row["nyu40class"])
            for row in csv.DictReader(lines, delimiter="\t", restval="")
            if row["raw_category"].strip()
        ]
        ids = sorted({label_id for _, label_id, _, _ in rows} - _LEFT_OUT)
        if len(ids) != SCANNET_CLASS_COUNT:
            raise ValueError(f"it gives {len(ids)} classes instead of {SCANNET_CLASS_COUNT}")
    name_of_id = {label_id: raw for raw, label_id, _, _ in reversed(rows)} | _NAME_OF_ID
    rank = {label_id: index for index, label_id in enumerate(ids)}
    coarse_rank = {nyu40_id: index for index, nyu40_id in enumerate(_COARSE_NAME_OF_NYU40_ID)}
    return Vocabulary(
        names=tuple(name_of_id[label_id] for label_id in ids),
        class_of={raw: rank[label_id] for raw, label_id, _, _ in rows if label_id in rank},
        coarse_names=tuple(_COARSE_NAME_OF_NYU40_ID.values()),
        coarse_of={raw: coarse_rank[nyu40_id] for raw, _, nyu40_id, _ in rows if nyu40_id in coarse_rank},
        nyu40_of={raw: nyu40_class for raw, _, _, nyu40_class in rows},
    )


def own_vocabulary(label_counts: Counter[str]) -> Vocabulary:
    """Every label is a class. The fixed detection prompt lists the commonest things in a room."""
    names = tuple(sorted(label_counts))
    things = [name for name in names if name not in ("wall", "floor", "ceiling")] or list(names)
    coarse = sorted(things, key=lambda name: -label_counts[name])[: len(_COARSE_NAME_OF_NYU40_ID)]
    return Vocabulary(
        names=names,
        class_of={name: index for index, name in enumerate(names)},
        coarse_names=tuple(coarse),
        coarse_of={name: index for index, name in enumerate(coarse)},
        nyu40_of={name: name for name in names},
    )

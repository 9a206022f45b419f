"""Many rooms: written to a store, and the scores that guessing gets on them."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from tqdm import tqdm

from mcln_sparse.data.rooms.catalogue import FURNITURE, VOCABULARY
from mcln_sparse.data.rooms.descriptions import RELATION_DECIDES
from mcln_sparse.data.rooms.room import ID_PREFIX, Room, room_id
from mcln_sparse.data.store import Store, StoreWriter
from mcln_sparse.data.store_format import SCENES
from mcln_sparse.errors import UserError

DATASET = "rooms"
_STAMP = "v2"
"""Change this with any change to the rooms, so that stores of the old ones are written again."""


def write_rooms(path: str | Path, counts: Mapping[str, int]) -> None:
    """Make `path` a store of the first `counts[split]` rooms of each split, keeping those already there."""
    if not counts or min(counts.values()) < 1:
        raise UserError(f"Ask for at least one room in each split, not {dict(counts)}.")
    if any(not file.name.startswith(ID_PREFIX) for file in Path(path).glob(f"{SCENES}/[!.]*")):
        raise UserError(
            f"The store {path} holds other scans, which the built-in rooms would replace. Name a new folder."
        )
    ids = {split: [room_id(split, index) for index in range(count)] for split, count in counts.items()}
    stamps = {scene_id: _STAMP for scene_ids in ids.values() for scene_id in scene_ids}
    with StoreWriter(path) as writer:
        missing = {scene_id for scene_id in stamps if not writer.has_scene(scene_id, _STAMP)}
        if not missing and _lists(path, ids):
            return
        with tqdm(total=len(stamps), desc="Generating rooms", unit="room") as progress:
            for split, count in counts.items():
                sentences = []
                for index in range(count):
                    room = Room(split, index)
                    if room.scene_id in missing:
                        writer.add_scene(room.scene(), _STAMP)
                    sentences += room.sentences
                    progress.update()
                writer.add_sentences(DATASET, split, sentences)
        writer.finish(VOCABULARY, ids, stamps)


def _lists(path: str | Path, ids: dict[str, list[str]]) -> bool:
    """Whether the store is finished and sound, with these rooms and no others."""
    try:
        store = Store(path)
        return {
            split: store.scene_ids(split) for split in store.splits(DATASET)
        } == ids and not store.problems()
    except UserError:
        return False


class GuessingAccuracy(NamedTuple):
    """Expected percentages for an even guess among the objects that are left."""

    chance: float
    """Any piece of furniture."""
    class_oracle: float
    """The objects of the target's class."""
    colour_oracle: float
    """The objects of the target's class and colour."""
    colour_oracle_on_relations: float
    """The same, on the sentences that only the relation decides."""


def guessing_accuracy(split: str, count: int) -> GuessingAccuracy:
    """The baselines on the sentences of a split's first `count` rooms."""
    chance, by_class, by_colour, on_relations = [], [], [], []
    for room in (Room(split, index) for index in range(count)):
        furniture = [item for item in room.items if item.name in FURNITURE]
        for sentence in room.sentences:
            target = room.items[sentence.object_id]
            colours = [item.colour for item in furniture if item.name == target.name]
            chance.append(100 / len(furniture))
            by_class.append(100 / len(colours))
            by_colour.append(100 / colours.count(target.colour))
            if RELATION_DECIDES in sentence.subsets:
                on_relations.append(by_colour[-1])
    return GuessingAccuracy(fmean(chance), fmean(by_class), fmean(by_colour), fmean(on_relations))

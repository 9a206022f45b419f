"""The classes, their colours, and the kinds of room that they furnish."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

from mcln_sparse.data.rooms import shapes
from mcln_sparse.structures import Vocabulary

COLOURS = {
    "red": (180, 42, 44),
    "blue": (52, 84, 170),
    "green": (62, 135, 68),
    "yellow": (218, 190, 62),
    "brown": (122, 80, 46),
    "white": (232, 230, 224),
    "gray": (128, 128, 131),
    "black": (38, 37, 40),
}
_ANY = tuple(COLOURS)
_WOOD = (
    "brown",
    "brown",
    "brown",
    "white",
    "white",
    "black",
    "black",
    "gray",
    "red",
    "blue",
    "green",
    "yellow",
)


class Kind(NamedTuple):
    design: Callable[[Random], list[shapes.Part]]
    colours: tuple[str, ...]
    """Drawn evenly, so a repeated name is more common."""
    against_wall: float
    """The chance that it stands with its back to a wall."""
    synonyms: tuple[str, ...] = ()


FURNITURE = {
    "bathtub": Kind(shapes.bathtub, ("white", "white", "white", "gray", "blue"), 1.0, ("tub",)),
    "bed": Kind(shapes.bed, _ANY, 1.0),
    "bookshelf": Kind(shapes.bookshelf, _WOOD, 1.0, ("bookcase",)),
    "cabinet": Kind(shapes.cabinet, _WOOD, 1.0, ("cupboard",)),
    "chair": Kind(shapes.chair, _ANY, 0.2),
    "couch": Kind(shapes.couch, _ANY, 0.75, ("sofa",)),
    "desk": Kind(shapes.desk, _WOOD, 0.75),
    "lamp": Kind(shapes.lamp, _ANY, 0.5, ("floor lamp",)),
    "nightstand": Kind(shapes.nightstand, _WOOD, 0.9, ("night stand",)),
    "plant": Kind(shapes.plant, ("green",), 0.5, ("houseplant",)),
    "refrigerator": Kind(
        shapes.refrigerator, ("white", "white", "gray", "gray", "black", "red"), 1.0, ("fridge",)
    ),
    "sink": Kind(shapes.sink, ("white", "white", "gray", "black"), 1.0),
    "stool": Kind(shapes.stool, _ANY, 0.15),
    "table": Kind(shapes.table, _WOOD, 0.15),
    "toilet": Kind(shapes.toilet, ("white",), 1.0),
    "trash can": Kind(shapes.trash_can, _ANY, 0.6, ("garbage can", "trash bin")),
}
LANDMARKS = {
    "door": Kind(shapes.door, ("brown", "white", "gray"), 1.0),
    "window": Kind(shapes.window, ("white", "brown"), 1.0),
}
KINDS = FURNITURE | LANDMARKS


class RoomType(NamedTuple):
    single: tuple[str, ...]
    """Classes that a room of this type has at most one of."""
    repeatable: tuple[str, ...]


ROOM_TYPES = {
    "bathroom": RoomType(("toilet", "bathtub"), ("sink", "cabinet", "trash can", "stool", "plant")),
    "bedroom": RoomType(("bed", "desk"), ("nightstand", "lamp", "chair", "cabinet", "bookshelf", "plant")),
    "dormitory": RoomType(("refrigerator",), ("bed", "desk", "chair", "nightstand", "lamp", "trash can")),
    "kitchen": RoomType(("refrigerator", "sink"), ("table", "chair", "stool", "cabinet", "trash can")),
    "living room": RoomType((), ("couch", "table", "chair", "lamp", "bookshelf", "plant", "stool")),
    "office": RoomType(("couch",), ("desk", "chair", "bookshelf", "cabinet", "trash can", "lamp", "plant")),
}

_NAMES = (*KINDS, "floor", "wall")
VOCABULARY = Vocabulary(
    names=_NAMES,
    class_of={name: index for index, name in enumerate(_NAMES)},
    coarse_names=tuple(FURNITURE),
    coarse_of={name: index for index, name in enumerate(FURNITURE)},
    nyu40_of={name: name for name in _NAMES},
)

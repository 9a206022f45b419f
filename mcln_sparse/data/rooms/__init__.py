"""Built-in rooms: seeded, scan-like scenes with sentences, for use where ScanNet is not at hand."""

from mcln_sparse.data.rooms.catalogue import VOCABULARY
from mcln_sparse.data.rooms.dataset import DATASET, GuessingAccuracy, guessing_accuracy, write_rooms
from mcln_sparse.data.rooms.descriptions import ATTRIBUTE_DECIDES, CLASS_DECIDES, RELATION_DECIDES
from mcln_sparse.data.rooms.room import generate_room

__all__ = [
    "ATTRIBUTE_DECIDES",
    "CLASS_DECIDES",
    "DATASET",
    "RELATION_DECIDES",
    "VOCABULARY",
    "GuessingAccuracy",
    "generate_room",
    "guessing_accuracy",
    "write_rooms",
]

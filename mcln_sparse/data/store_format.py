"""The files of a store, as docs/data.md describes them.

A finished store's files are named by `store.json` alone. New content goes under new names, so replacing
that one file switches the whole store from its old state to its new one.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mcln_sparse.errors import UserError
from mcln_sparse.structures import ROLE_NAMES, Detections, Roles, Scene, Sentence

FORMAT = "mcln-sparse store"
VERSION = 2
INDEX = "store.json"
SCENES = "scenes"
SENTENCES = "sentences"


def read_index(store: Path) -> dict[str, Any]:
    """The content of `store.json`, which has no "scenes" until the store is finished."""
    try:
        index = json.loads((store / INDEX).read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(
            f"{store / INDEX} cannot be read ({error}). Restore it, or prepare a new store in another folder."
        ) from None
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise UserError(f"{store} is not a store: its {INDEX} is another program's. Name another folder.")
    if index.get("version") not in range(1, VERSION + 1):
        raise UserError(
            f"The store {store} has format version {index.get('version')}, and this mcln-sparse reads "
            f"versions 1 to {VERSION}. Upgrade mcln-sparse, or prepare a new store in another folder."
        )
    return index


def encode_scene(scene: Scene) -> bytes:
    detections = scene.detections
    arrays = {
        "xyz": (scene.xyz, np.float32),
        "rgb": (scene.rgb, np.uint8),
        "superpoints": (scene.superpoints, np.int32),
        "instances": (scene.instances, np.int32),
        "detected_boxes": (detections.boxes if detections else None, np.float32),
        "detected_classes": (detections.classes if detections else None, np.int64),
        "predicted_classes": (scene.predicted_classes, np.int64),
    }
    present = {
        name: np.ascontiguousarray(array, dtype)
        for name, (array, dtype) in arrays.items()
        if array is not None
    }
    return save(present, metadata={"labels": json.dumps(scene.labels)})


def read_scene(path: Path, scene_id: str) -> Scene:
    """Copy the arrays out of the mapped file, so that no scene keeps a file open."""
    with _reading(path), safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        boxes = arrays.get("detected_boxes")
        return Scene(
            scene_id=scene_id,
            xyz=arrays["xyz"],
            rgb=arrays["rgb"],
            superpoints=arrays["superpoints"],
            instances=arrays.get("instances"),
            labels=read_labels(path),
            detections=None if boxes is None else Detections(boxes, arrays["detected_classes"]),
            predicted_classes=arrays.get("predicted_classes"),
        )


def read_labels(path: Path) -> tuple[str, ...]:
    """Reads no array, but raises unless the file has a sound header and the length that it states."""
    with _reading(path), safe_open(path, "numpy") as file:
        return tuple(json.loads(file.metadata()["labels"]))


def encode_sentences(sentences: Iterable[Sentence]) -> bytes:
    return "".join(json.dumps(sentence, default=_fields) + "\n" for sentence in sentences).encode()


def read_sentences(path: Path) -> list[Sentence]:
    with _reading(path), path.open(encoding="utf-8") as lines:
        return [_sentence(json.loads(line)) for line in lines]


def _fields(value: Sentence | Roles | np.generic) -> object:
    return value.item() if isinstance(value, np.generic) else vars(value)


def _sentence(row: dict[str, Any]) -> Sentence:
    if "object_id" in row:  # version 1
        row["object_ids"] = [row.pop("object_id")]
    if roles := row["roles"]:
        spans = {name: [tuple(span) for span in roles[name]] for name in (*ROLE_NAMES, "auxiliary")}
        row["roles"] = Roles(**roles | spans)
    row |= {name: tuple(value) for name, value in row.items() if isinstance(value, list)}
    return Sentence(**row)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, "it is missing" if isinstance(error, FileNotFoundError) else str(error)) from None


def damaged(path: Path, cause: str) -> UserError:
    return UserError(
        f"The store's file {path} cannot be used ({cause}). Run `mcln prepare` again to mend it."
    )

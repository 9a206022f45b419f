"""The files of a store, as docs/data.md describes them.

A finished store's files are named by `store.json` alone. New content goes under new names, so replacing
that one file switches the whole store from its old state to its new one.
"""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mcln_sparse.errors import UserError
from mcln_sparse.structures import ROLE_NAMES, Detections, Photo, Roles, Scene, Sentence

FORMAT = "mcln-sparse store"
VERSION = 2
INDEX = "store.json"
SCENES = "scenes"
SENTENCES = "sentences"

_PHOTO = "photo_"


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
    return save(present | _photo_arrays(scene.photos), metadata={"labels": json.dumps(scene.labels)})


def _photo_arrays(photos: Sequence[Photo]) -> dict[str, np.ndarray]:
    """Joined end to end, so that the header, which every `read_scene` parses, does not grow with them."""
    if not photos:
        return {}
    files = [_picture_file(photo.picture) for photo in photos]
    sizes = [
        (len(file), *each.size, *each.depth.shape[::-1]) for file, each in zip(files, photos, strict=True)
    ]
    arrays: dict[str, np.ndarray] = {
        "files": np.frombuffer(b"".join(files), np.uint8),
        "depths": np.concatenate([photo.depth.ravel() for photo in photos], dtype=np.uint16),
        "sizes": np.array(sizes, np.int64),
        "intrinsics": np.array([(photo.intrinsics, photo.depth_intrinsics) for photo in photos], np.float64),
        "poses": np.array([photo.pose for photo in photos], np.float64),
    }
    return {_PHOTO + name: array for name, array in arrays.items()}


def _picture_file(picture: bytes | np.ndarray) -> bytes:
    if isinstance(picture, bytes):
        return picture
    from PIL import Image

    Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def read_photos(path: Path) -> tuple[Photo, ...]:
    with _reading(path), safe_open(path, "numpy") as file:
        if f"{_PHOTO}files" not in file.keys():  # noqa: SIM118 (not a dict)
            return ()
        files, depths, sizes, intrinsics, poses = (
            file.get_tensor(_PHOTO + name) for name in ("files", "depths", "sizes", "intrinsics", "poses")
        )
        files = np.split(files, np.cumsum(sizes[:, 0]))
        depths = np.split(depths, np.cumsum(sizes[:, 3] * sizes[:, 4]))
        return tuple(
            Photo(
                picture=files[index].tobytes(),
                size=(width, height),
                intrinsics=intrinsics[index, 0],
                pose=poses[index],
                depth=depths[index].reshape(rows, columns),
                depth_intrinsics=intrinsics[index, 1],
            )
            for index, (_, width, height, columns, rows) in enumerate(sizes.tolist())
        )


def read_scene(path: Path, scene_id: str) -> Scene:
    """Copy the arrays out of the mapped file, so that no scene keeps a file open."""
    with _reading(path), safe_open(path, "numpy") as file:
        names = file.keys()
        arrays = {name: file.get_tensor(name) for name in names if not name.startswith(_PHOTO)}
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

"""Write NYU Depth V2's labelled file as a source of single frames that `prepare` takes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import h5py
import numpy as np
from PIL import Image
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.ndimage import maximum_filter, minimum_filter
from tqdm import tqdm

from mcln_sparse.datasets.frame_sentences import Row, SeenObject, group_sentences, single_sentences
from mcln_sparse.datasets.source import UNLABELLED
from mcln_sparse.errors import UserError
from mcln_sparse.files import write_json, write_text
from mcln_sparse.problems import reading
from mcln_sparse.scans.cameras import camera_points

_SHAPE = (640, 480)
"""As the file holds a picture: columns first."""
_TOP, _LEFT = 44, 40
_CROP = np.s_[_TOP:472, _LEFT:600]
"""Outside it the colour pictures have a white border, and the depths are made up."""
_INTRINSICS = np.array([518.858, 519.470, 325.582 - _LEFT, 253.736 - _TOP]) / 2
"""Of the depth picture, which keeps every second pixel: the Kinect resolves no more."""
_EDGE = 0.05
"""A step in depth, as a share of it. NYU's hole filling smears such steps into points in mid-air."""
_RENAMED = {"unknown": UNLABELLED, "refridgerator": "refrigerator"}


def import_nyu(labelled: Path, splits: Path, out: Path) -> dict[str, int]:
    """NYU's test frames become val/. Returns how many frames and sentences were written."""
    if out.is_file() or any(path.is_file() and "NYU" not in path.name for path in out.rglob("*")):
        raise UserError(f"{out} is in use. Name a new or empty folder.")
    split_of = _read_splits(splits)
    singles: list[Row] = []
    groups: list[Row] = []
    described: list[str] = []
    for number, *pictures, names in tqdm(_frames(labelled, sorted(split_of)), "frames", len(split_of)):
        scene_id, rng = f"NYU{number:04d}", np.random.default_rng(number)
        objects = _write_frame(out / split_of[number] / scene_id, pictures, names)
        singles += [{"scene_id": scene_id} | row for row in single_sentences(objects, rng)]
        groups += [{"scene_id": scene_id} | row for row in group_sentences(objects, described, rng)]
        described += [each.name for each in objects if each.is_describable]
    # Last comes the file that makes the folder a source.
    for name, rows in (("sentences_multi.jsonl", groups), ("sentences.jsonl", singles)):
        if rows:
            write_text(out / name, "".join(json.dumps(row) + "\n" for row in rows))
    return {"frames": len(split_of), "sentences": len(singles) + len(groups)}


def _read_splits(path: Path) -> dict[int, str]:
    """The split of each frame's number, from 1."""
    with reading(path, "Give NYU's splits.mat, which has trainNdxs and testNdxs."), path.open("rb") as file:
        try:
            content = loadmat(file)
        except (MatReadError, NotImplementedError):
            raise ValueError("it is not a small MATLAB file") from None
        keys = {"train": "trainNdxs", "val": "testNdxs"}
        return {int(number): split for split, key in keys.items() for number in content[key].ravel()}


def _frames(
    path: Path, numbers: Sequence[int]
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray, list[str]]]:
    """A frame's number; its cropped colours, depths, classes and instances, rows first; all class names."""
    with reading(path, "Give NYU's nyu_depth_v2_labeled.mat, whole."), h5py.File(path, "r") as file:
        keys = ("images", "depths", "labels", "instances")
        if missing := [key for key in (*keys, "names") if key not in file]:
            raise ValueError(f"it has no {missing[0]}")
        count = len(file["images"])
        if [file[key].shape for key in keys] != [(count, 3, *_SHAPE)] + [(count, *_SHAPE)] * 3:
            raise ValueError("its pictures are not all 640 x 480")
        if not numbers or numbers[0] < 1 or numbers[-1] > count:
            raise UserError(
                f"{path} has the frames 1 to {count}, and the splits name others. Check --splits."
            )
        names = ["".join(map(chr, file[name][()].ravel())) for name in file["names"][()].ravel()]
        names = [_RENAMED.get(name, name) for name in names]
        for number in numbers:
            color, depth, classes, instances = (file[key][number - 1].T[_CROP] for key in keys)
            if classes.max() > len(names):
                raise ValueError(f"frame {number} has a class without a name")
            yield number, color, depth, classes, instances, names


def _write_frame(stem: Path, pictures: Sequence[np.ndarray], names: Sequence[str]) -> list[SeenObject]:
    color, depth, classes, instances = pictures
    depth = np.nan_to_num(depth, posinf=0)
    depth = np.where(maximum_filter(depth, 3) - minimum_filter(depth, 3) > _EDGE * depth, 0, depth)[::2, ::2]
    # Instances are numbered within each class.
    pairs = np.where(classes > 0, classes.astype(np.int64) << 16 | instances.astype(np.int64), 0)[::2, ::2]
    present = np.union1d(pairs, [0])
    ids = np.searchsorted(present, pairs)
    points = camera_points(depth, _INTRINSICS)
    objects = [
        SeenObject(index, names[(pair >> 16) - 1], points[(ids == index) & (depth > 0)])
        for index, pair in enumerate(present.tolist()[1:], 1)
    ]
    labels = {each.object_id: each.name for each in objects}
    write_json(stem.with_suffix(".json"), {"intrinsics": _INTRINSICS.tolist(), "labels": labels})
    Image.fromarray(color).save(stem.with_suffix(".color.jpg"), quality=95)
    Image.fromarray(ids.astype(np.uint16)).save(stem.with_suffix(".instances.png"))
    Image.fromarray(np.rint(1000 * depth).astype(np.uint16)).save(stem.with_suffix(".depth.png"))
    return objects

"""Readers for one ScanNet scan: its mesh, alignment and objects, and what other models predicted for it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.pickles import load_pickled_npy
from mcln_sparse.problems import Problems, reading
from mcln_sparse.scans.box_checks import misplaced_boxes
from mcln_sparse.scans.superpoints import mesh_superpoints
from mcln_sparse.structures import Detections, Scene, Vocabulary

_CLASSIFIED_OBJECTS = 132
"""`cls_results.json` covers only a scan's first objects."""


@dataclass(frozen=True, kw_only=True)
class ScanNetScan:
    """Where the parts of one scan lie."""

    folder: Path
    labelled: bool
    """False for the hidden test set, which has neither objects nor an alignment."""
    vocabulary: Vocabulary | None
    """None if the label table is unusable. The scan is then only checked."""
    detector_file: Path | None
    classifier_file: Path
    classifier_guesses: list[int] | None

    @property
    def files(self) -> list[Path]:
        suffixes = ["_vh_clean_2.ply"]
        if self.labelled:
            suffixes += [".txt", "_vh_clean_2.0.010000.segs.json", ".aggregation.json"]
        return [self.folder / f"{self.folder.name}{suffix}" for suffix in suffixes]

    def read(self) -> Scene:
        problems = Problems()
        mesh = segments = objects = instances = detections = predicted = None
        alignment = np.eye(4)
        labels: list[str] = []
        with problems.gather():
            mesh = read_mesh(self.files[0])
        if self.labelled:
            _, alignment_file, segment_file, object_file = self.files
            with problems.gather():
                alignment = read_alignment(alignment_file)
            with problems.gather():
                segments = read_segments(segment_file, None if mesh is None else len(mesh[0]))
            with problems.gather():
                objects = read_objects(object_file)
            if segments is not None and objects is not None:
                with problems.gather(), reading(object_file, f"Download it and {segment_file.name} again."):
                    instances, labels = label_vertices(segments, objects)
        if self.vocabulary and self.detector_file:
            with problems.gather():
                detections = read_detections(self.detector_file, self.vocabulary)
        if self.vocabulary and objects and labels and self.classifier_guesses is not None:
            with problems.gather(), reading(self.classifier_file, f"Check its entry for {self.folder.name}."):
                listed = [label for label, _ in objects]
                predicted = place_guesses(self.classifier_guesses, labels, self.vocabulary, listed)
        problems.raise_any()

        assert mesh is not None
        xyz, rgb, faces = mesh
        # One large product would wake BLAS's threads, which compete with the other workers.
        blocks = np.array_split(xyz.astype(np.float64), len(xyz) // 8192 + 1)
        aligned = np.concatenate([block @ alignment[:3, :3].T for block in blocks]) + alignment[:3, 3]
        if detections and (sign := misplaced_boxes(detections.boxes, aligned)):
            frame = "aligned by its axisAlignment" if self.labelled else "in its raw coordinates"
            raise UserError(
                f"The detections in {self.detector_file} do not lie on {self.folder.name}: {sign}. They must "
                f"be corners (min, max), in metres, on that scan {frame}."
            )
        return Scene(
            scene_id=self.folder.name,
            xyz=aligned.astype(np.float32),
            rgb=rgb,
            superpoints=mesh_superpoints(xyz, faces),
            instances=instances,
            labels=tuple(labels),
            detections=detections,
            predicted_classes=predicted,
        )


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices [V, 3] in the scan's own frame, colours [V, 3] uint8 and triangles [F, 3]."""
    from trimesh.exchange.ply import load_ply

    with reading(path), path.open("rb") as file:
        try:
            mesh = load_ply(file, fix_texture=False, skip_materials=True)
            declared = mesh["metadata"]["_ply_raw"]
            xyz, faces, colours = mesh["vertices"], mesh["faces"], mesh.get("vertex_colors")
            # A text file that is cut short loads without complaint.
            whole = (len(xyz), faces.shape) == (declared["vertex"]["length"], (declared["face"]["length"], 3))
        except Exception:  # trimesh raises many kinds
            whole = False
        if not whole:
            raise ValueError("it is cut short, or is not a PLY mesh of triangles")
        if colours is None or colours.dtype != np.uint8:
            raise ValueError("its vertices have no 8-bit colours")
        if not np.isfinite(xyz).all():
            raise ValueError("a vertex has a coordinate that is not finite")
        if faces.min() < 0 or faces.max() >= len(xyz):
            raise ValueError("a face names a vertex that does not exist")
    return xyz, colours[:, :3], faces


def read_alignment(path: Path) -> np.ndarray:
    """[4, 4] float64, from the scan's own frame to the aligned one."""
    with reading(path):
        line = re.search(r"^\s*axisAlignment\s*=(.*)", path.read_text(encoding="utf-8-sig"), re.MULTILINE)
        if line is None:
            raise ValueError("it has no axisAlignment line")
        numbers = np.array(line[1].split(), np.float64)
        if len(numbers) != 16 or not np.isfinite(numbers).all():
            raise ValueError("its axisAlignment is not 16 finite numbers")
    return numbers.reshape(4, 4)


def read_segments(path: Path, vertex_count: int | None) -> np.ndarray:
    """[V] int64: the segment of each vertex, by which objects are annotated."""
    with reading(path):
        segments = np.fromiter(json.loads(path.read_bytes())["segIndices"], np.int64)
        if vertex_count not in (None, len(segments)):
            raise ValueError(f"it lists {len(segments):,} vertices and the mesh has {vertex_count:,}")
    return segments


def read_objects(path: Path) -> list[tuple[str, frozenset[int]]]:
    """The raw category and the segments of each object id.

    An object that repeats an earlier one, as half of scene0217_00's do, gets no segments.
    """
    with reading(path):
        groups = sorted(json.loads(path.read_bytes())["segGroups"], key=lambda group: int(group["objectId"]))
        objects: list[tuple[str, frozenset[int]]] = []
        seen: set[frozenset[int]] = set()
        twice = []
        for group in groups:
            object_id, segments = int(group["objectId"]), frozenset(map(int, group["segments"]))
            if object_id == len(objects) - 1 and segments in seen:  # listed again under its own id
                twice.append(objects[-1][0])
                continue
            if not len(objects) <= object_id <= np.iinfo(np.int16).max:
                raise ValueError(f"the objectId {object_id} is used twice or is out of range")
            objects += [("", frozenset())] * (object_id - len(objects))
            objects.append((str(group["label"]) or "object", frozenset() if segments in seen else segments))
            seen.add(segments)
    return objects + [(label, frozenset()) for label in twice]


def label_vertices(
    segments: np.ndarray, objects: list[tuple[str, frozenset[int]]]
) -> tuple[np.ndarray, list[str]]:
    """Each vertex's object id or -1, and each id's label, which is "" if it has no vertex.

    A segment in several objects goes to the last, as in ScanNet's own export, unless an object would vanish.
    """
    owner = {segment: object_id for object_id, (_, members) in enumerate(objects) for segment in members}
    for object_id in sorted(set(range(len(objects))) - set(owner.values())):
        owner |= dict.fromkeys(objects[object_id][1], object_id)
    distinct, segment_of_vertex = np.unique(segments, return_inverse=True)
    if unknown := owner.keys() - set(distinct.tolist()):
        raise ValueError(f"it names segment {min(unknown)}, which no vertex has")
    instances = np.array([owner.get(segment, -1) for segment in distinct.tolist()], np.int32)
    present = set(owner.values())
    labels = [objects[index][0] if index in present else "" for index in range(max(present, default=-1) + 1)]
    return instances[segment_of_vertex], labels


def read_detections(path: Path, vocabulary: Vocabulary) -> Detections:
    """A Group-Free detector's file: corners (min, max) in the aligned frame, and raw categories."""
    with reading(path):
        content = load_pickled_npy(path)
        corners, names = np.asarray(content["box"], np.float64), list(map(str, content["class"]))
        if (corners.shape != (len(names), 6) and (corners.size or names)) or not np.isfinite(corners).all():
            raise ValueError("it does not hold six finite numbers and a class for each box")
        if unknown := sorted(set(names) - vocabulary.class_of.keys()):
            raise ValueError(f"{unknown[0]!r} is not among ScanNet's {len(vocabulary.names)} classes")
    low, high = np.split(corners.reshape(-1, 6), 2, axis=1)
    return Detections(
        boxes=np.hstack([(low + high) / 2, high - low]).astype(np.float32),
        classes=np.array([vocabulary.class_of[name] for name in names], np.int64),
    )


def place_guesses(
    guesses: list[int], labels: list[str], vocabulary: Vocabulary, listed: Sequence[str] = ()
) -> np.ndarray:
    """[objects] int64: a classifier's class for each object id, or -1.

    The guesses that are not -1 belong, in order, to the objects whose label has a class: among those that
    were kept (`labels`), or else among all that the scan's file lists (`listed`), repeats included. Where
    neither count fits, each guess belongs to the id of its position. A dropped object's guess is ignored.
    """
    values = np.fromiter(guesses, np.int64)
    if ((values < -1) | (values >= len(vocabulary.names))).any():
        raise ValueError(f"a class lies outside -1 to {len(vocabulary.names) - 1}")
    owners, count = np.flatnonzero(values >= 0), max(len(labels), len(listed))
    for names in (labels, listed):
        classified = np.flatnonzero([name in vocabulary.class_of for name in names[:_CLASSIFIED_OBJECTS]])
        if len(classified) == len(owners):
            owners = classified
            break
    if (owners >= count).any():
        raise ValueError(f"it has a class for object {owners[-1]} of a scan with {count} objects")
    predicted = np.full(count, -1, np.int64)
    predicted[owners] = values[values >= 0]
    return np.where([bool(label) for label in labels], predicted[: len(labels)], -1)

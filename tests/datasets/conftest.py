import json

import numpy as np
import pytest

from mcln_sparse.structures import Roles

SIDE = 8
TURN_AND_SHIFT = "0 -1 0 10  1 0 0 20  0 0 1 30  0 0 0 1"


class TinySource:
    """A source in ScanNet's layout. Each scan is three squares of 64 vertices: segments 10, 11 and 12."""

    def __init__(self, root):
        self.root = root
        categories = [
            (1, "wall", 1),
            (2, "chair", 5),
            (3, "table", 7),
            (2, "seat", 5),
            (43, "rare thing", 39),
        ]
        categories += [(2000 + index, f"thing {index}", 40) for index in range(482)]
        rows = [f"{label_id}\t{raw}\t{nyu40_id}\t{raw}\n" for label_id, raw, nyu40_id in categories]
        self.write("scannetv2-labels.combined.tsv", "id\traw_category\tnyu40id\tnyu40class\n" + "".join(rows))
        self.write("scannetv2_train.txt", "scene0001_00\nscene0000_00\n")
        self.write("scannetv2_val.txt", "scene0002_00\n")
        for scene_id in ("scene0000_00", "scene0001_00", "scene0002_00"):
            self.add_scan(scene_id)
        self.scanrefer("train", [("scene0000_00", 0, "the red chair"), ("scene0000_00", 1, "a low table")])
        self.scanrefer("val", [("scene0002_00", 1, "the table")])

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def file(self, scene_id, suffix):
        return self.root / "scans" / scene_id / f"{scene_id}{suffix}"

    def add_scan(self, scene_id, parent="scans"):
        layer, y, x = np.mgrid[:3, :SIDE, :SIDE].reshape(3, -1)
        vertices = np.zeros(len(x), [("xyz", "<f4", 3), ("rgb", "u1", 3)])
        vertices["xyz"], vertices["rgb"] = np.c_[x, y, layer], np.c_[x, y, 100 + layer]
        corner = np.flatnonzero((x < SIDE - 1) & (y < SIDE - 1))[:, None, None]
        faces = np.zeros(2 * len(corner), [("count", "u1"), ("vertices", "<i4", 3)])
        faces["count"] = 3
        faces["vertices"] = (corner + np.array([[0, 1, SIDE], [1, SIDE + 1, SIDE]])).reshape(-1, 3)
        header = [
            f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}",
            *(f"property float {axis}" for axis in "xyz"),
            *(f"property uchar {colour}" for colour in ("red", "green", "blue")),
            f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n",
        ]
        stem = f"{parent}/{scene_id}/{scene_id}"
        self.write(
            f"{stem}_vh_clean_2.ply", "\n".join(header).encode() + vertices.tobytes() + faces.tobytes()
        )
        if parent == "scans":
            self.write(f"{stem}.txt", f"axisAlignment = {TURN_AND_SHIFT}\nsceneType = Office\n")
            self.write(f"{stem}_vh_clean_2.0.010000.segs.json", {"segIndices": (10 + layer).tolist()})
            self.objects(scene_id, [("chair", [10]), ("table", [11])])

    def objects(self, scene_id, objects):
        groups = [
            {"objectId": index, "label": label, "segments": segments}
            for index, (label, segments) in enumerate(objects)
        ]
        return self.write(self.file(scene_id, ".aggregation.json"), {"segGroups": groups})

    def scanrefer(self, split, rows):
        rows = [
            {"scene_id": scene_id, "object_id": str(object_id), "ann_id": str(index), "description": text}
            for index, (scene_id, object_id, text) in enumerate(rows)
        ]
        return self.write(f"ScanRefer/ScanRefer_filtered_{split}.json", rows)

    def nr3d(self, rows):
        lines = [f"{scene_id},{object_id},chair,{text}\n" for scene_id, object_id, text in rows]
        return self.write(
            "ReferIt3D/nr3d.csv", "scan_id,target_id,instance_type,utterance\n" + "".join(lines)
        )

    def detections(self, scene_id, content):
        path = self.write(f"group_free_pred_bboxes/group_free_pred_bboxes_train/{scene_id}.npy", b"")
        np.save(path, content)
        return path


@pytest.fixture
def source(tmp_path):
    return TinySource(tmp_path / "source")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def parsed(monkeypatch):
    """Replaces the slow parser by one that takes the last word as main, and lists the texts it was given."""
    texts = []

    def parse_roles(chunk):
        texts.extend(chunk)
        return [Roles(main=[(text.rfind(" ") + 1, len(text))]) for text in chunk]

    monkeypatch.setattr("mcln_sparse.datasets.prepare.parse_roles", parse_roles)
    return texts


@pytest.fixture(scope="session")
def snapshot():
    """Call with a folder: the content of each of its files."""

    def read(folder):
        paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}

    return read

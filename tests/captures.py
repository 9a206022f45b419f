"""RGB-D frames ray-cast from a room of boxes, with none of the package's geometry."""

import json
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from mcln_sparse import Frame

ROOM = np.array([[-2.5, -2.5, 0], [2.5, 3, 2.6]])
BOXES = {
    1: np.array([[-1.2, 1.5, 0], [-0.6, 2.1, 0.9]]),
    2: np.array([[0.3, 1.4, 0], [1.3, 2.2, 0.7]]),
    3: np.array([[0.6, 1.6, 0.7], [0.8, 1.8, 0.95]]),
}
LABELS = {"1": "cabinet", "2": "table", "3": "box"}
COLOURS = np.array([[200, 200, 190], [200, 30, 30], [30, 160, 40], [40, 60, 220]], np.uint8)
SHAPE = (90, 120)
INTRINSICS = (100.0, 104.0, 61.0, 43.0)


def camera(position=(0, -0.5, 1.4), yaw=0, pitch=20, roll=0):
    """Degrees: yaw to the left of +y, and pitch downwards."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("ZXZ", [yaw, -90 - pitch, roll], degrees=True).as_matrix()
    pose[:3, 3] = position
    return pose


TOUR = [camera(), camera((0.5, -0.2, 1.5), 25, 25, 3), camera((-0.6, 0, 1.3), -30, 15, -4)]


def cast(pose, shape=SHAPE, intrinsics=INTRINSICS):
    """The depth [h, w] in metres and the id [h, w] that each pixel sees."""
    fx, fy, cx, cy = intrinsics
    pixels = np.stack([*np.indices(shape)[::-1], np.ones(shape)], axis=-1)
    rays = pixels @ np.linalg.inv([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]).T @ pose[:3, :3].T + 1e-12

    def span(box):
        ends = (box[:, None, None] - pose[:3, 3]) / rays
        return ends.min(axis=0).max(axis=-1), ends.max(axis=0).min(axis=-1)

    depth, ids = span(ROOM)[1], np.zeros(shape, np.uint16)
    for object_id, box in BOXES.items():
        enter, leave = span(box)
        hit = (enter > 0) & (enter < leave) & (enter < depth)
        depth[hit], ids[hit] = enter[hit], object_id
    return depth, ids


def frame(pose, world=None):
    depth, ids = cast(pose)
    return Frame(COLOURS[ids], depth, INTRINSICS, pose if world is None else world @ pose)


def distance_to(box, xyz):
    """[n]: from the box's surface."""
    beyond = np.maximum(box[0] - xyz, xyz - box[1])
    return np.linalg.norm(np.maximum(beyond, 0), axis=1) - np.minimum(beyond.max(axis=1), 0)


@dataclass
class Layout:
    depth: str
    color: str
    pose: str
    instances: str
    depth_intrinsics: str
    color_intrinsics: str | None = None


_SCANNET = ("depth/{}.png", "color/{}.png", "pose/{}.txt", "instance/{}.png")
LAYOUTS = {
    "7-Scenes": Layout(
        *(f"frame-{{}}.{ending}" for ending in ("depth.png", "color.png", "pose.txt", "instances.png")),
        "camera-intrinsics.txt",
    ),
    "ScanNet": Layout(*_SCANNET, "intrinsic/intrinsic_depth.txt", "intrinsic/intrinsic_color.txt"),
    "ScanNet 25k": Layout(*_SCANNET, "intrinsics_depth.txt", "intrinsics_color.txt"),
}


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path)


def millimetres(depth):
    return np.rint(1000 * depth).astype(np.uint16)


def _save_matrix(path, matrix):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, matrix)


def write_folder(folder, poses=TOUR, layout="7-Scenes"):
    """Frames are numbered 5, 10, 15..., which sort otherwise as text."""
    names = LAYOUTS[layout]
    fx, fy, cx, cy = INTRINSICS
    cameras = {names.depth_intrinsics: INTRINSICS}
    color_camera = (SHAPE, INTRINSICS)
    if names.color_intrinsics:  # a sharper camera, with a wider view
        color_camera = ((3 * SHAPE[0] + 8, 3 * SHAPE[1] + 20), (3 * fx, 3 * fy, 3 * cx + 13, 3 * cy + 4))
        cameras[names.color_intrinsics] = color_camera[1]
    for name, values in cameras.items():
        matrix = np.eye(4 if names.color_intrinsics else 3)
        matrix[[0, 1, 0, 1], [0, 1, 2, 2]] = values
        _save_matrix(folder / name, matrix)
    for index, pose in enumerate(poses, 1):
        depth, ids = cast(pose)
        color_ids = cast(pose, *color_camera)[1] if names.color_intrinsics else ids
        save(folder / names.depth.format(5 * index), millimetres(depth))
        save(folder / names.color.format(5 * index), COLOURS[color_ids])
        save(folder / names.instances.format(5 * index), color_ids if layout == "ScanNet 25k" else ids)
        _save_matrix(folder / names.pose.format(5 * index), pose)
    return folder


def write_frame(stem, pose=TOUR[0], **settings):
    """Returns the path to give."""
    depth, ids = cast(pose)
    save(stem.with_name(f"{stem.name}.color.jpg"), COLOURS[ids].repeat(2, axis=0).repeat(2, axis=1))
    save(stem.with_name(f"{stem.name}.instances.png"), ids)
    content = {"intrinsics": INTRINSICS, "pose": pose.tolist(), "labels": LABELS} | settings
    stem.with_name(f"{stem.name}.json").write_text(json.dumps(content))
    save(path := stem.with_name(f"{stem.name}.depth.png"), millimetres(depth))
    return path

"""A scan with its masks, for MeshLab and CloudCompare."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mcln_sparse.files import replacing
from mcln_sparse.scans.scan import Scan

_MASK_COLOURS = ((255, 140, 0), (0, 200, 255), (255, 40, 160), (60, 220, 60), (255, 230, 0), (150, 80, 255))
_VERTEX = np.dtype([("xyz", "<f8", 3), ("rgb", "u1", 3), ("sentence", "<i4")])
_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])
# Written by hand because trimesh rounds positions to float32, which ruins survey coordinates.
_HEADER = """ply
format binary_little_endian 1.0
element vertex {vertices}
property double x
property double y
property double z
property uchar red
property uchar green
property uchar blue
property int scalar_sentence
{faces}end_header
"""


def write_ply(path: Path | str, scan: Scan, masks: Iterable[np.ndarray]) -> None:
    """The scan's own points, in order. `scalar_sentence` is the first mask [N] to hold each, from 1, or 0."""
    vertices = np.zeros(len(scan.xyz), _VERTEX)
    vertices["xyz"], vertices["rgb"] = scan.xyz, 180 if scan.rgb is None else scan.rgb
    for index, mask in enumerate(masks):
        fresh = np.flatnonzero(mask & (vertices["sentence"] == 0))
        vertices["sentence"][fresh] = index + 1
        vertices["rgb"][fresh] = _MASK_COLOURS[index % len(_MASK_COLOURS)]
    faces, face_header = np.empty(0, _FACE), ""
    if scan.faces is not None:
        faces = np.empty(len(scan.faces), _FACE)
        faces["count"], faces["corners"] = 3, scan.faces
        face_header = f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
    with replacing(Path(path)) as scratch, scratch.open("wb") as file:
        file.write(_HEADER.format(vertices=len(vertices), faces=face_header).encode())
        file.writelines([vertices.data, faces.data])

"""A room written as other programs write it, and in other poses."""

import struct
from typing import NamedTuple

import laspy
import numpy as np
import trimesh
from PIL import Image
from pypcd4 import Encoding, PointCloud
from scipy.spatial.transform import Rotation

SURVEY = np.array([500_000, 4_000_000, 100])


class Mesh(NamedTuple):
    xyz: np.ndarray
    rgb: np.ndarray
    faces: np.ndarray


def ply(text=False, faces=False, colour="uchar", position="float", order="<"):
    def write(path, mesh):
        codes = {"uchar": "u1", "ushort": "u2", "float": "f4", "double": "f8"}
        colours = {"uchar": mesh.rgb, "ushort": mesh.rgb * np.uint16(257), "float": mesh.rgb / 255}[colour]
        encoding = "ascii" if text else "binary_little_endian" if order == "<" else "binary_big_endian"
        header = [
            "ply",
            f"format {encoding} 1.0",
            "comment from a scanner",
            f"element vertex {len(mesh.xyz)}",
        ]
        header += [f"property {position} {name}" for name in "xyz"]
        header += [f"property {colour} {name}" for name in ("red", "green", "blue")]
        if faces:
            header += [f"element face {len(mesh.faces)}", "property list uchar int vertex_indices"]
        triangles = mesh.faces if faces else mesh.faces[:0]
        with path.open("wb") as file:
            file.write("\n".join([*header, "end_header\n"]).encode())
            if text:
                np.savetxt(file, np.hstack([mesh.xyz, colours]), "%.5f %.5f %.5f %g %g %g")
                np.savetxt(file, triangles, "3 %d %d %d")
                return
            rows = np.empty(
                len(mesh.xyz), [("p", order + codes[position], 3), ("c", order + codes[colour], 3)]
            )
            rows["p"], rows["c"] = mesh.xyz, colours
            file.write(rows.tobytes() + b"".join(struct.pack(f"{order}B3i", 3, *face) for face in triangles))

    return write


def pcd(encoding):
    def write(path, mesh):
        packed = (mesh.rgb.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)).view(np.float32)
        if encoding != Encoding.ASCII:
            return PointCloud.from_xyzrgb_points(np.column_stack([mesh.xyz.astype("f4"), packed])).save(
                path, encoding
            )
        header = (
            "VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH {0}\nHEIGHT 1\n"
        )
        header += "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {0}\nDATA ascii"
        table = np.column_stack([mesh.xyz, packed.view(np.uint32)])
        np.savetxt(path, table, "%.5f %.5f %.5f %d", header=header.format(len(table)), comments="")

    return write


def las(path, mesh):
    header = laspy.LasHeader(point_format=2)
    header.offsets, header.scales = mesh.xyz.min(axis=0).round(), np.full(3, 1e-4)
    data = laspy.LasData(header)
    data.x, data.y, data.z = mesh.xyz.T
    data.red, data.green, data.blue = mesh.rgb.T * np.uint16(257)
    data.write(path)


def text(delimiter, header="", **options):
    def write(path, mesh):
        row = delimiter.join(["%.5f"] * 3 + ["%d"] * 3)
        np.savetxt(path, np.hstack([mesh.xyz, mesh.rgb]), row, header=header, comments="", **options)

    return write


def coloured_mesh(path, mesh):
    trimesh.Trimesh(mesh.xyz, mesh.faces, vertex_colors=mesh.rgb, process=False).export(path)


def textured_mesh(path, mesh):
    """Each vertex has a pixel of its own."""
    side = int(np.sqrt(len(mesh.xyz))) + 1
    rows, columns = np.divmod(np.arange(len(mesh.xyz)), side)
    pixels = np.zeros((side, side, 3), np.uint8)
    pixels[rows, columns] = mesh.rgb
    uv = np.column_stack([columns + 0.5, side - rows - 0.5]) / side
    visual = trimesh.visual.TextureVisuals(uv=uv, image=Image.fromarray(pixels))
    trimesh.Trimesh(mesh.xyz, mesh.faces, visual=visual, process=False).export(path)


FORMATS = {
    "mesh.ply": ply(faces=True),
    "text-mesh.ply": ply(text=True, faces=True),
    "cloud.ply": ply(),
    "float-colours.ply": ply(colour="float", position="double"),
    "text-float-colours.ply": ply(text=True, colour="float"),
    "big-endian.PLY": ply(colour="ushort", order=">"),
    "text.pcd": pcd(Encoding.ASCII),
    "binary.pcd": pcd(Encoding.BINARY),
    "compressed.pcd": pcd(Encoding.BINARY_COMPRESSED),
    "coloured.obj": coloured_mesh,
    "textured.obj": textured_mesh,
    "coloured.glb": coloured_mesh,
    "textured.glb": textured_mesh,
    "room.las": las,
    "room.laz": las,
    "room.npy": lambda path, mesh: np.save(path, np.hstack([mesh.xyz, mesh.rgb])),
    "spaces.xyz": text(" "),
    "cloudcompare.txt": text(" ", "//X Y Z R G B"),
    "commas.xyz": text(", "),
    "spreadsheet.csv": text(",", "x,y,z,red,green,blue", newline="\r\n", encoding="utf-8-sig"),
}


class Pose(NamedTuple):
    degrees: tuple[float, float, float] = (0, 0, 0)
    """About z, then y, then x."""
    scale: float = 1
    shift: np.ndarray | float = 0

    def __call__(self, xyz):
        turned = (
            np.asarray(xyz, np.float64) @ Rotation.from_euler("zyx", self.degrees, degrees=True).as_matrix().T
        )
        return turned * self.scale + self.shift


POSES = {
    "survey": Pose(shift=SURVEY),
    "turned": Pose((33, 0, 0)),
    "turned-far": Pose((205, 0, 0)),
    "y-up": Pose((0, 0, -90)),
    "upside-down": Pose((10, 0, 180)),
    "tilted": Pose((20, 8, -5), shift=1.5),
    "millimetres": Pose(scale=1000),
    "centimetres": Pose(scale=100),
    "all-at-once": Pose((-28, 0, -90), 1000, SURVEY * 1000),
}

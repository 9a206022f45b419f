"""PLY, OBJ and GLB. Call them through `read_scan`, which words their failures."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.scan import (
    Scan,
    Texture,
    check_point_count,
    colour_bytes,
    pixels_at,
    scan_from_array,
    scan_from_columns,
)

if TYPE_CHECKING:
    import trimesh

MAX_TEXT_FACES = 4_000_000
"""Faces in text are slow to parse. Past this, coloured vertices are dense enough to be read without them."""

_PLY_TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}
"""Those that NumPy names differently."""


def read_ply(path: Path) -> Scan:
    """NumPy reads the vertices: trimesh rounds text to 7 digits, and fails on the header that PCL writes."""
    with path.open("rb") as file:
        start = re.match(rb"ply\s.*?\nend_header *\r?\n", file.read(1 << 16), re.DOTALL)
    if start is None:
        raise ValueError("no PLY header")
    header = start[0].decode("latin-1")
    counts = {name: int(count) for name, count in re.findall(r"\nelement +(\w+) +(\d+)", header)}
    if next(iter(counts), None) != "vertex":
        raise ValueError("it does not begin with vertices")
    count, face_count = counts["vertex"], counts.get("face", 0)
    check_point_count(count)
    is_text, pictures = "format ascii" in header, header.lower().count("texturefile")

    properties = re.findall(r"\nproperty +(\w+) +(.*\S)", header.split("\nelement")[1])
    if is_text:
        doubles = [(name, "f8") for _, name in properties]
        rows = np.loadtxt(
            path, doubles, skiprows=header.count("\n"), max_rows=count, ndmin=1, encoding="latin-1"
        )
    else:
        layout = np.dtype([(name, _PLY_TYPES.get(kind, kind)) for kind, name in properties])
        layout = layout.newbyteorder(">" if "format binary_big" in header else "<")
        rows = np.fromfile(path, layout, count, offset=start.end())
    if len(rows) != count:
        raise ValueError(f"{len(rows):,} of {count:,} points")
    scan = scan_from_columns({name: rows[name] for _, name in properties})
    if not face_count or (is_text and not _needs_text_faces(face_count, is_textured=pictures > 0)):
        return scan
    if pictures > 1 and scan.rgb is None:  # trimesh would colour every face from the last one
        raise UserError(
            f"The mesh has {pictures} texture pictures, and a PLY may have only one. "
            "Export it as OBJ or GLB, or with vertex colours."
        )
    return _with_ply_faces(scan, path, face_count, is_textured=pictures > 0)


def _with_ply_faces(scan: Scan, path: Path, face_count: int, is_textured: bool) -> Scan:
    from trimesh.exchange.ply import load_ply
    from trimesh.geometry import triangulate_quads

    try:
        with path.open("rb") as file:
            loaded = load_ply(file, fix_texture=False, skip_materials=True)
    except ValueError as error:
        raise UserError(
            "Its faces are damaged, cut short, or a mix of triangles and larger polygons. "
            "Export it again, with triangles only."
        ) from error
    if len(loaded.get("faces", ())) < face_count:
        raise ValueError("faces are missing")
    if scan.rgb is None and (is_textured or loaded["face_colors"] is not None):
        return _with_parts(scan, path)
    return replace(scan, faces=triangulate_quads(loaded["faces"]).astype(np.int32))


def read_obj(path: Path) -> Scan:
    vertex_count = face_count = uv_count = 0
    ends_line = True
    with path.open("rb") as file:
        while block := file.read(1 << 24):
            block = b"\n" + block + file.readline()
            vertex_count += block.count(b"\nv ")
            face_count += block.count(b"\nf ")
            uv_count += block.count(b"\nvt ")
            check_point_count(vertex_count)
            ends_line = block.endswith(b"\n")
    needs_faces = _needs_text_faces(face_count, is_textured=uv_count > 0)
    # trimesh splits and reorders vertices by material, so the file's own list is read apart.
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        table = np.loadtxt((line[2:] for line in text if line.startswith("v ")), ndmin=2)
    if not len(table):
        raise ValueError("no vertices")
    scan = scan_from_array(table[:, :6])
    if needs_faces:
        scan = _with_parts(scan, path)
    # OBJ states no counts, so this is the only trace that a cut leaves.
    if not ends_line and scan.faces is not None:
        used = np.unique(scan.xyz[np.unique(scan.faces)], axis=0)
        if len(used) < 0.99 * len(np.unique(scan.xyz, axis=0)):
            raise ValueError("it stops in the middle of its faces")
    return scan


def read_glb(path: Path) -> Scan:
    with path.open("rb") as file:
        header = file.read(20)
        if header[:4] != b"glTF":
            raise ValueError("no glTF header")
        layout = json.loads(file.read(int.from_bytes(header[12:16], "little")))
    if any("compression" in name for name in layout.get("extensionsRequired", ())):
        raise UserError("The mesh is compressed (Draco or meshopt). Export it without compression.")
    meshes = [layout["meshes"][node["mesh"]] for node in layout.get("nodes", ()) if "mesh" in node]
    positions = [primitive["attributes"]["POSITION"] for mesh in meshes for primitive in mesh["primitives"]]
    check_point_count(sum(layout["accessors"][position]["count"] for position in positions))
    return _join(_load_parts(path))


def _needs_text_faces(count: int, is_textured: bool) -> bool:
    if count > MAX_TEXT_FACES and is_textured:
        raise UserError(
            f"The textured mesh has {count:,} faces; in a text format the limit is {MAX_TEXT_FACES:,}. "
            "Export it as GLB, or simplify it."
        )
    return 0 < count <= MAX_TEXT_FACES


def _load_parts(path: Path) -> list["trimesh.Trimesh | trimesh.PointCloud"]:
    import trimesh

    parts = trimesh.load_scene(path, file_type=path.suffix[1:].lower(), process=False).dump()
    return [part for part in parts if isinstance(part, trimesh.Trimesh | trimesh.PointCloud)]


def _with_parts(scan: Scan, path: Path) -> Scan:
    """Give the file's own vertices the faces and colours of the mesh as trimesh has rearranged it."""
    from scipy.spatial import KDTree

    mesh = _join(_load_parts(path))
    if mesh.faces is None:
        return scan
    own_index = KDTree(np.nan_to_num(scan.xyz), balanced_tree=False).query(np.nan_to_num(mesh.xyz))[1]
    scan = replace(scan, faces=own_index.astype(np.int32)[mesh.faces])
    if scan.rgb is not None or mesh.rgb is None:
        return scan
    mesh_index = KDTree(np.nan_to_num(mesh.xyz), balanced_tree=False).query(np.nan_to_num(scan.xyz))[1]
    return replace(scan, rgb=mesh.rgb[mesh_index], texture=mesh.texture)


def _join(parts: list[Any]) -> Scan:
    """One scan from the parts of a trimesh scene. Each vertex takes its material's colour at that spot."""
    if not parts:
        return Scan(np.empty((0, 3)))
    colours, faces, images, uvs = [], [], [], []
    decoded: dict[int, np.ndarray] = {}
    offset = 0
    for part in parts:
        part_faces = np.asarray(getattr(part, "faces", np.empty((0, 3))), np.int32)
        image, uv, rgb = _appearance(part, decoded)
        colours.append(rgb)
        faces.append(part_faces + offset)
        if image is not None:
            images.append(image)
            uvs.append(uv[part_faces])
        offset += len(part.vertices)
    xyz = np.concatenate([np.asarray(part.vertices, np.float64) for part in parts])
    all_faces = np.concatenate(faces)
    texture = None
    if len(images) == len(parts):
        image_of_face = np.repeat(np.arange(len(parts)), [len(part_faces) for part_faces in faces])
        texture = Texture(tuple(images), image_of_face, np.concatenate(uvs))
    rgb = np.concatenate(colours)
    # The few corners of a coarse mesh may be alike although its picture is not plain.
    is_plain = colour_bytes(rgb) is None and all((image == image[0, 0]).all() for image in images)
    scan = Scan(xyz, faces=all_faces if len(all_faces) else None)
    return scan if is_plain else replace(scan, rgb=rgb, texture=texture)


def _appearance(
    part: Any, decoded: dict[int, np.ndarray]
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """A part's picture, if a material colours it, and its vertices' uv [n, 2] and colours [n, 3]."""
    count, visual = len(part.vertices), part.visual
    uv = getattr(visual, "uv", None)
    uv = np.zeros((count, 2), np.float32) if uv is None else np.nan_to_num(np.asarray(uv, np.float32))
    material = getattr(visual, "material", None)
    if material is None:
        has_colours = len(visual.vertex_colors) == count
        return None, uv, visual.vertex_colors[:, :3] if has_colours else np.zeros((count, 3), np.uint8)
    picture = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if picture is None and "color" in visual.vertex_attributes:
        rgb = colour_bytes(np.asarray(visual.vertex_attributes["color"])[:, :3])
        if rgb is not None:
            return None, uv, rgb
    if picture is None:
        image = np.asarray(material.main_color, np.uint8)[None, None, :3]
    else:
        if id(picture) not in decoded:
            decoded[id(picture)] = np.asarray(picture.convert("RGB"))
        image = decoded[id(picture)]
    return image, uv, pixels_at(image, uv)

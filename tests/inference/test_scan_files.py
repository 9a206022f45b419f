import numpy as np
import pytest
import trimesh
from PIL import Image

from mcln_sparse.errors import UserError
from mcln_sparse.scans import mesh_files, scan
from mcln_sparse.scans.scan import Scan, scan_from_array
from mcln_sparse.scans.scan_files import READERS, read_scan
from mcln_sparse.viewer import write_ply
from tests.inference.scans import FORMATS, SURVEY

ONE_OF_EACH = ["mesh.ply", "text-mesh.ply", "text.pcd", "binary.pcd", "compressed.pcd", "coloured.obj"]
ONE_OF_EACH += ["coloured.glb", "room.las", "room.laz", "room.npy", "spaces.xyz"]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_points(name, saved, mesh):
    read = read_scan(saved(name))
    np.testing.assert_allclose(read.xyz, mesh.xyz, atol=1e-4)
    np.testing.assert_array_equal(read.rgb, mesh.rgb)
    if "mesh" in name or name.endswith(("obj", "glb")):
        np.testing.assert_array_equal(read.faces, mesh.faces)
    else:
        assert read.faces is None


@pytest.mark.parametrize("name", ["text-float-colours.ply", "float-colours.ply", "room.laz", "commas.xyz"])
def test_survey_coordinates_keep_their_precision(name, mesh, tmp_path):
    moved = mesh._replace(xyz=mesh.xyz[:50] + SURVEY, rgb=mesh.rgb[:50])
    FORMATS[name](tmp_path / name, moved)
    np.testing.assert_allclose(read_scan(tmp_path / name).xyz, moved.xyz, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in ONE_OF_EACH if name != "spaces.xyz"])
def test_a_truncated_file_is_refused_by_name(name, saved, tmp_path):
    content = saved(name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(UserError, match=f"{name}.* damaged, cut short"):
        read_scan(tmp_path / name)


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(
    "content", [b"", b"<html>Not found</html>\n", np.random.default_rng(0).bytes(5000)], ids=len
)
def test_an_empty_or_foreign_file_gets_one_line(suffix, content, tmp_path):
    path = tmp_path / f"scan{suffix}"
    path.write_bytes(content)
    with pytest.raises(UserError, match=f"scan{suffix} (holds no points|is damaged)") as error:
        read_scan(path)
    assert "\n" not in str(error.value)


def test_an_unknown_suffix_lists_the_formats(tmp_path):
    (tmp_path / "room.e57").write_bytes(b"ASTM-E57")
    with pytest.raises(UserError, match=r"\.ply, \.pcd"):
        read_scan(tmp_path / "room.e57")


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_too_many_points_are_refused(name, saved, monkeypatch):
    monkeypatch.setattr(scan, "MAX_POINTS", 1000)
    with pytest.raises(UserError, match="more than 1,000 points"):
        read_scan(saved(name))


def test_the_limit_is_checked_from_the_header_alone(tmp_path):
    (tmp_path / "huge.ply").write_text("ply\nformat ascii 1.0\nelement vertex 900000000\nend_header\n")
    with pytest.raises(UserError, match="30,000,000 points"):
        read_scan(tmp_path / "huge.ply")


def test_a_huge_text_mesh_is_read_as_a_cloud_unless_it_needs_its_texture(saved, mesh, monkeypatch):
    monkeypatch.setattr(mesh_files, "MAX_TEXT_FACES", 1000)
    read = read_scan(saved("coloured.obj"))
    assert read.faces is None and len(read.rgb) == len(mesh.rgb)
    with pytest.raises(UserError, match="Export it as GLB"):
        read_scan(saved("textured.obj"))


@pytest.mark.parametrize(
    "layout",
    [
        "rgb",
        "fractions",
        "rgb normals",
        "normals rgb",
        "intensity rgb",
        "rgb alpha",
        "rgb label",
        "normals",
        "intensity",
    ],
)
def test_colours_are_told_from_other_columns(layout):
    rng = np.random.default_rng(0)
    rgb, normals = rng.integers(256, size=(500, 3)), rng.normal(size=(500, 3))
    columns = {
        "rgb": rgb,
        "fractions": rgb / 255,
        "normals": normals / np.linalg.norm(normals, axis=1, keepdims=True),
        "intensity": rng.integers(-2048, 2048, 500),
        "alpha": np.full(500, 255),
        "label": rng.integers(20, size=500),
    }
    read = scan_from_array(
        np.column_stack([rng.normal(size=(500, 3)), *(columns[name] for name in layout.split())])
    )
    np.testing.assert_array_equal(read.rgb, None if layout in ("normals", "intensity") else rgb)


def test_unclear_columns_need_a_header(tmp_path):
    table = np.random.default_rng(0).integers(256, size=(500, 7))
    np.savetxt(tmp_path / "bare.xyz", table, "%d")
    np.savetxt(tmp_path / "named.xyz", table, "%d", header="X Y Z Intensity R G B")
    with pytest.raises(UserError, match="header line"):
        read_scan(tmp_path / "bare.xyz")
    np.testing.assert_array_equal(read_scan(tmp_path / "named.xyz").rgb, table[:, 4:])


@pytest.mark.parametrize("content", ["1,5;2,5;3,5\n", "1,5 2,5 3,5\n", "1 2 3\n4 5\n", "3\n1 2 3\n4 5 6\n"])
def test_decimal_commas_and_missing_numbers_are_not_misread(content, tmp_path):
    (tmp_path / "scan.pts").write_text(content)
    with pytest.raises(UserError, match="damaged"):
        read_scan(tmp_path / "scan.pts")


@pytest.mark.parametrize(
    "content",
    [
        "x,y,z\n,,\n1,2,3\n4,5,6\n",
        "x;y;z\n;;\n1;2;3\n4;5;6\n",
        ",x,y,z\n0,,,\n1,1,2,3\n2,4,5,6\n",
        "Z (m),X (m),Y (m)\nnan,nan,nan\n3,1,2\n6,4,5",
        "id;east;north;height;\n1;NaN;NaN;NaN;\n2;1;2;3;\n3;4;5;6;\n",
    ],
)
def test_tables_from_spreadsheets_keep_their_rows(content, tmp_path):
    (tmp_path / "scan.csv").write_text(content)
    np.testing.assert_array_equal(read_scan(tmp_path / "scan.csv").xyz, [[np.nan] * 3, [1, 2, 3], [4, 5, 6]])


def test_a_binary_ply_with_pcls_empty_faces_and_camera(tmp_path):
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 2\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 0\nelement camera 1\nproperty float view_px\nend_header\n"
    (tmp_path / "pcl.ply").write_bytes(header.encode() + np.arange(7, dtype="<f4").tobytes())
    assert read_scan(tmp_path / "pcl.ply").xyz.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_text_ply_from_windows_with_quads_and_no_colours(tmp_path):
    lines = ["ply", "format ascii 1.0", "element vertex 4", *(f"property float {axis}" for axis in "xyz")]
    lines += ["element face 1", "property list uchar int vertex_index", "end_header"]
    (tmp_path / "quad.ply").write_text(
        "\r\n".join([*lines, "0 0 0", "1 0 0", "1 1 0", "0 1 0", "4 0 1 2 3", ""])
    )
    read = read_scan(tmp_path / "quad.ply")
    assert read.rgb is None and read.xyz.shape == (4, 3)
    assert sorted(map(sorted, read.faces.tolist())) == [[0, 1, 2], [0, 2, 3]]


def test_a_ply_takes_its_colours_from_one_picture_and_refuses_several(tmp_path):
    Image.fromarray(np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8)).save(tmp_path / "halves.png")
    lines = ["element vertex 6", *(f"property float {axis}" for axis in "xyz"), "element face 2"]
    lines += ["property list uchar int vertex_indices", "property list uchar float texcoord", "end_header"]
    lines += [f"{x} {y} 0" for x, y in [(0, 0), (1, 0), (0, 1), (5, 0), (6, 0), (5, 1)]]
    lines += ["3 0 1 2 6 .1 .1 .2 .1 .1 .2", "3 3 4 5 6 .8 .1 .9 .1 .8 .2", ""]
    for count in (1, 2):
        start = ["ply", "format ascii 1.0", *["comment TextureFile halves.png"] * count]
        (tmp_path / f"{count}.ply").write_text("\n".join(start + lines))
    assert read_scan(tmp_path / "1.ply").rgb.tolist() == [[255, 0, 0]] * 3 + [[0, 0, 255]] * 3
    with pytest.raises(UserError, match=r"2 texture pictures.*OBJ or GLB"):
        read_scan(tmp_path / "2.ply")


def test_an_obj_with_several_materials_keeps_its_vertex_order(tmp_path):
    Image.new("RGB", (4, 4), (0, 0, 255)).save(tmp_path / "blue.png")
    (tmp_path / "two.mtl").write_text("newmtl red\nKd 1 0 0\nnewmtl picture\nmap_Kd blue.png\n")
    vertices = "v 0 0 0\nv 5 0 0\nv 1 0 0\nv 6 0 0\nv 0 1 0\nv 5 1 0\nvt 0 0\nvt 1 0\nvt 0 1\n"
    faces = "usemtl red\nf 2 4 6\nusemtl picture\nf 1/1 3/2 5/3\n"
    (tmp_path / "two.obj").write_text(f"mtllib two.mtl\n{vertices}{faces}")
    read = read_scan(tmp_path / "two.obj")
    assert read.xyz[:, 0].tolist() == [0, 5, 1, 6, 0, 5]
    assert read.rgb.tolist() == [[0, 0, 255], [255, 0, 0]] * 3
    assert sorted(read.faces.tolist()) == [[0, 2, 4], [1, 3, 5]]


def test_a_glb_applies_its_node_transforms(tmp_path):
    parts = trimesh.Scene()
    parts.add_geometry(trimesh.creation.box(), transform=trimesh.transformations.translation_matrix(SURVEY))
    parts.export(tmp_path / "box.glb")
    np.testing.assert_array_equal(np.abs(read_scan(tmp_path / "box.glb").xyz - SURVEY), 0.5)


@pytest.mark.parametrize("has_faces", [True, False])
def test_the_mask_file_holds_the_scans_own_points(has_faces, mesh, tmp_path):
    index = np.arange(len(mesh.xyz))
    original = Scan(mesh.xyz + SURVEY, mesh.rgb, mesh.faces if has_faces else None)
    write_ply(tmp_path / "masks.ply", original, [index < 10, index < 30])
    written = trimesh.load(tmp_path / "masks.ply", process=False)
    np.testing.assert_array_equal(written.vertices, original.xyz)
    np.testing.assert_array_equal(getattr(written, "faces", None), original.faces)
    rows = written.metadata["_ply_raw"]["vertex"]["data"]
    assert rows["scalar_sentence"].tolist() == [1] * 10 + [2] * 20 + [0] * (len(index) - 30)
    np.testing.assert_array_equal(rows["red"][30:], mesh.rgb[30:, 0])

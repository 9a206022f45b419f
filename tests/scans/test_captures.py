import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mcln_sparse import Frame, read_scan
from mcln_sparse.errors import UserError
from mcln_sparse.scans.aligned_scan import align_scan
from mcln_sparse.scans.alignment import SCANNET_STATISTICS
from mcln_sparse.scans.cameras import seen_points
from mcln_sparse.scans.capture_files import open_capture
from mcln_sparse.scans.fusion import fuse
from mcln_sparse.scans.voxel_sums import VoxelSums
from tests.captures import (
    BOXES,
    COLOURS,
    INTRINSICS,
    ROOM,
    TOUR,
    camera,
    cast,
    distance_to,
    frame,
    millimetres,
    save,
    write_folder,
    write_frame,
)

VIEW = frame(TOUR[0])
DEPTH = millimetres(VIEW.depth)


def aligned(capture, **options):
    return align_scan(read_scan(capture), SCANNET_STATISTICS, **options)


def labelled(path):
    scan = fuse(open_capture(path, labelled=True))
    return align_scan(scan, SCANNET_STATISTICS, instances=scan.captured.instances).scene


def degrees(a, b):
    return np.degrees(np.arccos(min(a @ b / np.linalg.norm(a) / np.linalg.norm(b), 1)))


def test_fused_points_lie_on_the_surfaces_with_their_colours_and_ids(tmp_path):
    scan = fuse(open_capture(write_folder(tmp_path), labelled=True))
    for object_id, box in {-1: ROOM, **BOXES}.items():
        own = scan.captured.instances == object_id
        assert own.sum() > 50
        assert distance_to(box, scan.xyz[own]).max() < 0.015
        assert (scan.rgb[own] == COLOURS[max(object_id, 0)]).all(axis=1).mean() > 0.9


@pytest.mark.parametrize("layout", ["ScanNet", "ScanNet 25k"])
def test_scannets_layouts_give_the_same_scene(tmp_path, layout):
    plain, exported = (
        labelled(write_folder(tmp_path / "a")),
        labelled(write_folder(tmp_path / "b", TOUR, layout)),
    )
    for name in ("xyz", "rgb", "superpoints", "instances"):
        assert np.array_equal(getattr(plain, name), getattr(exported, name))


def test_files_and_frames_give_the_same_scene_with_or_without_labels(tmp_path):
    frames = [replace(each, depth=millimetres(each.depth)) for each in map(frame, TOUR)]
    stored, given_as_frames = labelled(write_folder(tmp_path)), aligned(frames).scene
    for name in ("xyz", "rgb", "superpoints"):
        assert np.array_equal(getattr(stored, name), getattr(given_as_frames, name))


@given(st.integers(0, 10**6))
def test_any_world_is_stood_upright_and_faces_as_the_first_camera(seed):
    world = np.eye(4)
    world[:3, :3], world[:3, 3] = Rotation.random(rng=seed).as_matrix(), (5e5, -4e6, 100)
    alignment = aligned([frame(pose, world) for pose in TOUR]).alignment
    for found, true in zip(alignment.rotation, world[:3, :3].T, strict=True):
        assert degrees(found, true) < 3
    assert alignment.to_aligned(world[:3, 3])[2] == pytest.approx(0, abs=0.05)


@given(st.integers(-20, 20), st.integers(10, 35), st.integers(-10, 10))
def test_a_frame_without_a_pose_is_stood_on_its_floor(yaw, pitch, roll):
    pose = camera((0, -1.5, 1.6), yaw, pitch, roll)
    alignment = aligned(replace(frame(pose), pose=None)).alignment
    assert degrees(alignment.rotation[2], pose[2, :3]) < 2
    assert alignment.to_aligned(np.zeros(3))[2] == pytest.approx(1.6, abs=0.08)


def test_an_upright_world_keeps_its_heights_and_is_not_turned_to_the_walls():
    pose = camera(yaw=25)
    result = aligned(frame(pose))
    np.testing.assert_allclose(result.scene.xyz[:, 2], result.scan.xyz[:, 2], atol=1e-6)
    assert degrees(result.alignment.rotation[0], pose[:3, 0]) < 1e-4
    np.testing.assert_allclose(
        np.quantile(result.scene.xyz[:, :2], [0.005, 0.995], axis=0).sum(0), 0, atol=0.05
    )


@pytest.mark.parametrize("axes", [[0, 1, 2, 3], [1, 2, 0, 3]], ids=["z up", "y up"])
def test_one_view_does_not_overrule_an_upright_world(axes):
    world = np.eye(4)[axes]
    leaning = replace(VIEW, pose=world @ camera(pitch=27))
    assert np.array_equal(aligned(leaning).alignment.rotation[2], world[:3, 2])


def test_a_world_that_starts_at_the_camera_gets_its_floor():
    world = np.eye(4)
    world[2, 3] = -1.4
    assert aligned(frame(TOUR[0], world)).alignment.origin[2] == pytest.approx(-1.4, abs=0.01)


@pytest.mark.parametrize("axes", [[0, 1, 2, 3], [1, 2, 0, 3]], ids=["z up", "y up"])
@pytest.mark.parametrize("yaw", [0, 25, 90, 180, 270])
@pytest.mark.parametrize(("pitch", "roll"), [(20, 90), (20, -90), (90, 0)])
def test_an_upright_world_holds_in_portrait_and_looking_down(axes, yaw, pitch, roll, caplog):
    world = np.eye(4)[axes]
    alignment = aligned(frame(camera((0, 0.5, 1.4), yaw, pitch, roll), world)).alignment
    assert np.array_equal(alignment.rotation[2], world[:3, 2])
    assert alignment.origin @ world[:3, 2] == pytest.approx(0, abs=1e-9)
    assert "--up" not in caplog.text


@pytest.mark.parametrize("axes", [[0, 1, 2, 3], [1, 2, 0, 3]], ids=["z up", "y up"])
@pytest.mark.parametrize("yaw", [0, 90, 180, 270])
@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (20, 0), (20, 90), (20, -90)])
def test_a_wall_is_not_taken_for_the_floor_of_a_world_that_starts_at_the_camera(axes, yaw, pitch, roll):
    pose, world = camera(yaw=yaw, pitch=pitch, roll=roll), np.eye(4)[axes]
    world[:3, 3] = -world[:3, :3] @ pose[:3, 3]
    assert np.array_equal(aligned(frame(pose, world)).alignment.rotation[2], world[:3, 2])


def test_the_first_cameras_frame_is_levelled_and_that_is_logged(caplog):
    poses = [camera(yaw=yaw, pitch=0) for yaw in (0, 90, 180, 270)]
    alignment = aligned([frame(pose, np.linalg.inv(poses[0])) for pose in poses]).alignment
    assert alignment.rotation[2].tolist() == [0, -1, 0]
    assert "Taking 0,-1,0 as up" in caplog.text and "--up" in caplog.text
    caplog.clear()
    aligned(replace(VIEW, pose=None))
    assert not caplog.text


def test_a_scene_that_reaches_well_below_zero_does_not_have_its_floor_there():
    world = np.eye(4)
    world[2, 3] = -1.1
    wall = aligned(frame(camera((0, 1, 1.4), yaw=90, pitch=0), world)).alignment
    assert wall.origin[2] == pytest.approx(-1, abs=0.05)


def test_points_below_a_floor_at_zero_do_not_move_it():
    depth = VIEW.depth.copy()
    depth[-12:, 40:70] *= np.random.default_rng(0).uniform(1.3, 1.7, (12, 30))  # a shiny floor
    assert aligned(replace(VIEW, depth=depth)).alignment.origin[2] == 0


def test_a_folders_json_gives_its_up_and_unit(tmp_path, monkeypatch):
    folder = write_folder(tmp_path / "den.1", TOUR[:1])
    save(folder / "frame-5.depth.png", DEPTH // 10)
    (tmp_path / "den.1.json").write_text('{"up": "x", "unit": "cm"}')
    monkeypatch.chdir(folder)
    result = aligned(".")
    assert (result.alignment.rotation[2].tolist(), result.scan.captured.depth_unit) == ([1, 0, 0], "cm")
    assert aligned(folder, up="z").alignment.rotation[2].tolist() == [0, 0, 1]


@pytest.mark.parametrize("printed", ["", '[{"text": "the chair"}]'])
def test_answers_saved_beside_a_folder_are_not_its_settings(tmp_path, printed):
    folder = write_folder(tmp_path / "den", TOUR[:1])
    expected = read_scan(folder).xyz
    (tmp_path / "den.json").write_text(printed)
    assert np.array_equal(read_scan(folder).xyz, expected)


def test_a_bare_wall_nearby_is_taken_from_a_usual_height():
    alignment = aligned(replace(frame(camera((0, 2.4, 2), pitch=0)), pose=None)).alignment
    assert alignment.to_aligned(np.zeros(3))[2] == pytest.approx(1.3)
    assert alignment.rotation[2].tolist() == [0, -1, 0]


@pytest.mark.parametrize(
    ("up", "vector"), [("-y", [0, -1, 0]), ("0,3,4", [0, 0.6, 0.8]), ([2, 0, 0], [1, 0, 0])]
)
def test_a_given_up_is_used_as_it_is(tmp_path, up, vector):
    for result in (aligned(VIEW, up=up), aligned(write_frame(tmp_path / "a", up=up))):
        np.testing.assert_allclose(result.alignment.rotation[2], vector)


def test_a_camera_that_looks_straight_down_has_a_heading():
    np.testing.assert_allclose(
        aligned(frame(camera(pitch=90)), up="z").alignment.rotation, np.eye(3), atol=1e-9
    )


def test_the_kitchen_stands_upright(reference_data):
    level = np.array(json.loads((reference_data / "real/kitchen_boxes.json").read_text())["world_to_level"])
    alignment = aligned(reference_data / "real/kitchen").alignment
    assert degrees(alignment.rotation[2], level[2, :3]) < 3
    assert abs(level[2] @ [*alignment.origin, 1]) < 0.1


def test_photos_show_the_points_that_nothing_hides(tmp_path):
    result = aligned(write_folder(tmp_path, TOUR, "ScanNet"))
    photo = result.photos[0]
    seen, pixels = seen_points(photo, result.scene.xyz)
    columns, rows = np.rint(pixels).astype(int).T
    assert 0.3 < len(seen) / len(result.scene.xyz) < 0.95
    assert (photo.color()[rows, columns] == result.scene.rgb[seen]).all(axis=1).mean() > 0.95
    on_table, behind_it, behind_the_camera = [1.1, 1.4, 0.4], [1.1, 2.6, 0], [0, -2.5, 1.4]
    points = result.alignment.to_aligned(np.array([behind_it, on_table, behind_the_camera]))
    assert seen_points(photo, points)[0].tolist() == [1]


def test_a_long_capture_is_thinned_but_loses_no_space_or_object(tmp_path):
    poses = [camera(yaw=yaw) for yaw in np.linspace(-40, 40, 40)]
    folder = write_folder(tmp_path, poses)
    (folder / "frame-10.color.png").write_text("never read")
    assert len(read_scan(folder).captured.photos) < 12
    ids = cast(poses[2])[1]
    ids[5, 5] = 9
    save(folder / "frame-15.instances.png", ids)
    scene = labelled(folder)
    assert set(scene.instances) == {-1, 1, 2, 3, 9}
    assert np.ptp(scene.xyz[:, :2], axis=0).min() > 4


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_voxels_depend_on_neither_order_nor_labels_and_keep_every_object(seed, parts):
    rng = np.random.default_rng(seed)
    xyz, rgb = rng.uniform(-0.03, 0.03, (500, 3)), rng.integers(256, size=(500, 3))
    ids = np.r_[np.arange(2, 12), np.ones(490, int)]
    whole, streamed = VoxelSums(0.02), VoxelSums(0.02)
    whole.add(xyz, rgb, None)
    for part in np.array_split(rng.permutation(500), parts):
        streamed.add(xyz[part], rgb[part], ids[part])
    *expected, _ = whole.means()
    *found, owners = streamed.means()
    assert all(map(np.array_equal, expected, found))
    assert set(owners) == set(ids)


def test_lost_poses_are_skipped_and_counted(tmp_path, caplog):
    folder = write_folder(tmp_path)
    (folder / "frame-5.pose.txt").write_text("-inf -inf -inf -1.#INF\n" * 4)
    (folder / "frame-5.color.png").unlink()
    np.testing.assert_allclose(
        [photo.pose for photo in read_scan(folder).captured.photos], TOUR[1:], atol=1e-9
    )
    assert "skipped 1 of 3 frames" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        {"depth": DEPTH},
        {"depth": DEPTH[..., None].astype(np.int32)},
        {"color": VIEW.color / 255},
        {"color": np.dstack([VIEW.color, VIEW.color[..., 0]])},
        {"color": VIEW.color.repeat(2, axis=0).repeat(3, axis=1)},
        {"intrinsics": [[100, 0, 61], [0, 104, 43], [0, 0, 1]]},
        {"pose": TOUR[0][:3].tolist()},
    ],
)
def test_other_forms_of_a_frame_give_the_same_points(change):
    usual = replace(VIEW, depth=DEPTH / 1000)
    expected, found = read_scan(usual), read_scan([replace(usual, **change)])
    np.testing.assert_allclose(found.xyz, expected.xyz, atol=2e-4)
    assert np.array_equal(found.rgb, expected.rgb)


def test_no_reading_gives_no_point_and_grey_is_a_colour():
    depth = 2 * VIEW.depth  # so far away that each pixel has its own voxel
    depth[:30], depth[30:40], depth[40:50] = np.nan, np.inf, 0
    scan = read_scan(Frame(VIEW.color[..., 0], depth, INTRINSICS))
    assert len(scan.xyz) == depth[50:].size
    assert (scan.rgb == scan.rgb[:, :1]).all()


def test_a_named_unit_is_believed():
    in_centimetres = read_scan(replace(VIEW, depth=VIEW.depth * 100), "cm")
    np.testing.assert_allclose(in_centimetres.xyz, read_scan(VIEW).xyz, atol=1e-3)
    close_up = read_scan(replace(VIEW, depth=VIEW.depth / 10), "m")
    np.testing.assert_allclose(
        np.ptp(close_up.xyz, axis=0), np.ptp(in_centimetres.xyz, axis=0) / 10, atol=0.02
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"depth": VIEW.depth * 1000}, "another unit"),
        ({"depth": VIEW.depth.astype(np.uint8)}, "8 bits"),
        ({"depth": VIEW.depth * 0}, "0 points"),
        ({"depth": VIEW.color * 1.0}, r"depth is \[h, w\]"),
        ({"color": VIEW.color.transpose(2, 0, 1)}, r"color is \[H, W, 3\]"),
        ({"color": VIEW.color - 128.0}, "negative"),
        ({"intrinsics": None}, "intrinsics cannot be used"),
        ({"intrinsics": 2 * np.array(INTRINSICS)}, "120 x 90"),
        ({"intrinsics": np.array(INTRINSICS) / 2}, "120 x 90"),
        ({"intrinsics": [[100, 0, 0], [0, 104, 0], [61, 43, 1]]}, "Transpose"),
        ({"pose": TOUR[0].T}, "transposed"),
        ({"pose": TOUR[0] @ np.diag([1, -1, 1, 1])}, "mirrors"),
        ({"pose": TOUR[0] @ np.diag([2, 2, 2, 1])}, "scales"),
        ({"pose": np.eye(3)}, "4 x 4"),
    ],
)
def test_a_bad_frame_is_named(change, cause):
    with pytest.raises(UserError, match=f"Frame 0.*{cause}"):
        read_scan(replace(VIEW, **change))


def test_frames_that_cannot_be_fused_are_refused():
    for frames, cause in [
        ([], "one or more"),
        ([VIEW, replace(VIEW, pose=None)], "Frame 1 has no pose"),
        ([VIEW, replace(VIEW, pose=camera((900, 0, 0)))], "Frame 1.*poses in metres"),
        ([replace(VIEW, pose=np.full((4, 4), np.nan))], "No pose.*finite"),
    ]:
        with pytest.raises(UserError, match=cause):
            read_scan(frames)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("frame-5.color.png", None, r"frame-5.color.jpg is missing"),
        ("frame-5.color.png", "text", r"frame-5.color.png is damaged"),
        ("frame-5.pose.txt", None, r"pose .*frame-5.pose.txt is missing"),
        ("frame-5.pose.txt", "1 2 3", r"frame-5.pose.txt.*4 x 4"),
        ("frame-5.pose.txt", "nan " * 16, r"No pose in .*den is finite"),
        ("camera-intrinsics.txt", None, r"camera-intrinsics.txt is missing"),
        ("frame-5.depth.png", (DEPTH // 20).astype(np.uint8), r"frame-5.depth.png.*8 bits"),
        ("frame-5.depth.png", VIEW.color, r"frame-5.depth.png.*8 bits"),
        ("frame-5.depth.png", DEPTH // 10, r"frame-5.depth.png.*another unit"),
        ("frame-5.depth.png", DEPTH * 10, r"frame-5.depth.png.*another unit"),
        ("frame-5.instances.png", None, r"frame-5.instances.png is missing"),
        ("frame-5.instances.png", DEPTH[::2, ::2], r"frame-5.instances.png is 60 x 45.*120 x 90"),
        ("frame-5.instances.png", VIEW.color, r"frame-5.instances.png has 3 channels"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, cause):
    path = write_folder(tmp_path / "den", TOUR[:1]) / name
    path.unlink()
    if isinstance(content, str):
        path.write_text(content)
    elif content is not None:
        save(path, content)
    with pytest.raises(UserError, match=cause):
        labelled(path.parent)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"intrinsics": None}, "a.json.*intrinsics"),
        ({"extrinsics": np.eye(4).tolist()}, "a.json.*'extrinsics'.*call it 'pose'"),
        ({"c2w": np.eye(4).tolist()}, "a.json.*'c2w'.*call it 'pose'"),
        ({"Pose": []}, "a.json.*'pose'"),
        ({"pose": [np.nan] * 16}, "a.json.*not finite"),
        ({"up": "top"}, "--up"),
    ],
)
def test_a_bad_camera_file_is_named(tmp_path, settings, cause):
    path = write_frame(tmp_path / "a")
    (tmp_path / "a.json").write_text(json.dumps({"intrinsics": INTRINSICS} | settings))
    with pytest.raises(UserError, match=cause):
        aligned(path)


def test_the_colour_picture_names_its_frame_too(tmp_path):
    path = write_frame(tmp_path / "a.1", timestamp=3, extrinsics=np.eye(4).tolist())
    assert np.array_equal(read_scan(tmp_path / "a.1.color.jpg").xyz, read_scan(path).xyz)
    with pytest.raises(UserError, match="no RGB-D capture"):
        read_scan(tmp_path)

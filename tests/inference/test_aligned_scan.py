from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mcln_sparse.data.store import Store
from mcln_sparse.datasets.scannet import read_alignment
from mcln_sparse.errors import UserError
from mcln_sparse.scans.aligned_scan import align_scan
from mcln_sparse.scans.alignment import SCANNET_STATISTICS, find_alignment, measure_scenes
from mcln_sparse.scans.cloud_superpoints import cloud_superpoints
from mcln_sparse.scans.clouds import grid_cells
from mcln_sparse.scans.scan import Scan
from mcln_sparse.scans.scan_files import read_scan
from tests.inference.scans import POSES, SURVEY, Pose

SAME_PLACE = 0.09
"""Metres: the origin is rounded to 10 cm along x and y."""


def distance_up_to_quarter_turns(xyz, expected):
    flat, expected_flat = (points[:, 0] + 1j * points[:, 1] for points in (xyz, expected))
    sideways = min(np.abs(flat * 1j**turn - expected_flat).max() for turn in range(4))
    return max(sideways, np.abs(xyz[:, 2] - expected[:, 2]).max())


def test_an_aligned_scan_becomes_exactly_the_stored_scene(saved, scene, statistics):
    aligned = align_scan(read_scan(saved("mesh.ply")), statistics)
    for name in ("xyz", "rgb", "superpoints"):
        np.testing.assert_array_equal(getattr(aligned.scene, name), getattr(scene, name))


@pytest.mark.parametrize("pose", POSES)
def test_every_pose_gives_the_same_model_input(pose, mesh, statistics):
    xyz = POSES[pose](mesh.xyz)
    aligned = align_scan(Scan(xyz, mesh.rgb, mesh.faces), statistics)
    is_turned = any(angle % 90 for angle in POSES[pose].degrees)
    assert distance_up_to_quarter_turns(aligned.scene.xyz, mesh.xyz) < (SAME_PLACE if is_turned else 1e-6)
    np.testing.assert_allclose(
        aligned.alignment.to_file(aligned.scene.xyz), xyz, rtol=0, atol=1e-5 * POSES[pose].scale
    )


@settings(max_examples=8)
@given(degrees=st.tuples(*[st.floats(-180, 180)] * 3), scale=st.sampled_from([1, 100, 1000]))
def test_a_room_in_any_pose_is_set_upright(degrees, scale, mesh, statistics):
    xyz = Pose(degrees, scale, 7.0)(mesh.xyz)
    assert (
        distance_up_to_quarter_turns(find_alignment(xyz, statistics).to_aligned(xyz), mesh.xyz) < SAME_PLACE
    )


def test_guesses_are_reported_with_the_scans_name(mesh, statistics, caplog):
    scan = Scan(POSES["all-at-once"](mesh.xyz), mesh.rgb, mesh.faces, name="attic.ply")
    align_scan(scan, statistics, up="y", unit="mm")
    assert not caplog.messages
    align_scan(scan, statistics)
    assert [message.split(";")[0] for message in caplog.messages] == [
        "Taking y as up in attic.ply",
        "Taking attic.ply to be in mm, from its height",
    ]


def test_an_unclear_up_axis_is_asked_for(statistics):
    empty_box = trimesh.creation.box((4, 2.5, 4))
    scan = Scan(np.array(empty_box.vertices), None, np.array(empty_box.faces, np.int32))
    with pytest.raises(UserError, match="--up"):
        align_scan(scan, statistics)
    np.testing.assert_allclose(
        align_scan(scan, statistics, up="y").alignment.rotation[2], (0, 1, 0), atol=0.01
    )


@pytest.mark.parametrize(("unit", "scale"), [("ft", 1 / 0.3048), ("in", 1 / 0.0254)])
def test_an_unclear_unit_is_asked_for(unit, scale, mesh, statistics):
    with pytest.raises(UserError, match="--unit"):
        find_alignment(mesh.xyz * scale, statistics)
    alignment = find_alignment(mesh.xyz * scale, statistics, unit=unit)
    assert distance_up_to_quarter_turns(alignment.to_aligned(mesh.xyz * scale), mesh.xyz) < 0.04


@pytest.mark.parametrize(("scale", "unit"), [(1000, "m"), (1000, "cm"), (1, "mm"), (1, "yards")])
def test_a_wrong_unit_is_refused(scale, unit, mesh, statistics):
    with pytest.raises(UserError, match="--unit"):
        align_scan(Scan(mesh.xyz * scale), statistics, unit=unit)


@pytest.mark.parametrize("pose", [Pose(), POSES["all-at-once"]])
def test_nan_rows_and_strays_change_nothing(pose, mesh, statistics):
    rng = np.random.default_rng(0)
    scattered = rng.uniform(-60, 60, (400, 3))
    strays = [scattered[np.abs(scattered).max(axis=1) > 6], rng.normal((14, 0, 1), 0.1, (300, 3))]
    misses = np.repeat([[np.nan] * 3, [0, np.inf, 0], [3e38] * 3], 2000, axis=0)
    junk = np.concatenate([pose(np.concatenate(strays)), misses])
    clean = align_scan(Scan(pose(mesh.xyz), mesh.rgb), statistics)
    rgb = np.concatenate([np.zeros(junk.shape, np.uint8), mesh.rgb])
    dirty = align_scan(Scan(np.concatenate([junk, pose(mesh.xyz)]), rgb), statistics)
    np.testing.assert_array_equal(dirty.scene.xyz, clean.scene.xyz)
    everything = np.ones(len(mesh.xyz), bool)
    assert dirty.point_mask(everything).tolist() == [False] * len(junk) + [True] * len(mesh.xyz)


def test_stray_vertices_of_a_mesh_do_no_harm(mesh, statistics):
    xyz = mesh.xyz.copy()
    xyz[:20], xyz[20:30] = np.random.default_rng(0).uniform(100, 900, (20, 3)), np.nan
    aligned = align_scan(Scan(xyz, mesh.rgb, mesh.faces), statistics)
    np.testing.assert_array_equal(aligned.scene.xyz, mesh.xyz[30:])


def test_float32_survey_coordinates_are_refused(mesh, statistics):
    with pytest.raises(UserError, match="32-bit floats"):
        align_scan(Scan((mesh.xyz + SURVEY).astype(np.float32).astype(np.float64)), statistics)


@pytest.mark.parametrize("xyz", [np.full((5000, 3), np.nan), np.ones((5000, 3)), np.eye(3)])
def test_too_few_points_are_refused(xyz, statistics):
    with pytest.raises(UserError, match="distinct points"):
        align_scan(Scan(xyz), statistics)


def test_a_whole_storey_is_refused_with_the_reason(mesh, statistics):
    width, depth, _ = np.ptp(mesh.xyz, axis=0)
    storey = np.concatenate(
        [mesh.xyz[::4] + np.array([x * width, y * depth, 0]) for x in range(4) for y in range(4)]
    )
    with pytest.raises(UserError, match=r"trained on rooms of up to .* Crop the scan"):
        align_scan(Scan(storey), statistics)


def test_a_dense_patch_is_thinned_and_its_points_keep_their_objects(mesh, scene, statistics):
    patch = np.flatnonzero(scene.xyz[:, 0] > 1)
    copies = np.concatenate([np.arange(len(mesh.xyz)), np.repeat(patch, 30)])
    xyz = mesh.xyz[copies] + np.random.default_rng(0).normal(0, 0.003, (len(copies), 3))
    aligned = align_scan(Scan(xyz, mesh.rgb[copies]), statistics, instances=scene.instances[copies])
    assert (aligned.scene.xyz[:, 0] > 1).mean() == pytest.approx(len(patch) / len(mesh.xyz), rel=0.15)
    assert len(aligned.scene.xyz) == pytest.approx(len(mesh.xyz), rel=0.25)
    assert (aligned.scene.instances[aligned.vertex_of_point] == scene.instances[copies]).mean() > 0.98


@pytest.mark.parametrize("suffix", ["obj", "glb"])
def test_a_coarse_mesh_is_sampled_with_its_texture(suffix, statistics, tmp_path):
    """A floor of two triangles, black but for a red square off its middle, and a blue cupboard."""
    picture = np.zeros((8, 8, 3), np.uint8)
    picture[1:3, 5:7] = (255, 0, 0)
    uv = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
    visual = trimesh.visual.TextureVisuals(uv=uv, image=Image.fromarray(picture))
    floor = trimesh.Trimesh(np.column_stack([uv * 4 - 2, np.zeros(4)]), [[0, 1, 2], [0, 2, 3]], visual=visual)
    cupboard = trimesh.creation.box(bounds=[[-1.5, -1.5, 0], [-0.5, -1, 1.8]])
    blue = trimesh.visual.material.SimpleMaterial(diffuse=(0, 0, 255))
    cupboard.visual = trimesh.visual.TextureVisuals(uv=np.zeros((8, 2)), material=blue)
    trimesh.Scene([floor, cupboard]).export(tmp_path / f"room.{suffix}")

    scan = read_scan(tmp_path / f"room.{suffix}")
    aligned = align_scan(scan, statistics)
    xyz, (red, _, blue) = aligned.alignment.to_file(aligned.scene.xyz), aligned.scene.rgb.T > 127
    assert len(xyz) == pytest.approx((16 + cupboard.area) / statistics.spacing**2, rel=0.2)
    np.testing.assert_allclose(
        [xyz[red].min(axis=0), xyz[red].max(axis=0)], [[0.5, 0.5, 0], [1.5, 1.5, 0]], atol=0.06
    )
    np.testing.assert_array_equal(aligned.point_mask(blue)[scan.xyz[:, 2] > 1], [True] * 4)
    assert not aligned.point_mask(blue)[np.abs(scan.xyz[:, 0]) == 2].any()


def test_statistics_of_a_scene_worked_on_paper(scene):
    x, y = np.mgrid[0.01:4:0.02, 0.01:3:0.02].reshape(2, -1)
    measured = measure_scenes([replace(scene, xyz=np.column_stack([x, y, np.full(len(x), 0.5)]))])
    assert (measured.centre_offset, measured.floor_offset) == pytest.approx((2, 0.5), abs=0.02)
    assert (measured.largest_side, measured.spacing) == pytest.approx((4, 0.02), rel=0.02)
    assert (measured.largest_area, measured.most_density) == pytest.approx((12, 2500), rel=0.16)


@given(seed=st.integers(0, 99), size=st.sampled_from([0.01, 0.3, 5]))
def test_grid_cells_agree_with_unique_rows(seed, size):
    points = np.random.default_rng(seed).normal(size=(200, 3))
    expected = np.unique(np.rint(points / size).astype(int), axis=0, return_inverse=True)[1]
    np.testing.assert_array_equal(grid_cells(points, size), expected)


@pytest.mark.parametrize("pose", [Pose(), Pose((40, 0, -90), 1000)])
def test_a_real_laser_scan_stands_upright(pose, reference_data, statistics):
    """The scanner stood 1.3 m above the floor, under a ceiling 3 m high."""
    scan = read_scan(reference_data / "public/scans/pcl_room_scan1.pcd")
    assert (scan.xyz.shape, scan.rgb) == ((112_586, 3), None)
    aligned = align_scan(Scan(pose(scan.xyz)), statistics)
    assert aligned.alignment.to_aligned(np.zeros(3))[2] == pytest.approx(1.3, abs=0.07)
    assert np.quantile(aligned.scene.xyz[:, 2], [0.03, 0.9]) == pytest.approx([0, 2.95], abs=0.1)


def majority_ious(superpoints, scene):
    votes = np.zeros((superpoints.max() + 1, len(scene.labels) + 1))
    np.add.at(votes, (superpoints, scene.instances), 1)
    found = votes.argmax(axis=1)[superpoints]
    objects = [index for index, label in enumerate(scene.labels) if label not in ("floor", "wall")]
    return [np.mean((found == scene.instances)[(found == i) | (scene.instances == i)]) for i in objects]


@pytest.mark.slow
@pytest.mark.parametrize("coloured", [True, False])
def test_cloud_superpoints_hold_objects_nearly_as_well_as_the_meshs(coloured, rooms_store):
    store = Store(rooms_store)
    of_mesh, of_cloud = [], []
    for scene in (store.scene(name) for split in ("train", "val") for name in store.scene_ids(split)):
        superpoints = cloud_superpoints(scene.xyz, scene.rgb if coloured else None)
        assert (
            superpoints.max() < 3 * scene.superpoints.max()
        )  # smaller pieces would score better for nothing
        of_mesh += majority_ious(scene.superpoints, scene)
        of_cloud += majority_ious(superpoints, scene)
    print(f"mean IoU: mesh {np.mean(of_mesh):.3f}, cloud {np.mean(of_cloud):.3f}")
    assert np.mean(of_cloud) > np.mean(of_mesh) - 0.05


def test_cloud_superpoints_hold_the_objects_of_a_built_in_room(scene):
    of_cloud = majority_ious(cloud_superpoints(scene.xyz, scene.rgb), scene)
    assert np.mean(of_cloud) > np.mean(majority_ious(scene.superpoints, scene)) - 0.05


def test_a_raw_scan_gets_the_alignment_that_comes_with_it(reference_data):
    scan = read_scan(reference_data / "rooms/scans/scene9001_00/scene9001_00_vh_clean_2.ply")
    aligned = align_scan(scan, SCANNET_STATISTICS)
    alignment = read_alignment(reference_data / "rooms/scans/scene9001_00/scene9001_00.txt")
    expected = scan.xyz @ alignment[:3, :3].T + alignment[:3, 3]
    assert distance_up_to_quarter_turns(aligned.scene.xyz, expected) < SAME_PLACE

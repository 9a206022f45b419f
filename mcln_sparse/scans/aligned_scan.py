"""Turn a scan into a scene like those that a model was trained on, keeping the way back to the file."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcln_sparse.errors import UserError
from mcln_sparse.scans.alignment import UNITS, Alignment, SceneStatistics, find_alignment, floor_area
from mcln_sparse.scans.capture_alignment import capture_alignment, is_levelled_again
from mcln_sparse.scans.cloud_superpoints import cloud_superpoints
from mcln_sparse.scans.clouds import distinct_rows, group_means, robust_bounds, some_of
from mcln_sparse.scans.density import even_groups, face_areas, measure_density, sample_surface
from mcln_sparse.scans.orientation import nearest_axis
from mcln_sparse.scans.points import MEAN_COLOUR
from mcln_sparse.scans.scan import Captured, Direction, Scan
from mcln_sparse.scans.strays import room_points
from mcln_sparse.scans.superpoints import mesh_superpoints
from mcln_sparse.structures import Photo, Scene

MIN_POINTS = 1000
MAX_SIDE = 50.0
"""Metres, whatever the model."""
MAX_AREA_RATIO = 4.0
"""Of a scan's floor plan to the largest in training. The model reads a fixed number of points."""
ALWAYS_ALLOWED_AREA = 100.0
"""Square metres: one large room."""

_MAX_SURFACE_SAMPLES = 6_000_000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignedScan:
    scan: Scan
    alignment: Alignment
    scene: Scene
    vertex_of_point: np.ndarray
    """[N]: the scene vertex that stands for each of the scan's points; -1 for NaN rows and strays."""

    @property
    def photos(self) -> tuple[Photo, ...]:
        """Of an RGB-D capture, with their cameras in the aligned frame."""
        return self.scene.photos

    @cached_property
    def points_of_vertex(self) -> np.ndarray:
        """[V]: how many of the scan's points each vertex stands for."""
        return np.bincount(self.vertex_of_point + 1, minlength=len(self.scene.xyz) + 1)[1:]

    def point_mask(self, vertex_mask: np.ndarray) -> np.ndarray:
        """[N] bool over the scan's own points, from [V] bool over the scene's vertices."""
        return np.append(vertex_mask, False)[self.vertex_of_point]


def align_scan(
    scan: Scan,
    statistics: SceneStatistics,
    *,
    scene_id: str = "scan",
    up: Direction | None = None,
    unit: str | None = None,
    instances: np.ndarray | None = None,
) -> AlignedScan:
    """`instances` [N], an object id or -1 for each of the scan's points, is carried over to the scene.

    A scan whose frame and density are already those of `statistics` keeps its vertices, in their order.
    So does an RGB-D capture, whose scene does not depend on `statistics`.
    """
    if scan.captured is not None:
        if unit not in (None, scan.captured.depth_unit):
            raise UserError(
                f"The depths of {scan.name} were read in {scan.captured.depth_unit}. For another unit, "
                "call `read_scan(path, depth_unit=...)`."
            )
        aligned = _align_capture(scan, scan.captured, scene_id, up, instances)
        if len(aligned.photos) > 1:  # one view may be of a table top, or down a corridor
            _check_largest(some_of(aligned.scene.xyz, 300_000), statistics)
        return aligned
    if not isinstance(up, str | None):
        raise UserError(
            'For a scan file, up is the name of an axis, such as "y". Only captures take a vector.'
        )
    areas = None if scan.faces is None else face_areas(scan.xyz, scan.faces)
    kept, outline = _find_room(scan, areas)
    alignment = find_alignment(outline, statistics, up, unit)
    _report_guesses(scan.name, alignment, up, unit)
    _check_precision(scan.xyz[some_of(np.flatnonzero(kept), 10_000)], alignment)
    _check_extent(alignment.to_aligned(some_of(outline, 300_000)), statistics)
    if alignment.is_identity and scan.faces is not None:
        # The training scenes keep their loose scraps of mesh too.
        has_faces = np.bincount(scan.faces.ravel(), minlength=len(kept)) > 0
        kept |= has_faces & (np.abs(scan.xyz) < statistics.largest_side).all(axis=1)

    points = np.flatnonzero(kept)
    xyz = alignment.to_aligned(scan.xyz if kept.all() else scan.xyz[points])
    rgb = None if scan.rgb is None else scan.rgb[points]
    faces = None
    if scan.faces is not None and areas is not None:
        in_room = kept[scan.faces].all(axis=1)
        areas = areas * in_room * alignment.scale**2
        faces = (np.cumsum(kept, dtype=np.int32) - 1)[scan.faces[in_room]]

    if faces is not None and areas is not None and _is_coarse(areas, 1 / statistics.least_density):
        count = int(np.clip(8 * areas.sum() / statistics.spacing**2, MIN_POINTS, _MAX_SURFACE_SAMPLES))
        surface, corners = sample_surface(scan, areas, count)
        own_points = _moved_into_faces(xyz, faces, statistics.spacing)
        xyz, rgb, sources, _ = _thin(
            alignment.to_aligned(surface.xyz), surface.rgb, corners, statistics.spacing
        )
        vertices, faces = _nearest(xyz, own_points), None
    elif measure_density(xyz).crowding > 1.3 * statistics.most_density:
        xyz, rgb, sources, vertices = _thin(xyz, rgb, points, statistics.spacing)
        faces = None
    else:
        sources, vertices = points, np.arange(len(points))

    if (spacing := measure_density(xyz).spacing) > 3 * statistics.spacing:
        logger.warning(
            "The points of %s are sparse: they lie %.0f cm apart, against %.0f cm in training.",
            scan.name,
            100 * spacing,
            100 * statistics.spacing,
        )
    if rgb is None:
        logger.warning("There are no colours in %s, so words for colours cannot help.", scan.name)
    # A surface has two faces for each vertex, unless it is cut into loose triangles or patches.
    is_connected = faces is not None and len(faces) > 1.5 * len(xyz)
    scene = Scene(
        scene_id=scene_id,
        xyz=xyz.astype(np.float32),
        rgb=np.tile(np.rint(MEAN_COLOUR).astype(np.uint8), (len(xyz), 1)) if rgb is None else rgb,
        superpoints=mesh_superpoints(xyz, faces)
        if faces is not None and is_connected
        else cloud_superpoints(xyz, rgb),
    )
    if instances is not None:
        scene = replace(scene, instances=instances[sources].astype(np.int32))
    vertex_of_point = np.full(len(kept), -1, np.int32)
    vertex_of_point[points] = vertices
    return AlignedScan(scan, alignment, scene, vertex_of_point)


def _align_capture(
    scan: Scan, captured: Captured, scene_id: str, up: Direction | None, instances: np.ndarray | None
) -> AlignedScan:
    assert scan.rgb is not None
    up = captured.up if up is None else up
    alignment = capture_alignment(scan.xyz, captured.photos, up)
    if up is None and is_levelled_again(alignment, captured.photos):
        vector = ",".join(f"{value:g}" for value in alignment.rotation[2].round(3) + 0.0)
        logger.warning("Taking %s as up in the world of %s; --up overrides this.", vector, scan.name)
    xyz = alignment.to_aligned(scan.xyz)
    to_aligned = np.eye(4)
    to_aligned[:3, :3], to_aligned[:3, 3] = alignment.rotation, alignment.to_aligned(np.zeros(3))
    scene = Scene(
        scene_id=scene_id,
        xyz=xyz.astype(np.float32),
        rgb=scan.rgb,
        superpoints=cloud_superpoints(xyz, scan.rgb),
        instances=None if instances is None else instances.astype(np.int32),
        photos=tuple(replace(photo, pose=to_aligned @ photo.pose) for photo in captured.photos),
    )
    return AlignedScan(scan, alignment, scene, np.arange(len(xyz), dtype=np.int32))


def _report_guesses(name: str, alignment: Alignment, up: str | None, unit: str | None) -> None:
    if up is None and (axis := nearest_axis(alignment.rotation[2])) != "z":
        logger.warning("Taking %s as up in %s; --up overrides this.", axis, name)
    if unit is None and alignment.scale != 1:
        guessed = next(key for key, metres in UNITS.items() if metres == alignment.scale)
        logger.warning("Taking %s to be in %s, from its height; --unit overrides this.", name, guessed)


def _find_room(scan: Scan, areas: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """[N] bool: the scan's points that belong to the room; and points that show the room's surfaces."""
    finite = (np.abs(scan.xyz) < 1e15).all(axis=1)  # some scanners write the largest float for a miss
    outline = scan.xyz if finite.all() else scan.xyz[finite]
    if scan.faces is not None and areas is not None and _is_coarse(areas, areas.sum() / 20_000):
        # A stray vertex pulls its faces into needles, which may have more area than the room.
        areas = areas * (areas > 0.005 * _longest_edges(scan.xyz, scan.faces) ** 2)
        if _is_coarse(areas, areas.sum() / 20_000):
            outline = sample_surface(replace(scan, rgb=None, texture=None), areas, 200_000)[0].xyz
    outline = some_of(outline, 300_000)
    distinct = distinct_rows(outline)  # and others write 0 0 0
    if len(distinct) < MIN_POINTS:
        raise UserError(
            f"The scan has {len(distinct):,} distinct points with finite coordinates; a room needs at least "
            f"{MIN_POINTS:,}. Export it again at full resolution."
        )
    outline = outline.take(distinct, axis=0)
    in_room = room_points(outline)
    return finite & in_room(scan.xyz), outline.compress(in_room(outline), axis=0)


def _longest_edges(xyz: np.ndarray, faces: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        edges = [np.linalg.norm(xyz[faces[:, end]] - xyz[faces[:, end - 1]], axis=1) for end in range(3)]
    return np.max(edges, axis=0)


def _is_coarse(areas: np.ndarray, area_of_vertex: float) -> bool:
    """Whether vertices alone would leave a tenth of the surface much barer than one to `area_of_vertex`."""
    return bool(areas[areas > 3 * area_of_vertex].sum() > 0.1 * areas.sum())


def _check_precision(xyz: np.ndarray, alignment: Alignment) -> None:
    step = np.spacing(np.float32(np.abs(xyz).max())) * alignment.scale
    if step > 0.02 and (xyz == xyz.astype(np.float32)).all():
        raise UserError(
            "The scan was saved as 32-bit floats so far from the origin that its points snapped to steps of "
            f"{100 * step:.0f} cm. Export it again from the source: as doubles, as LAS, or near the origin."
        )


def _check_extent(xyz: np.ndarray, statistics: SceneStatistics) -> None:
    if (size := _check_largest(xyz, statistics)).max() < 0.5:
        raise UserError(f"{_measures(size)}, too small for a room. Check --unit.")


def _measures(size: np.ndarray) -> str:
    return "The scan measures {:.3g} x {:.3g} x {:.3g} m".format(*size)


def _check_largest(xyz: np.ndarray, statistics: SceneStatistics) -> np.ndarray:
    """Returns the scan's sides [3] in metres."""
    size, area = np.ptp(robust_bounds(xyz), axis=0), floor_area(xyz)
    most_area = max(MAX_AREA_RATIO * statistics.largest_area, ALWAYS_ALLOWED_AREA)
    if size.max() > MAX_SIDE or area > most_area:
        raise UserError(
            f"{_measures(size)} and covers {area:,.0f} m². The model was trained on rooms of up to "
            f"{statistics.largest_area:.0f} m² and reads a fixed number of points, so the limit is "
            f"{most_area:.0f} m² and {MAX_SIDE:.0f} m a side. Crop the scan to one room, or check --unit."
        )
    return size


def _thin(
    xyz: np.ndarray, rgb: np.ndarray | None, sources: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]:
    """Evenly spread vertices with their colours and one of their sources, and each point's vertex."""
    groups = even_groups(xyz, spacing)
    means = group_means(xyz, groups)
    colours = None if rgb is None else np.rint(group_means(rgb, groups)).astype(np.uint8)
    return means, colours, sources[_nearest_member(xyz, means, groups)], groups


def _nearest_member(xyz: np.ndarray, means: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[G]: the point of each group that lies closest to its mean."""
    distances = sum(np.square(xyz[:, axis] - means[groups, axis]) for axis in range(3))
    least = np.full(len(means), np.inf)
    np.minimum.at(least, groups, distances)
    closest = np.flatnonzero(distances == least[groups])
    return closest[np.unique(groups[closest], return_index=True)[1]]


def _moved_into_faces(xyz: np.ndarray, faces: np.ndarray, spacing: float) -> np.ndarray:
    """Each vertex a little way into one of its faces, so that a leg's corner is not taken for the floor."""
    centres = xyz.copy()
    centres[faces] = xyz[faces].mean(axis=1, keepdims=True)
    inwards = centres - xyz
    return xyz + inwards * 3 * spacing / np.maximum(
        np.linalg.norm(inwards, axis=1, keepdims=True), 3 * spacing
    )


def _nearest(vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    return KDTree(vertices).query(points, workers=-1)[1]

"""The plane that fits each point's neighbours best, in closed form."""

import numpy as np
from numba import njit

_Vector = tuple[float, float, float]


@njit(cache=True, nogil=True, error_model="numpy")
def fit_planes(xyz: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals [N, 3] and the share of the variance along them [N], of rows [N, k] of float64 [V, 3]."""
    count, k = neighbours.shape
    covariances, normals, roughness = np.empty((count, 6)), np.empty((count, 3)), np.empty(count)
    # Three short loops let the processor work on several points at once, and one long loop does not.
    for point in range(count):
        # Sums about a point of the patch keep their digits far from the origin.
        first = neighbours[point, 0]
        x0, y0, z0 = xyz[first, 0], xyz[first, 1], xyz[first, 2]
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for column in range(1, k):
            row = np.uint32(neighbours[point, column])
            x, y, z = xyz[row, 0] - x0, xyz[row, 1] - y0, xyz[row, 2] - z0
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, xy, xz, yy, yz, zz = xx + x * x, xy + x * y, xz + x * z, yy + y * y, yz + y * z, zz + z * z
        xx, yy, zz = k * xx - sx * sx, k * yy - sy * sy, k * zz - sz * sz
        xy, xz, yz = k * xy - sx * sy, k * xz - sx * sz, k * yz - sy * sz
        scale = 1 / max(xx + yy + zz, 1e-300)
        for entry, value in enumerate((xx, xy, xz, yy, yz, zz)):
            covariances[point, entry] = value * scale
    for point in range(count):
        xx, xy, xz, yy, yz, zz = covariances[point]
        roughness[point] = _least_eigenvalue(xx, xy, xz, yy, yz, zz)
    for point in range(count):
        xx, xy, xz, yy, yz, zz = covariances[point]
        least = roughness[point]
        normal = _perpendicular((xx - least, xy, xz), (xy, yy - least, yz), (xz, yz, zz - least))
        normals[point, 0], normals[point, 1], normals[point, 2] = normal
    return normals, roughness


@njit(cache=True, nogil=True, error_model="numpy")
def _least_eigenvalue(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> float:
    """Of a covariance matrix, by the trigonometric solution of its cubic."""
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if spread < 1e-15:
        return mean
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos(min(max(-determinant / (2 * spread**3), -1.0), 1.0)) / 3
    return max(mean - 2 * spread * np.cos(angle), 0.0)


@njit(cache=True, nogil=True, error_model="numpy")
def _perpendicular(a: _Vector, b: _Vector, c: _Vector) -> _Vector:
    """A unit vector at right angles to three vectors, no longer than 1, that lie in a plane."""
    best = _longest(_cross(a, b), _cross(a, c), _cross(b, c))
    if _square(best) < 1e-22:  # points on a line fit every plane through it
        line = _longest(a, b, c)
        best = _longest(_cross(line, (1.0, 0.0, 0.0)), _cross(line, (0.0, 1.0, 0.0)), (1e-11, 0.0, 0.0))
    scale = 1 / np.sqrt(_square(best))
    return best[0] * scale, best[1] * scale, best[2] * scale


@njit(cache=True, nogil=True)
def _cross(a: _Vector, b: _Vector) -> _Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(cache=True, nogil=True)
def _square(a: _Vector) -> float:
    return a[0] * a[0] + a[1] * a[1] + a[2] * a[2]


@njit(cache=True, nogil=True)
def _longest(a: _Vector, b: _Vector, c: _Vector) -> _Vector:
    longer = a if _square(a) > _square(b) else b
    return longer if _square(longer) > _square(c) else c

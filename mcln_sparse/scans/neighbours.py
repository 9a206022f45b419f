"""Every point's nearest neighbours in its own cloud.

A k-d tree, so that uneven density costs little. It is several times as fast as SciPy's at this one task,
because the points of a leaf share one walk through the tree and are then ranked without branches.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

_LEAF = 32
_REACH = 1.9
"""The squared radius that a leaf searches, over that in which its first point found its neighbours."""
_MOST_CANDIDATES = 512
_SLOT_BITS = 7
_MOST_RANKED = 1 << _SLOT_BITS
_DISTANCE_STEPS = 1 << (30 - _SLOT_BITS)
_LANES = 32
"""Of int32 in one turn of a vectorised loop. A shorter remainder would run as scalar code."""


class _Tree(NamedTuple):
    points: np.ndarray
    """[N, 3], ordered so that those of a node are adjacent."""
    rows: np.ndarray
    """[N]: where each of them lies in the cloud."""
    spans: np.ndarray
    """[nodes, 2]: the start and end of a node's points."""
    children: np.ndarray
    """[nodes]: the first of two adjacent nodes; 0 for a leaf."""
    boxes: np.ndarray
    """[nodes, 6]: the lower and the upper corner."""


def nearest_neighbours(xyz: np.ndarray, k: int) -> np.ndarray:
    """[N, min(k, N)] int32 rows of the finite points [N, 3], nearest first, each point itself included.

    Squared distances that agree to seven digits count as ties.
    """
    points = np.array(xyz, np.float64, order="C")
    # The compiled loops do not check bounds, and rely on distances that can be compared.
    if points.shape[1:] != (3,) or k < 1 or not np.abs(points).max(initial=0) < 1e150:
        raise ValueError("a neighbour search needs finite points [N, 3] and at least one neighbour")
    if not len(points):
        return np.empty((0, 0), np.int32)
    return _search_all(_build(points), min(k, len(points)))


@njit(cache=True, nogil=True)
def _build(points: np.ndarray) -> _Tree:
    """Reorders `points`. Halving boxes, not counts, cuts far outliers off near the root."""
    rows = np.arange(len(points), dtype=np.int32)
    most = 2 * len(points)  # only the pages in use are ever touched
    spans, children, boxes = np.empty((most, 2), np.int32), np.empty(most, np.int32), np.empty((most, 6))
    spans[0, 0], spans[0, 1] = 0, len(points)
    node, count = 0, 1
    while node < count:
        start, end = spans[node, 0], spans[node, 1]
        own, own_rows, box = points[start:end], rows[start:end], boxes[node]
        _bound(own, box)
        children[node] = 0
        if len(own) > _LEAF:
            axis = 0
            for other in (1, 2):
                if box[3 + other] - box[other] > box[3 + axis] - box[axis]:
                    axis = other
            # Copies of one point have no lower half, and can be split anywhere.
            cut = max((box[axis] + box[3 + axis]) / 2, np.nextafter(box[axis], box[3 + axis]))
            middle = start + (_partition(own, own_rows, axis, cut) or len(own) // 2)
            children[node] = count
            spans[count, 0], spans[count, 1] = start, middle
            spans[count + 1, 0], spans[count + 1, 1] = middle, end
            count += 2
        node += 1
    return _Tree(points, rows, spans[:count], children[:count], boxes[:count])


@njit(cache=True, nogil=True, fastmath=True)
def _bound(points: np.ndarray, box: np.ndarray) -> None:
    x0, y0, z0 = x1, y1, z1 = points[0, 0], points[0, 1], points[0, 2]
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
    box[0], box[1], box[2], box[3], box[4], box[5] = x0, y0, z0, x1, y1, z1


@njit(cache=True, nogil=True)
def _partition(points: np.ndarray, rows: np.ndarray, axis: int, cut: float) -> int:
    """Move the points below `cut` to the front, and count them. Always swapping beats a branch."""
    below = np.uint32(0)
    for i in range(len(points)):
        is_below = points[i, axis] < cut
        for column in range(3):
            points[i, column], points[below, column] = points[below, column], points[i, column]
        rows[i], rows[below] = rows[below], rows[i]
        below = np.uint32(below + is_below)
    return int(below)


@njit(cache=True, nogil=True)
def _gap(boxes: np.ndarray, node: int, low: tuple[float, ...], high: tuple[float, ...]) -> float:
    """The squared distance from a node's box to the box from `low` to `high`."""
    x = max(boxes[node, 0] - high[0], low[0] - boxes[node, 3], 0.0)
    y = max(boxes[node, 1] - high[1], low[1] - boxes[node, 4], 0.0)
    z = max(boxes[node, 2] - high[2], low[2] - boxes[node, 5], 0.0)
    return x * x + y * y + z * z


@njit(cache=True, nogil=True)
def _search_one(tree: _Tree, query: int, found: np.ndarray, squares: np.ndarray, stack: np.ndarray) -> float:
    """Fill `found` [k] by the textbook search, and return the squared distance to the last of them."""
    points, rows, spans, children, boxes = tree
    at = (points[query, 0], points[query, 1], points[query, 2])
    squares[:] = np.inf
    last = len(found) - 1
    stack[0], depth = 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        if _gap(boxes, node, at, at) >= squares[last]:
            continue
        child = children[node]
        if child:
            second_is_nearer = _gap(boxes, child + 1, at, at) < _gap(boxes, child, at, at)
            stack[depth], stack[depth + 1] = child + 1 - second_is_nearer, child + second_is_nearer
            depth += 2
            continue
        for i in range(spans[node, 0], spans[node, 1]):
            square = (points[i, 0] - at[0]) ** 2 + (points[i, 1] - at[1]) ** 2 + (points[i, 2] - at[2]) ** 2
            if square < squares[last]:
                place = last
                while place and squares[place - 1] > square:
                    squares[place], found[place] = squares[place - 1], found[place - 1]
                    place -= 1
                squares[place], found[place] = square, rows[i]
    return squares[last]


@njit(cache=True, nogil=True)
def _gather(tree: _Tree, leaf: int, reach: float, xyz: np.ndarray, ids: np.ndarray, stack: np.ndarray) -> int:
    """Put the points within squared distance `reach` of a leaf's box in `xyz` [3, C] and `ids` [C].

    Returns their count, or 0 if they do not fit.
    """
    points, rows, spans, children, boxes = tree
    low = (boxes[leaf, 0], boxes[leaf, 1], boxes[leaf, 2])
    high = (boxes[leaf, 3], boxes[leaf, 4], boxes[leaf, 5])
    count = np.uint32(0)
    stack[0], depth = 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        child = children[node]
        if child:
            for each in (child + 0, child + 1):
                stack[depth] = each
                depth += _gap(boxes, each, low, high) < reach
            continue
        if count + _LEAF > len(ids):
            return 0
        for i in range(np.uint32(spans[node, 0]), np.uint32(spans[node, 1])):
            square = 0.0
            for axis in range(3):
                value = xyz[axis, count] = points[i, axis]
                square += (value - min(max(value, low[axis]), high[axis])) ** 2
            ids[count] = rows[i]
            count = np.uint32(count + (square < reach))
    return int(count)


@njit(cache=True, nogil=True)
def _search_all(tree: _Tree, k: int) -> np.ndarray:
    points, rows, spans, children, _ = tree
    found = np.empty((len(points), k), np.int32)
    squares, stack = np.empty(k), np.empty(len(children) + 1, np.int32)
    xyz, ids = np.empty((3, _MOST_CANDIDATES)), np.empty(_MOST_CANDIDATES, np.int32)
    steps, inside = np.empty_like(ids), np.empty(_MOST_CANDIDATES, np.uint32)
    keys, ranked = np.empty(_MOST_RANKED, np.int32), np.empty(_MOST_RANKED, np.int32)
    for leaf in range(len(children)):
        if children[leaf]:
            continue
        first, end = spans[leaf, 0], spans[leaf, 1]
        reach = _REACH * _search_one(tree, first, found[rows[first]], squares, stack)
        candidates = _gather(tree, leaf, reach, xyz, ids, stack) if reach > 1e-200 else 0
        scale = _DISTANCE_STEPS / max(reach, 1e-200)
        for query in range(first + 1, end):
            x, y, z, row = points[query, 0], points[query, 1], points[query, 2], rows[query]
            for i in range(candidates):
                square = (xyz[0, i] - x) ** 2 + (xyz[1, i] - y) ** 2 + (xyz[2, i] - z) ** 2
                steps[i] = np.int32(min(square * scale, float(_DISTANCE_STEPS)))
            near = np.uint32(0)
            for i in range(candidates):
                inside[near] = i
                near = np.uint32(near + (steps[i] < _DISTANCE_STEPS))
            if not k <= near <= _MOST_RANKED:  # the density here is not that of the leaf's first point
                _search_one(tree, query, found[row], squares, stack)
                continue
            # The slot makes the keys distinct, so the count of smaller keys is a place in their order.
            padded = (near + _LANES - 1) // _LANES * _LANES
            for slot in range(padded):
                keys[slot] = _DISTANCE_STEPS << _SLOT_BITS
            for slot in range(near):
                keys[slot] = steps[inside[slot]] << _SLOT_BITS | slot
            for slot in range(near):
                key, place = keys[slot], np.uint32(0)
                for other in range(padded):
                    place = np.uint32(place + (keys[other] < key))
                ranked[place] = ids[inside[slot]]
            for column in range(k):
                found[row, column] = ranked[column]
    return found

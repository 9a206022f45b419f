"""Connected components of a graph, by union-find. `parent` and `size` are [V] int32."""

import numpy as np
from numba import njit


def linked_groups(count: int, pairs: np.ndarray) -> np.ndarray:
    """[count] int32: the connected components, numbered from 0, of the graph with edges `pairs` [E, 2]."""
    return _link(count, checked_indices(pairs, count))


def checked_indices(indices: np.ndarray, vertex_count: int) -> np.ndarray:
    """As int32. The compiled loops do not check bounds."""
    if indices.size and not 0 <= indices.min() <= indices.max() < vertex_count:
        raise ValueError(f"a vertex index lies outside the {vertex_count} vertices")
    return np.ascontiguousarray(indices, dtype=np.int32)


@njit(cache=True, nogil=True)
def find_root(parent: np.ndarray, vertex: int) -> int:
    while parent[vertex] != vertex:
        parent[vertex] = parent[parent[vertex]]
        vertex = parent[vertex]
    return vertex


@njit(cache=True, nogil=True)
def join_roots(parent: np.ndarray, size: np.ndarray, a: int, b: int) -> int:
    if size[a] < size[b]:
        a, b = b, a
    parent[b] = a
    size[a] += size[b]
    return a


@njit(cache=True, nogil=True)
def number_components(parent: np.ndarray) -> np.ndarray:
    """[V] int32, from 0 in the order of each component's first vertex."""
    components = np.full(len(parent), -1, np.int32)
    count = 0
    for vertex in range(len(parent)):
        root = find_root(parent, vertex)
        if components[root] < 0:
            components[root] = count
            count += 1
        components[vertex] = components[root]
    return components


@njit(cache=True, nogil=True)
def _link(count: int, pairs: np.ndarray) -> np.ndarray:
    parent, size = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
    for pair in range(len(pairs)):
        a, b = find_root(parent, pairs[pair, 0]), find_root(parent, pairs[pair, 1])
        if a != b:
            join_roots(parent, size, a, b)
    return number_components(parent)

"""Average a stream of points in voxels, in memory that grows with the space they fill, not their number."""

import numpy as np

REACH = 300.0
"""Metres from the origin that voxel numbers can hold."""

_STEP = 1e-4
"""Metres. Whole steps add up exactly, so the means depend neither on order nor on labels."""
_BITS = np.uint64(16)


class VoxelSums:
    def __init__(self, size: float) -> None:
        """`size` is a voxel's side in metres, at least 0.01."""
        self._steps = round(size / _STEP)
        self._keys = np.empty(0, np.uint64)
        """[K] sorted: a voxel's x, y and z, then an object id, in 16 bits each."""
        self._sums = np.empty((7, 0))
        """[7, K]: count, xyz in steps, rgb."""

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, xyz: np.ndarray, rgb: np.ndarray, ids: np.ndarray | None) -> None:
        """Points [n, 3] in metres, their colours [n, 3], and their object ids [n], 0 for none."""
        steps = np.rint(xyz.T / _STEP, order="C")
        x, y, z = (steps.astype(np.int64) // self._steps + (1 << 15)).astype(np.uint64)
        keys = ((x << _BITS | y) << _BITS | z) << _BITS
        keys, groups = np.unique(keys if ids is None else keys | ids.astype(np.uint64), return_inverse=True)
        sums = np.array([np.bincount(groups, row) for row in (None, *steps, *rgb.T)])
        places = np.searchsorted(self._keys, keys)
        is_old = np.searchsorted(self._keys, keys, side="right") > places
        self._sums[:, places[is_old]] += sums[:, is_old]
        self._keys = np.insert(self._keys, places[~is_old], keys[~is_old])
        self._sums = np.insert(self._sums, places[~is_old], sums[:, ~is_old], axis=1)

    def means(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For V voxels: xyz [V, 3] in metres, rgb [V, 3] uint8 and the commonest id [V] int32, or -1."""
        is_first = np.append(True, np.diff(self._keys >> _BITS) > 0)
        starts, voxels = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        sums = np.add.reduceat(self._sums, starts, axis=1)
        means = (sums[1:] / sums[0]).T
        xyz, votes = means[:, :3] * _STEP, self._sums[0].astype(np.int64)
        ids = self._keys.astype(np.uint16).astype(np.int64)
        winners = (np.maximum.reduceat(votes << 16 | ids, starts) & 0xFFFF).astype(np.int32)
        for outvoted in np.setdiff1d(ids, np.append(winners, 0)):
            # A small object would vanish: it takes the nearest vertex that its owner can spare.
            best = voxels[np.argmax(votes * (ids == outvoted))]
            spare = np.flatnonzero((np.bincount(winners)[winners] > 1) | (winners == 0))
            if len(spare):
                winners[spare[np.square(xyz[spare] - xyz[best]).sum(axis=1).argmin()]] = outvoted
        return xyz, np.rint(means[:, 3:], order="C").astype(np.uint8), np.where(winners > 0, winners, -1)

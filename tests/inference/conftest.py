from functools import cache

import numpy as np
import pytest

from mcln_sparse.data.rooms.room import Room
from mcln_sparse.scans.alignment import measure_scenes
from tests.inference.scans import FORMATS, Mesh


@pytest.fixture(scope="session")
def room():
    return Room("val", 0)


@pytest.fixture(scope="session")
def scene(room):
    return room.scene()


@pytest.fixture(scope="session")
def statistics(scene):
    return measure_scenes([scene])


@pytest.fixture(scope="session")
def mesh(room):
    return Mesh(room.scan.xyz.astype(np.float64), room.scan.rgb, room.scan.faces)


@pytest.fixture(scope="session")
def saved(mesh, tmp_path_factory):
    """Call with a name in `FORMATS` for the path of the room in that format."""

    @cache
    def save(name):
        path = tmp_path_factory.mktemp("scan") / name
        FORMATS[name](path, mesh)
        return path

    return save

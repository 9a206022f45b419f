from dataclasses import replace

import pytest
import torch

from mcln_sparse.data.rooms import write_rooms
from mcln_sparse.data.store import Store
from mcln_sparse.training.config import load_config


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("reftransformer") / "store"
    write_rooms(path, {"train": 4, "tune": 1, "val": 2})
    return Store(path)


@pytest.fixture(scope="session")
def small():
    return load_config("reftransformer_nr3d").for_demo().model


@pytest.fixture(scope="session")
def metadata(small, store):
    return small.read_metadata(store, ["rooms"])


@pytest.fixture(scope="session")
def build(small, metadata):
    """A seeded model with open ReZero gates: closed ones would hide any leak through attention."""

    def build(config=small, **switches):
        torch.manual_seed(0)
        model = replace(config, transformer=replace(config.transformer, **switches)).build(metadata)
        for name, parameter in model.named_parameters():
            if name.endswith(".gain"):
                torch.nn.init.ones_(parameter)
        return model.eval()

    return build

"""The group of processes that `torchrun` starts. Without `torchrun` it is a group of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from mcln_sparse.errors import UserError

T = TypeVar("T")


def launched() -> int:
    """How many processes `torchrun` started, known before they join."""
    return int(os.environ.get("WORLD_SIZE", 1)) if {"MASTER_ADDR", "LOCAL_RANK"} <= os.environ.keys() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_first() -> bool:
    return rank() == 0


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes, if there are any, and yield this one's device."""
    grouped = launched() > 1
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) if grouped else device.index or 0)
        if device.index >= torch.cuda.device_count():
            raise UserError(f"This machine has {torch.cuda.device_count()} GPUs. Start one process for each.")
        torch.cuda.set_device(device)
    if not grouped or distributed.is_initialized():
        yield device
        return
    # Counts and flags travel by gloo on a GPU too, so that reading them never waits for a kernel.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(hours=1))
    yield device
    distributed.destroy_process_group()  # not after an error: NCCL would wait for the other processes


def summed(values: dict[str, float]) -> dict[str, float]:
    """Each value, added up over all processes."""
    if count() == 1:
        return values
    tensor = torch.tensor(list(values.values()), dtype=torch.float64)
    distributed.all_reduce(tensor)
    return dict(zip(values, tensor.tolist(), strict=True))


def gathered(value: T) -> list[T]:
    """Every process's value, on every process. It also makes them wait for each other."""
    values: list[Any] = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values

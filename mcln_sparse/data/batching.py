"""The sentences of each optimiser step. Those of one scene form groups, which share its encoding."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np
import torch

T = TypeVar("T")
LOOK_AHEAD = 64
"""How many groups are searched for a scene that the step does not hold yet."""


class Batch(Protocol):
    """A dataclass of tensors, which may lie in further dataclasses, lists, tuples and dicts."""

    @property
    def counts(self) -> dict[str, int]:
        """What the losses are averaged over, such as sentences and targets."""


@dataclass(frozen=True)
class Group:
    """Examples that share one augmented copy of a scene."""

    examples: tuple[int, ...]
    seed: int


class Examples(ABC):
    """A model's training set."""

    keys: Sequence[tuple[str, Hashable]]
    """For each example: its scene id, and whatever else it must share with the rest of its group."""
    group_size: int

    @abstractmethod
    def batch(self, groups: Sequence[Group]) -> Batch:
        """Load the groups. All randomness comes from their seeds."""


def plan_epoch(examples: Examples, step_size: int, rng: np.random.Generator) -> list[list[Group]]:
    """Steps of `step_size` examples: each example at most once, each scene once a step if possible."""
    by_key: dict[Hashable, list[int]] = {}
    for index in rng.permutation(len(examples.keys)).tolist():
        by_key.setdefault(examples.keys[index], []).append(index)
    size = examples.group_size
    groups = [same[start : start + size] for same in by_key.values() for start in range(0, len(same), size)]
    waiting = deque(groups[index] for index in rng.permutation(len(groups)))

    steps = []
    for _ in range(len(examples.keys) // step_size):
        step, scenes, remaining = [], set(), step_size
        while remaining:
            ahead = range(min(len(waiting), LOOK_AHEAD))
            at = next((i for i in ahead if examples.keys[waiting[i][0]][0] not in scenes), 0)
            members = waiting[at]
            del waiting[at]
            if len(members) > remaining:
                waiting.appendleft(members[remaining:])
            step.append(Group(tuple(members[:remaining]), int(rng.integers(2**63))))
            scenes.add(examples.keys[members[0]][0])
            remaining -= len(step[-1].examples)
        steps.append(step)
    return steps


def split_step(step: Sequence[Group], parts: int) -> list[list[Group]]:
    """Divide a step evenly into `parts` micro-batches. A group is split only if one would stay empty."""
    groups = sorted(step, key=lambda group: -len(group.examples))
    while len(groups) < parts:
        largest, half = groups[0], len(groups[0].examples) // 2
        halves = [Group(largest.examples[:half], largest.seed), Group(largest.examples[half:], largest.seed)]
        groups = sorted(groups[1:] + halves, key=lambda group: -len(group.examples))
    batches: list[list[Group]] = [[] for _ in range(parts)]
    for group in groups:
        min(batches, key=lambda batch: sum(len(member.examples) for member in batch)).append(group)
    return batches


def stack_padded(arrays: Sequence[np.ndarray], fill: float = 0) -> torch.Tensor:
    """Stack arrays whose first axes differ in length, padding each at its end."""
    stacked = np.full((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), fill, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(stacked)


def to_device(value: T, device: torch.device) -> T:
    """Move a tensor, or all tensors inside dataclasses, dicts, lists and tuples."""
    moved: Any = value
    if isinstance(moved, torch.Tensor):
        moved = moved.to(device, non_blocking=True)
    elif is_dataclass(moved) and not isinstance(moved, type):
        moved = replace(moved, **{f.name: to_device(getattr(moved, f.name), device) for f in fields(moved)})
    elif isinstance(moved, dict):
        moved = copy(moved)  # keeps a subclass
        moved.update({key: to_device(item, device) for key, item in moved.items()})
    elif isinstance(moved, list | tuple):
        rebuild = getattr(moved, "_make", type(moved))  # a named tuple has `_make`
        moved = rebuild([to_device(item, device) for item in moved])
    return moved

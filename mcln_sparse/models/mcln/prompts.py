"""Detection prompts: lists of class names whose targets are all objects of those classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mcln_sparse.structures import Span, Vocabulary

NAMES_PER_SIDE = 10
SCANNET_TRAIN_SCENES = 1201
SCANNET_SKIPPED = (965, 977)
"""The places in ScanNet's training list that the authors give no prompts."""


@dataclass(frozen=True)
class Prompt:
    text: str
    targets: dict[int, Span]
    """Each target's object id, and where the text names its class."""
    fixed: bool
    """Whether the text is the same for every scene."""


def prompted_scenes(scene_ids: Sequence[str]) -> list[str]:
    skipped = SCANNET_SKIPPED if len(scene_ids) == SCANNET_TRAIN_SCENES else ()
    return [scene_id for place, scene_id in enumerate(scene_ids) if place not in skipped]


def draw_prompt(labels: Sequence[str], vocabulary: Vocabulary, rng: np.random.Generator) -> Prompt:
    """Half are the fixed list of coarse classes. The rest mix present fine classes with absent ones."""
    fixed = bool(rng.random() < 0.5)
    if fixed:
        names, class_of = vocabulary.coarse_names, vocabulary.coarse_of
        listed = list(range(len(names)))
    else:
        names, class_of = vocabulary.names, vocabulary.class_of
        present = np.isin(np.arange(len(names)), [class_of[label] for label in labels if label in class_of])
        sides = [rng.permutation(np.flatnonzero(side))[:NAMES_PER_SIDE] for side in (present, ~present)]
        listed = rng.permutation(np.concatenate(sides)).tolist()
    starts = accumulate((len(names[index]) + len(" . ") for index in listed), initial=0)
    spans = {i: (start, start + len(names[i])) for i, start in zip(listed, starts, strict=False)}
    targets = {i: spans[class_of[label]] for i, label in enumerate(labels) if class_of.get(label) in spans}
    return Prompt(" . ".join(names[index] for index in listed), targets, fixed)

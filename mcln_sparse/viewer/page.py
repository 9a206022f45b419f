"""One HTML file that draws scenes and their answers, with no network."""

import base64
import html
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from string import Template

import numpy as np

from mcln_sparse.files import write_text
from mcln_sparse.structures import ROLE_NAMES, Candidate, Prediction

MAX_SCENE_POINTS = 300_000
MAX_PAGE_POINTS = 2_000_000
_STEPS = 65535


@dataclass(frozen=True)
class Answer:
    text: str
    prediction: Prediction
    truth: Candidate | None = None
    note: str = ""
    """Shown under the sentence, such as "miss, box IoU 0.12"."""


@dataclass(frozen=True)
class View:
    """One scene of a page. The answers' masks cover its V points."""

    name: str
    xyz: np.ndarray
    """[V, 3] metres, aligned frame."""
    rgb: np.ndarray
    """[V, 3] uint8."""
    answers: Sequence[Answer]


def write_page(path: Path | str, title: str, views: Sequence[View]) -> None:
    budget = min(MAX_SCENE_POINTS, MAX_PAGE_POINTS // max(len(views), 1))
    data = json.dumps([_describe_view(view, budget) for view in views], separators=(",", ":"))
    folder = files(__package__)

    def asset(name: str) -> str:
        return folder.joinpath(name).read_text(encoding="utf-8")

    page = Template(asset("page.html")).substitute(
        title=html.escape(title).encode("ascii", "xmlcharrefreplace").decode(),
        data=data.replace("<", "\\u003c"),  # so that no sentence can end the script element
        style=asset("page.css"),
        three=f"/*\n{asset('vendor/LICENSE')}*/\n{asset('vendor/three.min.js')}",
        script=asset("stage.js") + asset("page.js"),
    )
    write_text(Path(path), page)


def _describe_view(view: View, budget: int) -> dict:
    count = len(view.xyz)
    shown = np.sort(np.random.default_rng(0).choice(count, min(count, budget), replace=False))
    xyz = view.xyz[shown].astype(np.float64)
    low, size = xyz.min(axis=0), np.maximum(np.ptp(xyz, axis=0), 1e-3)
    return {
        "name": view.name,
        "low": low.tolist(),
        "size": size.tolist(),
        "bounds": np.quantile(xyz, [0.02, 0.98], axis=0).tolist(),
        "spacing": _spacing(xyz),
        "xyz": _pack(np.rint((xyz - low) / size * _STEPS).astype("<u2")),
        "rgb": _pack(view.rgb[shown].astype(np.uint8)) if (view.rgb != view.rgb[0]).any() else None,
        "answers": [
            {
                "text": answer.text,
                "note": answer.note,
                "truth": answer.truth and _describe_candidate(answer.truth, shown),
                "candidates": [
                    _describe_candidate(candidate, shown) | {"pieces": _pieces(answer, candidate)}
                    for candidate in answer.prediction.candidates
                ],
            }
            for answer in view.answers
        ],
    }


def _describe_candidate(candidate: Candidate, shown: np.ndarray) -> dict:
    return {
        "box": np.nan_to_num(candidate.box).tolist(),
        "score": float(np.nan_to_num(candidate.score)),
        "mask": _pack(np.packbits(candidate.mask[shown], bitorder="little")),
    }


def _pieces(answer: Answer, candidate: Candidate) -> list[tuple[str, str, float]]:
    """The sentence cut into (text, role, attention in 0-1). Browsers count characters differently."""
    roles = [(span, name) for name in ROLE_NAMES for span in getattr(answer.prediction.roles, name)]
    attention = candidate.word_attention or []
    strongest = max((weight for _, weight in attention), default=0) or 1
    cuts = sorted({0, len(answer.text)} | {edge for span, _ in (*roles, *attention) for edge in span})
    return [
        (
            answer.text[start:end],
            next((name for (first, last), name in roles if first <= start < last), ""),
            next(
                (float(weight / strongest) for (first, last), weight in attention if first <= start < last), 0
            ),
        )
        for start, end in pairwise(cuts)
    ]


def _spacing(xyz: np.ndarray) -> float:
    """The typical distance between neighbours on a surface, which sets the size of the dots."""
    from scipy.spatial import KDTree

    radius = KDTree(xyz, balanced_tree=False).query(xyz[:: len(xyz) // 2000 + 1], k=[9])[0]
    return float(np.clip(np.quantile(np.minimum(radius, 1), 0.6) * np.sqrt(np.pi / 8), 0.005, 0.1))


def _pack(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.tobytes(), 3)).decode()

import numpy as np
import pytest

from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.evaluation.f1 import F1Protocol
from mcln_sparse.evaluation.metrics import f1_score
from mcln_sparse.models.base import GroundingModel
from mcln_sparse.structures import Candidate, Prediction, Roles, Sentence
from tests.evaluation.test_overlap import VOCABULARY, boxes_on_a_line, scene_on_a_line


@pytest.mark.parametrize(
    ("ious", "at25", "at50"),
    [
        (np.zeros((0, 0)), 1, 1),  # nothing to find, and nothing found
        (np.zeros((2, 0)), 0, 0),
        (np.zeros((0, 2)), 0, 0),
        ([[0.25]], 1, 0),  # the threshold itself passes
        ([[0.9], [0.8]], 2 / 3, 2 / 3),  # a target is found only once
        ([[0.6, 0.6]], 2 / 3, 2 / 3),  # and a box finds only one
        ([[0.7, 0.6], [0.5, 0]], 1, 1),  # a greedy match would take 0.7, and leave 0
        ([[0.9, 0.3], [0.3, 0]], 1 / 2, 1 / 2),  # the sum of IoUs decides, not the number of hits
        ([[0.3, 0, 0], [0, 0, 0.5]], 4 / 5, 2 / 5),
    ],
)
def test_f1_on_cases_worked_on_paper(ious, at25, at50):
    assert [f1_score(np.array(ious), threshold) for threshold in (0.25, 0.5)] == pytest.approx([at25, at50])


class Scripted(GroundingModel):
    """A text is a key of `ANSWERS`, which lists each candidate's ends along x and its score."""

    forward, encode = None, id

    def predict(self, encoded, texts, top_k=1):
        ranked = [
            [
                Candidate(box=boxes_on_a_line(span)[0], score=score, mask=None)
                for *span, score in ANSWERS[text]
            ]
            for text in texts
        ]
        return [Prediction(candidates=candidates[:top_k], roles=Roles()) for candidates in ranked]


SPANS = [(2 * i, 2 * i + 1) for i in range(5)]
ANSWERS = {
    "unsure": [(0, 1, 0.4)],
    "one": [(0, 0.4, 0.9), (2, 3, 0.1)],
    "all": [(*span, 0.8) for span in SPANS] + [(20, 21, 0.2)],
}


def test_f1_is_averaged_over_sentences_and_within_subsets():
    cases = [
        ("unsure", (), "zt_wo_d"),  # 1 and 1
        ("one", (), "zt_w_d"),  # 0 and 0
        ("one", (0,), "st_w_d"),  # IoU 0.4: 1 and 0
        ("all", (0, 1, 2, 3, 4), "mt"),  # 1 and 1
        ("all", (0, 1, 2), "mt"),  # 2 x 3 / (5 + 3) = 0.75, twice
    ]
    rows = [
        Sentence(scene_id="room", object_ids=ids, ann_id="0", text=t, subsets=(s,)) for t, ids, s in cases
    ]
    protocol = F1Protocol("official", find_dataset("multi3drefer"), VOCABULARY)
    metrics = protocol.summarise(
        protocol.score_scene(Scripted({"class_names": []}), scene_on_a_line(*SPANS), rows)
    )
    assert metrics["f1"] == pytest.approx({"at25": 75, "at50": 55})
    assert {name: tuple(subset["f1"].values()) for name, subset in metrics["subsets"].items()} == {
        "zt_wo_d": (100, 100),
        "zt_w_d": (0, 0),
        "st_w_d": (100, 0),
        "mt": (87.5, 87.5),
    }
    assert protocol.main_metrics(metrics)["score"] == pytest.approx(65)

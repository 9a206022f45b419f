"""Every example of docs/extending.md, as the page shows it."""

import json
import re
from pathlib import Path

import pytest
from safetensors.torch import load_file

from mcln_sparse.cli import main
from mcln_sparse.training.log import read_entries

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"^## (.*)\n\n```python\n((?s:.*?))```", PAGE, re.MULTILINE))
NEW_WEIGHTS = {
    "A new loss, with its own head": "height_head.",
    "A new data set": "network.encoder.project_text.",  # it adds none, but must train those that read text
    "Another text encoder": "text_model.",
    "A new backbone": "network.backbone.layers.",
}
SMALL = "--demo --rooms.train 2 --rooms.tune 1 --rooms.val 1 --batch-size 4 --device cpu --precision fp32"


def test_the_page_has_four_short_examples():
    assert EXAMPLES.keys() == NEW_WEIGHTS.keys()
    assert max(len(code.splitlines()) for code in EXAMPLES.values()) <= 30


@pytest.mark.parametrize("title", NEW_WEIGHTS)
def test_an_example_trains_resumes_and_evaluates_after_a_move(title, tmp_path):
    config, run = tmp_path / "my_config.py", tmp_path / "run"
    config.write_text(EXAMPLES[title])
    weights = []
    for steps in ("1", "2"):
        assert main(["train", str(config), "--out", str(run), "--steps", steps, *SMALL.split()]) == 0
        saved = load_file(run / "last.safetensors")
        weights.append({key: saved[key].clone() for key in saved if key.startswith(NEW_WEIGHTS[title])})
    matrices = [key for key, value in weights[0].items() if value.dim() > 1]
    assert matrices
    for key in matrices:  # by more than weight decay would
        assert (weights[1][key] - weights[0][key]).abs().max() > 2e-6, key
    assert [entry["step"] for entry in read_entries(run / "log.jsonl")] == [1, 2]

    config.unlink()
    moved = run.rename(tmp_path / "moved")
    assert main(["evaluate", str(moved), "--trust-code", "--out", str(tmp_path / "results")]) == 0
    metrics = json.loads((tmp_path / "results" / "metrics.json").read_text())
    assert metrics["count"] > 0 and ("f1" if title == "A new data set" else "box") in metrics

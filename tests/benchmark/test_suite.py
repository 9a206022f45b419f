import json

import numpy as np
import pytest

from mcln_sparse.benchmark import inputs
from mcln_sparse.benchmark.suite import STORE_ROOMS
from mcln_sparse.cli import main
from mcln_sparse.text.tokens import Tokenizer


def test_the_inputs_are_no_smaller_than_those_the_release_was_timed_on():
    rooms = [inputs.dense_room(index) for index in range(STORE_ROOMS)]
    assert all(len(scene.xyz) == 150_000 and len(np.unique(scene.superpoints)) >= 576 for scene, _ in rooms)
    sentences = rooms[0][1]
    assert len({sentence.text for sentence in sentences}) == 64
    assert np.min([len(Tokenizer().encode(sentence.text).ids) for sentence in sentences]) >= 25


@pytest.mark.slow
def test_the_command_reports_what_it_was_asked_for(tmp_path, capsys):
    options = ["--only", "scene", "--configs", "mcln_pn2", "--json", str(tmp_path / "b.json")]
    assert main(["benchmark", *options]) == 0
    (row,) = json.loads((tmp_path / "b.json").read_text())["model"]
    assert (row["work"], row["config"]) == ("scene", "mcln_pn2")
    assert f"{row['speedup']:.1f}x" in capsys.readouterr().out

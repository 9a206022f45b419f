from pathlib import Path

import pytest

from mcln_sparse.cli import main
from mcln_sparse.evaluation.spread import spread_table
from mcln_sparse.training import compare
from mcln_sparse.training.run import Run

TINY = Path(__file__).parents[1] / "tiny.py"


@pytest.fixture
def command(tiny_run, tmp_path):
    def arguments(*rows_and_options):
        options = ["--data", tiny_run / "data", "--out", tmp_path, "--split", "tune"]
        quick = ["--optimisation.epochs", 0.1, "--data.validation-split", "none"]
        return ["compare", *map(str, [*rows_and_options, *options, *quick])]

    return arguments


def test_the_table_gives_the_mean_and_the_sample_deviation():
    table = spread_table(
        {"a": [{"miou": 10, "minutes": 1, "score": 0}, {"miou": 14, "minutes": 2, "score": 0}]}
    )
    assert [line.split() for line in table.splitlines()] == [
        ["config", "miou", "minutes"],
        ["a", "12.0", "±", "2.8", "1.5"],
    ]


def test_a_comparison_continues_without_repeating_a_run(command, tmp_path, monkeypatch, capsys):
    rows = (TINY, f"far='{TINY}' --model.rsa.radius 0.9")
    assert main(command(*rows, "--seeds", 0)) == 0
    trained, train = [], compare.train
    monkeypatch.setattr(
        compare, "train", lambda config, out, *a, **k: trained.append(out) or train(config, out, *a, **k)
    )
    assert main(command(*rows, "--seeds", 0, 3)) == 0

    assert trained == [tmp_path / "tiny/seed3", tmp_path / "far/seed3"]
    config = Run(tmp_path / "far/seed3").config
    assert (config.seed, config.model.rsa.radius) == (3, 0.9)
    assert "over 2 seeds" in capsys.readouterr().out
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")
    assert main(command(f"far='{TINY}'")) == 1 and "model.rsa.radius" in capsys.readouterr().err


def test_equal_time_sets_the_epochs_from_the_measured_pace(command, tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/pace.json").write_text('{"epochs_a_minute": 0.1}')
    assert main(command(TINY, "--seeds", 0, "--minutes", 2)) == 0
    assert Run(tmp_path / "tiny/seed0").config.optimisation.epochs == pytest.approx(0.2)


def test_unequal_budgets_are_refused(command, capsys):
    assert main(command(TINY, f"long='{TINY}' --optimisation.epochs 3")) == 1
    assert "not equal" in capsys.readouterr().err

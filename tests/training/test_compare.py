from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from mcln_sparse.cli import main
from mcln_sparse.data.store import Store
from mcln_sparse.evaluation.spread import spread_table
from mcln_sparse.models.optimisation import PlateauSchedule
from mcln_sparse.training import compare
from mcln_sparse.training.config import load_config
from mcln_sparse.training.log import read_entries
from mcln_sparse.training.run import Run
from tests.tiny import tiny_config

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


def test_demo_with_a_store_compares_at_laptop_size_on_that_store(command, tiny_run, tmp_path):
    options = ("--demo", "--data.dataset", "rooms", "--optimisation.global-batch", 4, "--seeds", 0)
    assert main(command("mcln_pn2", *options)) == 0
    run = Run(tmp_path / "mcln_pn2/seed0")
    assert run.config.model == load_config("mcln_pn2").for_laptop().model
    assert run.store_path == tiny_run / "data" and not (tmp_path / "data").exists()


def test_only_a_schedule_that_reads_the_scores_gets_validations(tiny_run, tmp_path):
    cosine = replace(tiny_config().optimisation, epochs=0.1)
    rows = {"cosine": cosine, "plateau": replace(cosine, schedule=PlateauSchedule())}
    configs = {label: replace(tiny_config(), optimisation=each) for label, each in rows.items()}
    compare.Comparison(out=tmp_path, store_path=tiny_run / "data", split="tune").run(configs, [0])
    assert [len(read_entries(tmp_path / label / "seed0/validation.jsonl")) for label in rows] == [0, 1]


def test_the_pace_leaves_out_what_only_the_first_epoch_costs(tiny_run, tmp_path, monkeypatch):
    seen, seconds = set(), []

    def step(self, batches, factor):
        sentences = b"".join(ids.tobytes() for ids in batches[0].texts.ids)
        seconds.append(2 if sentences in seen else 50)
        seen.add(sentences)

    monkeypatch.setattr(compare.TrainStep, "step", step)
    monkeypatch.setattr(compare, "time", SimpleNamespace(perf_counter=lambda: sum(seconds)))
    pace = compare.Comparison(out=tmp_path, store_path=None).measure_pace(
        tiny_config(), Store(tiny_run / "data")
    )
    assert pace == 60 / 2 / (Run(tiny_run).record.examples // 8)

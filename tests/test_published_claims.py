"""What the pages say of the published runs."""

from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_cluster_steps_fetch_roberta_before_it_is_needed():
    blocks = (ROOT / "README.md").read_text().split("```")[1::2]
    (steps,) = (block for block in blocks if "conda env create" in block)
    assert steps.index("doctor.py --download") < steps.index("prepare.py")


def test_the_readme_gives_the_figures_of_the_model_that_its_command_trains():
    readme = " ".join((ROOT / "README.md").read_text().split())
    single_stage = readme[readme.index("Single-stage MCLN") :].partition("Two-stage")[0]
    assert "54.30" in single_stage and "42.64" in single_stage and "57.17" not in single_stage


def test_the_training_page_lists_what_else_the_releases_scripts_do():
    page = " ".join((ROOT / "docs/training.md").read_text().split())
    assert "setting exactly" not in page
    for difference in ("Group-Free", "float32", "--checkpoint_path"):
        assert difference in page

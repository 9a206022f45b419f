"""What run.json holds, and the migration of older runs. Reading a run never changes its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcln_sparse.models.base import Metadata
from mcln_sparse.models.mcln.config import AdditionsConfig
from mcln_sparse.scans.alignment import SceneStatistics
from mcln_sparse.settings import CLASS_KEY, NonNegativeInt, PositiveInt

FORMAT_VERSION = 2
EARLIER_ADDITIONS = {
    "mcln_sparse_plus": AdditionsConfig(seed_supervision=3, anchor_cue=1, box_from_mask=1, trim_mask=True)
}
"""What shipped configs held in release 0.1.0. A run that began with these keeps them."""


@dataclass(frozen=True)
class Origin:
    """The weights that --init started a run from."""

    run: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    format: PositiveInt
    normaliser: PositiveInt
    store: str | None
    """Absolute, or relative to the run. None for a converted checkpoint."""
    examples: NonNegativeInt
    micro_batches: PositiveInt | None = None
    """Parts of one optimiser step, over all processes. None if that was not recorded."""
    origin: Origin | None = None
    origin_recorded: bool = True
    scenes: SceneStatistics
    metadata: Metadata


def record_from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    renamed = {"metadata" if key == "facts" else key: value for key, value in record.items()}
    return renamed | {"origin_recorded": False}


def config_from_version_1(plain: Any, code_folder: Path) -> Any:
    """Version 1 named classes by module path or absolute file path, and kept no copy of the user's file."""
    if not isinstance(plain, dict):
        return plain
    plain = {key: config_from_version_1(value, code_folder) for key, value in plain.items()}
    if ":" in str(plain.get("type")):
        source, _, name = plain.pop("type").rpartition(":")
        if source.endswith(".py") and (code_folder / Path(source).name).exists():
            source = Path(source).name
        plain[CLASS_KEY] = name if source.startswith("mcln_sparse.") else f"{source}:{name}"
    if "rsa" in plain and plain.get("text", {}).get("layers") == 12:
        plain["text"]["layers"] = None  # in MCLN, 12 was the default and meant all layers
    return plain

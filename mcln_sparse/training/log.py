"""What a run writes about its progress: log.jsonl, validation.jsonl and TensorBoard events."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcln_sparse.files import write_text

LOG, VALIDATION = "log.jsonl", "validation.jsonl"


class TrainingLog:
    def __init__(self, folder: Path, step: int, validated_step: int) -> None:
        """Drops what a killed job wrote after its last checkpoint, as those steps will run again."""
        from torch.utils.tensorboard import SummaryWriter

        self.folder = folder
        for name, last in ((LOG, step), (VALIDATION, validated_step)):
            kept = [
                json.dumps(entry) + "\n" for entry in read_entries(folder / name) if entry["step"] <= last
            ]
            write_text(folder / name, "".join(kept))
        self.events = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)

    def add_step(self, step: int, values: Mapping[str, float]) -> None:
        self._add(LOG, "train", step, values)

    def add_validation(self, step: int, values: Mapping[str, float]) -> None:
        self._add(VALIDATION, "validation", step, values)

    def close(self) -> None:
        self.events.close()

    def _add(self, name: str, section: str, step: int, values: Mapping[str, float]) -> None:
        with (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for key, value in values.items():
            self.events.add_scalar(f"{section}/{key}", value, step)


def read_entries(path: Path) -> list[dict[str, Any]]:
    """The whole lines of a log; a kill may have cut the last one short."""
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]

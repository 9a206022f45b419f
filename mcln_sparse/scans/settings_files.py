"""The optional NAME.json beside a scan or a capture."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from mcln_sparse.problems import reading
from mcln_sparse.scans.scan import Direction

_MAX_LABEL_CHARACTERS = 40
_SETTINGS: dict[str, tuple[type, ...]] = {"up": (str, list), "unit": (str,), "labels": (dict,)}


@dataclass(frozen=True)
class ScanSettings:
    up: Direction | None = None
    unit: str | None = None
    labels: dict[int, str] = field(default_factory=dict)


def read_settings(path: Path, holds_camera: bool = False) -> ScanSettings:
    """A single frame's file also holds its camera, whose keys are checked where that is read."""
    if not path.exists():
        return ScanSettings()
    opening = "Beside the camera, it may hold" if holds_camera else "It may hold only"
    with reading(path, opening + ' these: {"up": "y", "unit": "mm", "labels": {"3": "chair"}}.'):
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it is not a JSON object")
        if holds_camera:
            content = {key: content[key] for key in _SETTINGS if content.get(key) is not None}
        for key, value in content.items():
            if not isinstance(value, _SETTINGS.get(key, ())):
                raise ValueError(f"the key {key!r} is unknown or has the wrong kind of value")
        labels = {}
        for object_id, label in content.get("labels", {}).items():
            if not (
                isinstance(label, str)
                and any(map(str.isalpha, label))
                and len(label) <= _MAX_LABEL_CHARACTERS
            ):
                raise ValueError(
                    f"label {object_id} is not a name of up to {_MAX_LABEL_CHARACTERS} characters"
                )
            labels[int(object_id)] = " ".join(label.lower().replace("_", " ").split())
    return ScanSettings(content.get("up"), content.get("unit"), labels)

"""The run folder: config, the user's code, metadata of the training data, and weights."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from mcln_sparse.errors import UserError
from mcln_sparse.files import replacing, write_json
from mcln_sparse.models.base import GroundingModel, Metadata, ModelConfig, Precision
from mcln_sparse.scans.alignment import SceneStatistics
from mcln_sparse.text.normalise import NORMALISER_VERSION
from mcln_sparse.training.config import Config
from mcln_sparse.training.config_classes import ClassNames
from mcln_sparse.training.config_json import from_plain, to_plain
from mcln_sparse.training.devices import choose_device, choose_precision
from mcln_sparse.training.run_format import (
    FORMAT_VERSION,
    RunRecord,
    config_from_version_1,
    record_from_version_1,
)

CODE = "code"
DEMO_STORE = "data"
_LOCK = ".lock"
Weights = Literal["best", "last"]


class Run:
    """An existing run folder."""

    def __init__(self, path: str | Path, trust_code: bool = False) -> None:
        self.path = Path(path)
        self.classes = ClassNames(self.path / CODE if trust_code else None)
        if not is_run(self.path):
            raise UserError(
                f"{self.path} is not a run: it has no run.json. Name a folder made by `mcln train`, or make "
                "one from the authors' checkpoint with `mcln convert`."
            )
        record = self._read("run.json")
        for key, newest in (("format", FORMAT_VERSION), ("normaliser", NORMALISER_VERSION)):
            if isinstance(record.get(key), int) and record[key] > newest:
                raise UserError(f"{self.path} was made by a newer mcln-sparse. Upgrade to open it.")
        if record.get("format") == 1:
            record = record_from_version_1(record)
        self.record = from_plain(record, RunRecord, source=self.path / "run.json")

    @classmethod
    def create(
        cls,
        path: Path,
        config: Config,
        metadata: Metadata,
        statistics: SceneStatistics,
        store: Path | None = None,
        examples: int = 0,
        **details: Any,
    ) -> "Run":
        """`store` is where the run trains, and `evaluate`'s default. `details` are fields of `RunRecord`."""
        classes = ClassNames()
        settings = to_plain(config, classes)
        for name, source in classes.source_files().items():
            with replacing(path / CODE / name) as scratch:
                scratch.write_bytes(source.read_bytes())
        write_json(path / "config.json", settings)
        inside = store is not None and store.resolve() == (path / DEMO_STORE).resolve()
        record = RunRecord(
            format=FORMAT_VERSION,
            normaliser=NORMALISER_VERSION,
            store=DEMO_STORE if inside else str(store.resolve()) if store else None,
            examples=examples,
            scenes=statistics,
            metadata=metadata,
            **details,
        )
        write_json(path / "run.json", asdict(record))
        return cls(path, trust_code=True)

    def read_settings(self) -> dict[str, Any]:
        """The config as plain values, in the current format."""
        settings = self._read("config.json")
        return config_from_version_1(settings, self.path / CODE) if self.record.format == 1 else settings

    @cached_property
    def config(self) -> Config:
        return from_plain(self.read_settings(), Config, self.classes, self.path / "config.json")

    @property
    def metadata(self) -> Metadata:
        return self.record.metadata

    @property
    def scene_statistics(self) -> SceneStatistics:
        return self.record.scenes

    @property
    def store_path(self) -> Path | None:
        return self.path / self.record.store if self.record.store else None

    def weights_path(self, which: Weights | None = None) -> Path:
        """By default the best weights, or the last if none were validated."""
        for name in [which] if which else ["best", "last"]:
            if (path := self.path / f"{name}.safetensors").exists():
                return path
        raise UserError(f"{self.path} has no {which or 'saved'} weights yet. Train it further.")

    def save_weights(self, model: GroundingModel, which: Weights) -> None:
        write_tensors(self.path / f"{which}.safetensors", model.state_dict())

    def load_model(
        self,
        device: str | torch.device | None = None,
        precision: Precision | None = None,
        which: Weights | None = None,
    ) -> GroundingModel:
        """Ready to predict. The defaults are a GPU if there is one, and bf16 where the hardware has it."""
        device = choose_device(device)
        config = self.config.model if find_spec("MinkowskiEngine") else with_builtin_engine(self.config.model)
        model = config.build(self.metadata)
        model.precision = choose_precision(precision, device)
        path = self.weights_path(which)
        load_weights(model, read_tensors(path), path)
        return model.to(device).eval()

    def _read(self, name: str) -> dict[str, Any]:
        try:
            if isinstance(content := json.loads((self.path / name).read_bytes()), dict):
                return content
            raise ValueError("it is not a JSON object")
        except (OSError, ValueError) as error:
            raise UserError(f"{self.path / name} is damaged ({error}). Restore it from a copy.") from None


def with_builtin_engine(model: ModelConfig) -> ModelConfig:
    """Both engines compute the same from the same weights, so a run opens without MinkowskiEngine."""
    changes: dict[str, Any] = {
        name: replace(part, engine="builtin")
        for name, part in vars(model).items()
        if getattr(part, "engine", None) == "minkowski"
    }
    return replace(model, **changes)


def is_run(path: Path) -> bool:
    return (path / "run.json").exists()


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Hold a run folder, new or existing, against other writers. The lock dies with its process."""
    ours = (_LOCK, DEMO_STORE, CODE, "config.json", ".partial-config.json", ".partial-run.json")
    begun = (path / _LOCK).exists()
    foreign = path.is_file() or any(not begun or entry.name not in ours for entry in path.glob("*"))
    if foreign and not is_run(path):
        raise UserError(f"{path} holds something other than a run. Name a new or empty folder with --out.")
    path.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another job is writing {path}. Wait for it, or name another folder with --out."
        ) from None
    with held:
        yield


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    # safetensors refuses tensors that share memory, as tied weights do, so each is copied.
    content = save({key: value.detach().to("cpu", copy=True).contiguous() for key, value in tensors.items()})
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise UserError(
            f"Cannot write {path} ({error.strerror}). The last checkpoint is whole: make room, then run the "
            "same command again."
        ) from None


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from None


def load_weights(model: GroundingModel, weights: Mapping[str, Tensor], source: Path) -> None:
    shapes = [{key: value.shape for key, value in held.items()} for held in (model.state_dict(), weights)]
    if odd := sorted({key for key, _ in shapes[0].items() ^ shapes[1].items()}):
        raise UserError(
            f"{source} holds the weights of another model: {len(odd)} are missing, unknown or of another "
            f"shape, such as {odd[0]}. Use the config that they were trained with."
        )
    model.load_state_dict(weights)

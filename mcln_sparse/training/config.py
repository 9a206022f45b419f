"""A run's whole config, and the Python files that define one."""

import importlib.util
import itertools
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from mcln_sparse.datasets.base import Dataset
from mcln_sparse.datasets.custom import CustomDataset
from mcln_sparse.errors import UserError
from mcln_sparse.models.base import ModelConfig
from mcln_sparse.models.optimisation import Optimisation
from mcln_sparse.settings import NonNegativeInt, PositiveInt, Settings
from mcln_sparse.training.user_code import importable

CONFIG_MODULE_PREFIX = "mcln_config_"
_MODULE_NUMBERS = itertools.count()


@dataclass(frozen=True, kw_only=True)
class DataConfig(Settings):
    dataset: str | Dataset = "scanrefer"
    """To train and validate on: scanrefer, nr3d, sr3d, multi3drefer, own, own_NAME, rooms or an object."""
    also_train_on: tuple[str | Dataset, ...] = ()
    """Data sets whose training sentences are added."""
    validation_split: str = "val"


@dataclass(frozen=True, kw_only=True)
class DemoRooms(Settings):
    """How many built-in rooms --demo generates."""

    train: PositiveInt = 600
    tune: PositiveInt = 20
    """For validation during training."""
    val: PositiveInt = 60
    """Unseen until `evaluate`."""


@dataclass(frozen=True, kw_only=True)
class Config(Settings):
    model: ModelConfig
    data: DataConfig = DataConfig()
    optimisation: Optimisation = Optimisation()
    rooms: DemoRooms = DemoRooms()
    seed: NonNegativeInt = 0

    def for_demo(self) -> "Config":
        model, optimisation = self.model.for_demo()
        # A data set with a reader of its own can describe the built-in rooms.
        dataset = self.data.dataset if isinstance(self.data.dataset, CustomDataset) else "rooms"
        data = DataConfig(dataset=dataset, validation_split="tune")
        return replace(self, model=model, optimisation=optimisation, data=data)

    def for_laptop(self) -> "Config":
        """At laptop size, on its own data."""
        model, optimisation = self.model.for_laptop()
        return replace(self, model=model, optimisation=optimisation)


def shipped_configs() -> dict[str, Path]:
    """By bare name, such as "mcln_pn2" and "paper/nr3d"."""
    package = Path(__file__).parents[1]
    installed = package / "configs"
    folder = installed if installed.is_dir() else package.parent / "configs"
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.py"))
    }


def find_config(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_configs()
    if (path := shipped.get(name.removeprefix("configs/").removesuffix(".py"))) is None:
        raise UserError(
            f"There is no config {name!r}. Give a Python file, a run, or one of: {', '.join(shipped)}."
        )
    return path


def is_shipped(name: str) -> bool:
    return find_config(name).resolve() in map(Path.resolve, shipped_configs().values())


def run_config_file(path: Path) -> ModuleType:
    # Two files can have the same name, such as a config and its copy in a run.
    name = f"{CONFIG_MODULE_PREFIX}{next(_MODULE_NUMBERS)}_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if spec is None or spec.loader is None:
        raise UserError(f"{path} is not a Python file. A config is a .py file that defines `config`.")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        with importable(path.parent):
            spec.loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == spec.origin]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"The config has an error ({place}): {error}") from error
    return module


def load_config(name: str) -> Config:
    """The `config` of a Python file or of a shipped config."""
    path = find_config(name)
    config = getattr(run_config_file(path), "config", None)
    if not isinstance(config, Config):
        raise UserError(f"{path} must define `config = Config(...)`, as the shipped configs do.")
    return config


def override(config: Config, arguments: Sequence[str]) -> Config:
    """Apply command-line settings such as `--model.rsa.radius 0.3`. An unknown one ends the program."""
    if not arguments:
        return config
    import tyro

    markers = (tyro.conf.FlagConversionOff, tyro.conf.AvoidSubcommands)
    rules = tyro.constructors.ConstructorRegistry()
    # A data set is given by its name, unless the arguments set the fields of the config's own object.
    if not any(argument.startswith("--data.dataset.") for argument in arguments):
        by_name = tyro.constructors.PrimitiveConstructorSpec[str | Dataset](
            nargs=1,
            metavar="NAME",
            instance_from_str=lambda words: words[0],
            is_instance=lambda value: isinstance(value, str | Dataset),
            str_from_instance=lambda value: [value if isinstance(value, str) else value.name],
        )
        rules.primitive_rule(lambda info: by_name if info.type == str | Dataset else None)
    with rules:
        return tyro.cli(
            type(config), default=config, args=arguments, prog="mcln train CONFIG", config=markers
        )

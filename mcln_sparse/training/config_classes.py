"""How a run names the classes of its config, and finds them again.

A class of this package has its bare name, so it can move to another module. A user's class is
"file.py:Name" or "module:Name". The user's code is imported only if the user trusts it.
"""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from mcln_sparse.errors import UserError
from mcln_sparse.training.config import CONFIG_MODULE_PREFIX, run_config_file
from mcln_sparse.training.user_code import importable

PACKAGE = "mcln_sparse."
MODULES_WITH_CONFIGS = ("backbones.voxel_unet", "models.mcln.model", "models.reftransformer.model")
"""Importing these and `training.config` defines every config class of the package."""


class UntrustedCodeError(UserError):
    """The run names a class of the user's, and --trust-code was not given."""


class ClassNames:
    def __init__(self, code_folder: Path | None = None) -> None:
        """`code_folder` holds the user's files. Without it, nothing outside the package is imported."""
        self.code_folder = code_folder
        self.user_classes: dict[str, type] = {}
        """Those that were named or found so far. Finding one of them again imports nothing."""
        self._modules: dict[str, ModuleType] = {}

    def name(self, kind: type) -> str:
        if kind.__module__.startswith(PACKAGE):
            return kind.__name__
        from_file = kind.__module__.startswith(CONFIG_MODULE_PREFIX)
        source = _module_file(sys.modules[kind.__module__]).name if from_file else kind.__module__
        self.user_classes[name := f"{source}:{kind.__qualname__}"] = kind
        return name

    def find(self, name: str, base: type) -> type:
        if ":" not in name:
            return _package_class(name, base)
        short = Path(name).name  # runs of format 1 name the file by its whole path
        if short not in self.user_classes:
            self.user_classes[short] = self._import_class(name)
        kind = self.user_classes[short]
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise ValueError(f"{name} is not a {base.__name__}")
        return kind

    def source_files(self) -> dict[str, Path]:
        """By name: the files that define the user's classes, and the imported modules beside them."""
        own = {kind.__module__ for kind in self.user_classes.values() if "." not in kind.__module__}
        files = {_module_file(sys.modules[name]) for name in own}
        folders = {file.parent for file in files}
        for name, module in list(sys.modules.items()):
            if (file := _module_file(module)).parent in folders and file.name == f"{name}.py":
                files.add(file)
        # An installed package is not copied. The other machine must install it too.
        loose = (file for file in files if not {"site-packages", "__init__.py"} & set(file.parts))
        return {file.name: file for file in loose}

    def _import_class(self, name: str) -> type:
        source, _, class_name = name.rpartition(":")
        if self.code_folder is None:
            raise UntrustedCodeError(
                f"This run uses {class_name} from {source}, and opening it would run that code. "
                "If you trust it, pass --trust-code (in Python, trust_code=True)."
            )
        file = self.code_folder / source if source.endswith(".py") else None
        if file and not file.is_file():
            raise UserError(f"This run uses {source}, which is missing. Copy it into {self.code_folder}.")
        try:
            if source not in self._modules:
                with importable(self.code_folder):
                    self._modules[source] = run_config_file(file) if file else importlib.import_module(source)
            return getattr(self._modules[source], class_name)
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"This run uses {class_name} from {source}, which cannot be found: {error}"
            ) from error


def _package_class(name: str, base: type) -> type:
    for module in MODULES_WITH_CONFIGS:
        importlib.import_module(PACKAGE + module)
    family = [base]
    for kind in family:
        if kind.__name__ == name and kind.__module__.startswith(PACKAGE):
            return kind
        family += kind.__subclasses__()
    raise ValueError(f"this version of mcln-sparse has no {base.__name__} called {name}")


def _module_file(module: object) -> Path:
    # Reading an attribute of a lazy module could import much more.
    return Path(getattr(module, "__dict__", {}).get("__file__") or "")

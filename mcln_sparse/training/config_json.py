"""Configs as plain JSON. Reading one imports no code from outside this package unless the user allows it."""

import importlib
import inspect
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

from mcln_sparse.errors import UserError
from mcln_sparse.training.config import CONFIG_MODULE_PREFIX, run_config_file


def to_plain(value: Any, declared: Any = None) -> Any:
    """A field declared with an abstract type also records which class it holds."""
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    if not is_dataclass(value):
        return value
    kind: Any = type(value)
    plain = {}
    if inspect.isabstract(declared):
        from_file = kind.__module__.startswith(CONFIG_MODULE_PREFIX)
        source = sys.modules[kind.__module__].__file__ if from_file else kind.__module__
        plain["type"] = f"{source}:{kind.__name__}"
    hints = get_type_hints(kind)
    return plain | {f.name: to_plain(getattr(value, f.name), hints[f.name]) for f in fields(value)}


def from_plain(plain: Any, declared: Any, trust_code: bool) -> Any:
    """Fields that `plain` lacks take their defaults, so a run outlives the addition of a field."""
    if isinstance(plain, list):
        item = next(iter(getattr(declared, "__args__", ())), None)
        return tuple(from_plain(value, item, trust_code) for value in plain)
    if not isinstance(plain, dict):
        return plain
    plain = dict(plain)
    kind = _find_class(plain.pop("type"), declared, trust_code) if "type" in plain else declared
    kind = next(filter(is_dataclass, (kind, *getattr(kind, "__args__", ()))))
    hints = get_type_hints(kind)
    if unknown := plain.keys() - hints.keys():
        raise UserError(f"The run sets {min(unknown)!r}, which {kind.__name__} lacks. Upgrade mcln-sparse.")
    return kind(**{name: from_plain(value, hints[name], trust_code) for name, value in plain.items()})


def _find_class(reference: str, base: type, trust_code: bool) -> type:
    source, _, name = reference.rpartition(":")
    is_file = source.endswith(".py")
    if (is_file or not source.startswith("mcln_sparse.")) and not trust_code:
        raise UserError(
            f"This run uses {name} from {source}, and opening it would run that code. "
            "If you trust it, pass --trust-code (in Python, trust_code=True)."
        )
    try:
        kind = getattr(run_config_file(Path(source)) if is_file else importlib.import_module(source), name)
    except (ImportError, AttributeError) as error:
        raise UserError(f"This run uses {name} from {source}, which cannot be found: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UserError(f"This run's config names {reference}, which is no {base.__name__}.")
    return kind


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """A line for each setting in which two plain configs differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{path}: {old!r} in the run, {new!r} now"]
    keys = ["type"] if old.get("type") != new.get("type") else old | new
    return [
        line for key in keys for line in differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    ]


def class_references(plain: Any) -> set[str]:
    """Every class that a plain config names."""
    if not isinstance(plain, dict):
        return set().union(*map(class_references, plain)) if isinstance(plain, list) else set()
    return class_references(list(plain.values())) | ({plain["type"]} if "type" in plain else set())

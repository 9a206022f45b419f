"""Configs as plain JSON values. pydantic writes them, reads them and checks their ranges."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from pydantic import PydanticUserError, ValidationError
from pydantic_core import PydanticSerializationError

from mcln_sparse.errors import UserError
from mcln_sparse.settings import CLASS_KEY, adapter
from mcln_sparse.training.config import Config
from mcln_sparse.training.config_classes import ClassNames

T = TypeVar("T")

STORABLE = (
    "A config can hold numbers, strings, None, paths, other configs, and tuples and dicts of these. "
    "Declare each field's full type, such as dict[int, float]."
)


def to_plain(config: Config, classes: ClassNames | None = None) -> dict[str, Any]:
    """`classes` collects the user's classes that the config holds."""
    try:
        context = classes or ClassNames()
        return adapter(Config).dump_python(config, mode="json", context=context, warnings=False)
    except (PydanticSerializationError, PydanticUserError) as error:
        cause = str(error).splitlines()[0].rpartition("Error: ")[2].partition(". ")[0]
        raise UserError(f"A run cannot store this config: {cause}. {STORABLE}") from error


def from_plain(
    plain: Any, kind: type[T], classes: ClassNames | None = None, source: object = "The config"
) -> T:
    """Fields that `plain` lacks take their defaults, so a run still opens after a field is added."""
    try:
        return adapter(kind).validate_python(plain, context=classes or ClassNames())
    except ValidationError as error:
        # A field such as `str | Dataset` also reports that a data set with a bad value is not a string.
        errors = [each for each in error.errors() if each["loc"][-1:] != ("str",)] or error.errors()
        raise UserError(f"{source} is not valid:\n  " + "\n  ".join(map(_describe, errors))) from None


def checked(config: Config) -> Config:
    """The config as its run will read it back. Refuses values out of range, and all that would be lost."""
    classes = ClassNames()
    stored = from_plain(to_plain(config, classes), Config, classes)
    for name in classes.user_classes:
        if name.startswith("__main__:") or "." in name.rpartition(":")[2]:
            raise UserError(
                f"A later job could not find the class {name}. Define it at the top level of a config file "
                "or of a module that can be imported."
            )
    if lost := _changed_fields(config, stored, "config"):
        raise UserError(
            f"A run cannot store {', '.join(lost)}: it would be read back as something else. {STORABLE} "
            "To hold subclasses, a config class of your own must inherit from mcln_sparse.settings.Settings."
        )
    return stored


def differences(old: Any, new: Any, path: str = "") -> list[str]:
    """A line for each setting in which two plain configs differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{path}: {old!r} in the run, {new!r} now"]
    keys = [CLASS_KEY] if old.get(CLASS_KEY) != new.get(CLASS_KEY) else old | new
    return [
        line for key in keys for line in differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    ]


def _describe(error: Any) -> str:
    # pydantic also lists the members of a union that it tried, as in "function-wrap[read()]".
    field = ".".join(str(part) for part in error["loc"] if "[" not in str(part))
    if error["type"] == "unexpected_keyword_argument":
        return f"{field} is not a field. Check its spelling, or upgrade mcln-sparse."
    value = "" if isinstance(error["input"], dict) else f" is {error['input']!r}"
    return f"{field or 'Its content'}{value}: {error['msg']}."


def _changed_fields(given: Any, stored: Any, path: str) -> list[str]:
    """A list may come back as a tuple, if its field is declared so."""
    if is_dataclass(given) and type(given) is type(stored):
        pairs = {
            field.name: (getattr(given, field.name), getattr(stored, field.name)) for field in fields(given)
        }
        return [lost for name, pair in pairs.items() for lost in _changed_fields(*pair, f"{path}.{name}")]
    if isinstance(given, list | tuple) and isinstance(stored, tuple) and len(given) == len(stored):
        return [path] * any(_changed_fields(*pair, path) for pair in zip(given, stored, strict=True))
    return [] if given == stored else [path]

"""Import the modules that lie beside a user's config file."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_imported: dict[str, bytes] = {}
"""The source of each module that came from such a folder."""


def same_code(first: Path, second: Path) -> bool:
    """Whether two Python files differ only in comments and layout."""
    return len({ast.dump(ast.parse(path.read_bytes())) for path in (first, second)}) == 1


@contextmanager
def importable(folder: Path) -> Iterator[None]:
    """Two runs may each have a module of one name. Each gets its own, although Python caches by name."""
    files = {file.stem: file for file in folder.resolve().glob("*.py")}
    for name in files.keys() & _imported.keys():
        if files[name].read_bytes() != _imported[name]:
            sys.modules.pop(name, None)
    sys.path.insert(0, entry := str(folder.resolve()))
    try:
        yield
    finally:
        sys.path.remove(entry)
        for name, file in files.items():
            if getattr(sys.modules.get(name), "__dict__", {}).get("__file__") == str(file):
                _imported[name] = file.read_bytes()

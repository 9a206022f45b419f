"""Imports point down the table in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_package_imports_one_above_it():
    rows = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
    depth = {name: level for level, row in enumerate(rows) for name in re.findall(r"`(\w+)/`", row)}
    upwards = [
        f"{path.relative_to(ROOT)} imports {imported}"
        for package, level in depth.items()
        for path in (ROOT / "mcln_sparse" / package).rglob("*.py")
        for imported in re.findall(
            r"(?:from|import) mcln_sparse(?:\.| import )(\w+)", path.read_text("utf-8")
        )
        if depth.get(imported, level) < level
    ]
    assert {path.parent.name for path in ROOT.glob("mcln_sparse/*/__init__.py")} == depth.keys()
    assert upwards == []

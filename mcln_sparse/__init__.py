"""3D visual grounding: find the box and the mask of the object that a sentence describes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcln_sparse.inference.grounder import Grounder
    from mcln_sparse.scans.capture import Frame
    from mcln_sparse.scans.scan_files import read_scan

__all__ = ["Frame", "Grounder", "read_scan"]

_MODULES = {"Frame": "scans.capture", "Grounder": "inference.grounder", "read_scan": "scans.scan_files"}


def __getattr__(name: str) -> object:
    """Import torch only for those who ask for the model."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

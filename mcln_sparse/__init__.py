"""3D visual grounding: find the box and the mask of the object that a sentence describes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcln_sparse.inference.grounder import Grounder

__all__ = ["Grounder"]


def __getattr__(name: str) -> "type[Grounder]":
    """Import torch only for those who ask for the model."""
    if name != "Grounder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mcln_sparse.inference.grounder import Grounder

    return Grounder

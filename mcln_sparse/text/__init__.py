"""Sentences: one spelling, RoBERTa's tokens and the role of each word.

Importing this package loads neither torch nor spaCy.
"""

from mcln_sparse.text.parser import parse_roles

__all__ = ["parse_roles"]

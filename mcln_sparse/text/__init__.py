"""Sentences: normalisation, tokens, the text encoder and the role of each word.

Importing this package loads neither torch nor spaCy.
"""

from mcln_sparse.text.roles.parser import parse_roles

__all__ = ["parse_roles"]

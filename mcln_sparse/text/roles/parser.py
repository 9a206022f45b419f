"""Word roles from spaCy's parse of the normalised sentence."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from mcln_sparse.errors import UserError
from mcln_sparse.structures import Roles, Span
from mcln_sparse.text.normalise import Normalised, is_word, normalise
from mcln_sparse.text.roles import english
from mcln_sparse.text.roles.dependencies import assign_roles
from mcln_sparse.text.roles.target import find_target

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc, Token

PARSER_VERSION = 1
"""Raise it whenever some text gets other roles, so that `prepare` parses a store's sentences again."""
SPACY_MODEL = "en_core_web_sm"
MAX_WORDS = 256
"""Later words get no role: no model reads that far."""


def parse_roles(texts: Sequence[str]) -> list[Roles]:
    """The roles of each text's words, as character spans in the text as given.

    Texts that normalise alike get the same roles. A text with at least one word always has a main span.
    """
    from spacy.tokens import Doc

    if isinstance(texts, str):
        raise TypeError("parse_roles takes a list of texts: call parse_roles([text])")
    pipeline = _pipeline()
    sentences = {text: _first_words(normalise(text)) for text in dict.fromkeys(texts)}  # templates repeat
    docs = (Doc(pipeline.vocab, words=_replace_noun_can(sentence.words)) for sentence in sentences.values())
    parsed = pipeline.pipe(docs, batch_size=128)
    roles = dict(zip(sentences, map(_roles, parsed, sentences.values()), strict=True))
    return [roles[text] for text in texts]


def _first_words(sentence: Normalised) -> Normalised:
    first = next((index for index, word in enumerate(sentence.words) if is_word(word)), 0)
    kept = slice(first, first + MAX_WORDS)
    return Normalised(sentence.words[kept], sentence.spans[kept])


def _replace_noun_can(words: list[str]) -> list[str]:
    """Replace the noun "can" with "bin". spaCy reads it as a verb, which breaks the whole parse."""
    return ["bin" if word == "can" and _is_noun_can(words, i) else word for i, word in enumerate(words)]


def _is_noun_can(words: list[str], index: int) -> bool:
    """The verb follows a pronoun or opens a question, and a bare verb comes after it."""
    before = words[index - 1] if index else ""
    after = next((word for word in words[index + 1 :] if word != "not" and not word.endswith("ly")), "")
    if before in english.FUNCTION_WORDS - english.ARTICLES or after in ("be", "have", "i", "you", "we"):
        return False
    never_bare_verb = english.FUNCTION_WORDS | english.NEARNESS | english.RANKS
    return not is_word(after) or after in never_bare_verb or after.endswith(("s", "ed", "ing"))


def _roles(doc: Doc, sentence: Normalised) -> Roles:
    target = find_target(doc)
    if not target:
        return Roles()
    role_words = assign_roles(doc, target)
    auxiliary = role_words.others[0] if role_words.others else []

    def typed(words: Iterable[Token]) -> list[Span]:
        return sorted(sentence.spans[word.i] for word in words if is_word(word.text))

    return Roles(
        main=typed(target),
        attribute=typed(role_words.attribute),
        pronoun=typed(role_words.pronoun),
        relation=typed(role_words.relation),
        other=typed(word for other in role_words.others for word in other),
        auxiliary=typed(auxiliary),
        auxiliary_lemma=" ".join(
            "can" if sentence.words[word.i] == "can" else word.lemma_ for word in auxiliary
        ),
    )


@cache
def _pipeline() -> Language:
    import spacy

    try:
        return spacy.load(SPACY_MODEL, exclude=["ner", "senter"])
    except OSError as error:
        raise UserError(
            f"Word roles need spaCy's English model, {SPACY_MODEL}. Install it with `make extras`, "
            f"`conda install -c conda-forge spacy-model-{SPACY_MODEL}` or "
            f"`python -m spacy download {SPACY_MODEL}`."
        ) from error

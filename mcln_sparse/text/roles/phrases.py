"""Noun phrases, found from word order and function words first and from spaCy's tags second.

Descriptions are often fragments, which spaCy misreads: it takes "towel next to the sink" for a command.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcln_sparse.text.normalise import is_word
from mcln_sparse.text.roles import english

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_JOINERS = ("-", "/")
_PHRASE_ENDERS = english.CHOOSING | english.VIEWING | english.NEARNESS
_PARTICIPLES = ("VBG", "VBN", "VBD")


@dataclass(frozen=True)
class Phrase:
    """A noun with the determiners and modifiers before it."""

    first: Token
    head: Token

    @property
    def previous_word(self) -> str:
        """The word before the phrase."""
        return word_at(self.first, -1)


def find_phrases(doc: Doc) -> list[Phrase]:
    phrases = []
    start = 0
    while start < len(doc):
        stop = start + 1
        if _can_start_phrase(doc[start]):
            while stop < len(doc) and _continues(doc[stop]):
                stop += 1
            if (head := _head(list(doc[start:stop]))) is not None:
                while word_at(doc[start], -1) in english.DETERMINERS:
                    start -= 1
                phrases.append(Phrase(doc[start], head))
        start = stop
    return phrases


def with_compounds(noun: Token) -> list[Token]:
    """`noun`, after the nouns that form one name with it: "office chair", but not "brown chair"."""
    first = noun
    while first.i and _is_compound(first.nbor(-1)):
        first = first.nbor(-1)
    return list(noun.doc[first.i : noun.i + 1])


def names_object(noun: Token) -> bool:
    return not (is_among(noun, english.NOT_OBJECTS) or noun.like_num or len(noun.text) == 1)


def is_among(token: Token, words: frozenset[str]) -> bool:
    """Plurals count too."""
    return token.text in words or token.text.removesuffix("s") in words


def word_at(token: Token, offset: int) -> str:
    """A neighbour's text, or "" beyond either end."""
    return token.nbor(offset).text if 0 <= token.i + offset < len(token.doc) else ""


def _tag_at(token: Token, offset: int) -> str:
    return token.nbor(offset).tag_ if word_at(token, offset) else ""


def _is_content(word: str) -> bool:
    return is_word(word) and word not in english.FUNCTION_WORDS


def _follows_determiner(token: Token) -> bool:
    """Whether the word before can only open a noun phrase."""
    return word_at(token, -1) in english.DETERMINERS - {"this", "that"}


def _is_noun(token: Token) -> bool:
    return token.tag_.startswith("NN") and names_object(token)


def _is_adjective(token: Token) -> bool:
    return token.text in english.COLOURS or token.tag_ in ("JJ", "JJR", "JJS", "RBR", "RBS")


def _is_modifier(token: Token) -> bool:
    return _is_adjective(token) or token.tag_ in ("VBN", "VBD")


def _can_start_phrase(token: Token) -> bool:
    if not _is_content(token.text):
        return False
    if _follows_determiner(token):
        return True
    if token.text in _PHRASE_ENDERS:
        return False
    is_command = token.tag_ == "VB" and (
        word_at(token, 1) in english.DETERMINERS | {"and", "so"} or _tag_at(token, 1) == "TO"
    )
    if token.text in english.COMMANDS and word_at(token, 1) in english.FUNCTION_WORDS:
        return False
    return not is_command and token.tag_ not in ("VBZ", "RB", "MD")


def _continues(token: Token) -> bool:
    """Whether `token` belongs to the same phrase as the word before it."""
    before, after = token.nbor(-1), word_at(token, 1)
    if token.text in _JOINERS:
        return _is_content(after)
    if before.text in _JOINERS:
        return True
    more_follows = _is_content(after) and after not in _PHRASE_ENDERS
    if token.text == '"':
        return more_follows
    if token.text in (",", "and", "or"):  # "a large, round table"
        return _is_modifier(before) and before.text not in english.POSITIONS and more_follows
    if not _is_content(token.text) or before.text in english.PLACEHOLDERS:
        return False
    if token.text in _PHRASE_ENDERS and after in english.DETERMINERS:
        return False
    if token.text in english.NEARNESS and after in english.PREPOSITIONS:
        return False
    if not _is_noun(before):
        return token.tag_ != "VBZ" or _is_adjective(before) or before.like_num
    if token.text in english.NEARNESS | {"left", "right"}:
        return False
    if token.tag_ in (*_PARTICIPLES, "JJ"):  # "a leather covered chair"
        return more_follows and _tag_at(token, 1)[:2] in ("NN", "JJ") and token.text not in english.VIEWING
    return token.tag_.startswith("NN") or token.tag_ in ("VB", "VBP")


def _head(run: list[Token]) -> Token | None:
    """The noun of a run of words, which may end in words that follow it: "towel hanging"."""
    if is_among(run[-1], english.NOUN_SUBSTITUTES | english.PORTIONS) and not any(map(_is_noun, run[-2:-1])):
        return run[-1]
    nouns = [token for token in run if _is_noun(token)]
    while len(run) > 1 and (run[-1].tag_ in _PARTICIPLES or (nouns and _is_postmodifier(run[-1]))):
        run = run[:-1]
    # Whatever its tag, the last word is a noun where nothing else could be: "the oven", "towel by the door".
    last = run[-1]
    opens_sentence = word_at(run[0], -1) in ("", ".", "this") and last.tag_ not in ("VBN", "VBD")
    if names_object(last) and (_follows_determiner(run[0]) or opens_sentence or _is_noun(last)):
        return last
    nouns = nouns or [token for token in run if token.tag_.startswith("NN")]
    return nouns[-1] if nouns else None


def _is_postmodifier(token: Token) -> bool:
    """Whether a word after a noun describes it: "the chair, brown and wooden"."""
    return _is_adjective(token) or not _is_content(token.text)


def _is_compound(token: Token) -> bool:
    if token.text in english.COLOURS | english.RANKS | english.CHOOSING or not _is_content(token.text):
        return False
    if word_at(token, -1) == "-" or _is_adjective(token):
        return False
    return token.dep_ == "compound" or (_is_noun(token) and token.dep_ != "amod")

"""Gives the words around the target their roles, by the rules that MCLN takes from EDA.

The authors' weights were trained on these roles, so the rules are kept even where a linguist would differ.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from mcln_sparse.text.normalise import is_word
from mcln_sparse.text.roles import english
from mcln_sparse.text.roles.phrases import is_among, names_object, word_at

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_Kind = Literal["target", "object", "place"]
_MAX_DEPTH = 10
_MAX_RUN = 9
_SKIPPED_VERBS = ("VBN", "VBZ", "VBG")
_NOT_ATTRIBUTES = ("VBZ", "DT", "CC")


@dataclass
class Mention:
    """An object, a place or a pronoun."""

    root: Token
    heads: list[Token]
    """The root and its compounds."""
    modifiers: list[Token]
    extent: range
    kind: _Kind


@dataclass(frozen=True)
class RoleWords:
    """The words of each role but the main one. A word may be listed more than once."""

    attribute: list[Token]
    pronoun: list[Token]
    relation: list[Token]
    others: list[list[Token]]
    """The nouns of each other object."""


def assign_roles(doc: Doc, target: list[Token]) -> RoleWords:
    mentions = _mentions(doc, target)
    taken = {token.i for token in doc if not is_word(token.text) or token.text in english.PRONOUNS - {"this"}}
    taken.update(index for mention in mentions for index in mention.extent)
    by_root = {mention.root.i: mention for mention in mentions}
    relation = []
    for mention in mentions:
        if governor := _governor(mention.root, by_root):
            for owner in _owners(*governor, mention, by_root):
                words = _path(mention.root, *governor)
                taken.update(word.i for word in (*words, governor[0]))
                if owner.kind == "target":
                    relation += words
    own = [mention for mention in mentions if mention.kind == "target"]
    attribute = [word for mention in own for word in mention.modifiers + _predicate(mention.root, taken)]
    roles = (
        [word for word in attribute if word.tag_ not in _NOT_ATTRIBUTES],
        [word for mention in own[1:] for word in mention.heads],
        relation,
    )
    attribute, pronoun, relation = ([w for w in words if w not in target] for words in roles)
    return RoleWords(attribute, pronoun, relation, [m.heads for m in mentions if m.kind == "object"])


def _mentions(doc: Doc, target: list[Token]) -> list[Mention]:
    """The target first, then the rest in order."""
    noun = target[-1]
    mentions = [Mention(noun, target, _modifiers(noun), range(target[0].i, noun.i + 1), "target")]
    for chunk in doc.noun_chunks:
        root, extent = chunk.root, range(chunk.start, chunk.end)
        heads = [*(child for child in root.children if child.dep_ == "compound"), root]
        if noun.i in extent:
            mentions[0] = Mention(root, target, _modifiers(root), extent, "target")
            continue
        if root in target:
            continue
        kind: _Kind
        if root.text in english.PRONOUNS and root.i > noun.i:
            kind = "target"
        elif is_among(root, english.PLACES):
            kind = "place"
        elif root.pos_ != "PRON" and any(names_object(h) and not is_among(h, english.PARTS) for h in heads):
            kind = "target" if root.text == noun.text and word_at(root, -1) == "the" else "object"
        else:
            continue
        mentions.append(Mention(root, heads, _modifiers(root), extent, kind))
    return mentions


def _modifiers(root: Token) -> list[Token]:
    words = []
    for child in root.children:
        if child.dep_ in ("det", "nummod", "amod"):
            words.append(child)
        if child.dep_ == "amod":
            words += [word for word in child.children if word.dep_ == "amod"]
        if child.dep_ == "compound":
            words += [word for word in child.children if word.dep_ in ("amod", "compound")]
    return words


def _governor(root: Token, by_root: dict[int, Mention]) -> tuple[Token, bool] | None:
    """The nearest verb or mention above a mention in the dependency tree, and whether it is a verb."""
    if root.dep_ == "conj" and root.head.i not in by_root:
        return None
    token = root
    for _ in range(_MAX_DEPTH):
        parent = token.head
        if parent.i in by_root and token.dep_ != "conj":
            return parent, False
        if parent.dep_ == "conj" and parent.tag_ == "VBZ":
            return parent, True
        if token.dep_ == "ROOT" or (token.dep_ == "ccomp" and parent.dep_ == "ROOT"):
            return token, True
        token = parent
    return None


def _owners(governor: Token, is_verb: bool, mention: Mention, by_root: dict[int, Mention]) -> list[Mention]:
    """The mentions that `mention` says something about."""
    if not is_verb:
        return [by_root[governor.i]]
    subjects = [child.i for child in governor.children if child.dep_ in ("nsubj", "nsubjpass", "attr")]
    owners = [by_root[i] for i in subjects if i in by_root and i != mention.root.i]
    is_participle = governor.tag_ == "VBN" and governor.dep_ != "conj"
    if not owners and is_participle and governor.i > 0 and governor.nbor(-1).head != governor:
        return [next(iter(by_root.values()))]
    return owners


def _path(root: Token, governor: Token, is_verb: bool) -> list[Token]:
    """The words that lead from a mention up to its governor."""
    token = root.head.head if is_verb and root.dep_ == "conj" else root.head
    steps = []
    while token != governor and token.head != token:
        steps.append(token)
        token = token.head
    words = steps[:1]
    for step in steps[1:]:
        if step.tag_ not in _SKIPPED_VERBS:
            first = step.i
            while first > max(step.i - _MAX_RUN, 0) and step.doc[first - 1].head == step:
                first -= 1
            words += step.doc[first : step.i + 1]
    if is_verb and (not steps or governor.tag_ not in _SKIPPED_VERBS):
        words.append(governor)
    return words


def _predicate(root: Token, taken: set[int]) -> list[Token]:
    """What the sentence says of a mention in words that no mention or relation has taken."""
    following = [child for child in root.rights if child.i == root.i + 1 and child.dep_ == "prep"]
    if not following and root.head.dep_ != "ROOT":
        return []
    start = following[0] if following else root.head
    words = [] if start.i in taken else [start]
    pending = [start]
    while pending:
        free = [child for child in pending.pop().children if child.i not in taken and child.tag_ != "EX"]
        words += free
        pending += free
    return words if len(words) > 1 else []

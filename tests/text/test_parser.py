import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcln_sparse.errors import UserError
from mcln_sparse.structures import ROLE_NAMES, Roles
from mcln_sparse.text.normalise import is_word, normalise
from mcln_sparse.text.roles import english, parser

VOCABULARY = sorted(english.FUNCTION_WORDS | english.NOT_OBJECTS | english.CHOOSING) + 30 * [
    *("chair", "can", "the", "of", "standing", "go", ",", ".", "-", '"', "'s")
]
# The default run takes every sixth sentence of the larger sets.
STRIDES = [6, pytest.param(1, marks=pytest.mark.slow)]


def spelt(text, spans):
    return " ".join(text[start:end] for start, end in spans)


def stems(text):
    return {word.removesuffix("s") for word in re.findall(r"[a-z0-9]+", text.lower())}


def test_every_role_of_a_sentence(parse):
    text = "This is a brown Office Chair. It's under the kitchen cabinets, near a door."
    (roles,) = parse([text])
    assert spelt(text, roles.main) == "Office Chair"
    assert spelt(text, roles.attribute) == "brown"
    assert spelt(text, roles.pronoun) == "It"
    assert spelt(text, roles.relation) == "under near"
    assert spelt(text, roles.other) == "kitchen cabinets door"
    assert spelt(text, roles.auxiliary) == "kitchen cabinets"
    assert roles.auxiliary_lemma == "kitchen cabinet"


def test_spans_are_offsets_into_the_typed_text(parse):
    assert parse(["It's the brown chair near the door."])[0].main == [(15, 20)]


@pytest.mark.parametrize(
    ("text", "main"),
    [
        ("Bring me the theremin next to the oscilloscope", "theremin"),
        ("RED PALLET JACK NEXT TO THE LOADING DOCK!!!", "PALLET JACK"),
        ("go to the fire extinguisher by the exit", "fire extinguisher"),
        ("Can you find the soda can on the table?", "soda can"),
        ("you can see a mug on the shelf", "mug"),
        ("towel next to the sink", "towel"),
        ("Facing the window, it's the left-hand radiator.", "radiator"),
        ("don't pick the red chair, pick the blue stool", "stool"),
        ("Of the three lamps, the one by the bed", "lamps"),
        ("the taller of the two cabinets", "cabinets"),
        ("a pile of books on the desk", "books"),
        ("the chest of drawers by the bed", "chest"),
        ("the teacher's desk", "desk"),
        ("the lamp on this desk", "lamp"),
        ("there is a lamp on this desk", "desk"),
        ("the wall behind the sofa", "wall"),
        ("the one on the left", "one"),
        ("椅子", "椅子"),
    ],
)
def test_main_span(parse, text, main):
    assert spelt(text, parse([text])[0].main) == main


def test_a_trash_can_is_an_object_like_any_other(parse):
    text = "select the monitor that is far from the trash can"
    (roles,) = parse([text])
    assert (spelt(text, roles.relation), roles.auxiliary_lemma) == ("far from", "trash can")


@settings(max_examples=150)
@given(st.text() | st.lists(st.sampled_from(VOCABULARY)).map(" ".join))
def test_any_text_with_a_word_has_a_main_span(parse, text):
    (roles,) = parse([text])
    sentence = normalise(text)
    words = {span for word, span in zip(sentence.words, sentence.spans, strict=True) if is_word(word)}
    assert bool(roles.main) == bool(words)
    assert {span for name in ROLE_NAMES for span in getattr(roles, name)} <= words


def test_empty_and_huge_texts(parse):
    empty, huge = parse(["", "." * 300 + " the chair by the door" * 10_000])
    assert empty == Roles()
    assert huge.main == [(305, 310)]


def test_a_missing_model_gives_the_remedy(monkeypatch):
    monkeypatch.setattr(parser, "SPACY_MODEL", "en_core_absent")
    with pytest.raises(UserError, match="make extras"):
        parser._pipeline.__wrapped__()


@pytest.mark.parametrize("stride", STRIDES)
@pytest.mark.parametrize(("dataset", "floor"), [("scanrefer", 0.91), ("nr3d", 0.85), ("sr3d", 0.99)])
def test_the_main_span_names_the_target(parse, public_sentences, dataset, floor, stride):
    rows = public_sentences[dataset][:: 1 if dataset == "scanrefer" else stride]
    parses = parse([row.text for row in rows])
    named = [stems(spelt(r.text, p.main)) & stems(r.object_name) for r, p in zip(rows, parses, strict=True)]
    share = sum(map(bool, named)) / len(rows)
    print(f"{dataset}: {share:.2%} of {len(rows)}")
    assert share >= floor


@pytest.mark.parametrize("stride", STRIDES)
@pytest.mark.parametrize("dataset", ["scanrefer", "nr3d", "sr3d"])
def test_roles_agree_with_the_authors_parser(parse, reference_data, dataset, stride):
    lines = (reference_data / "public" / "release_parses.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if row["dataset"] == dataset][::stride]
    pairs = zip(rows, map(vars, parse([row["text"] for row in rows])), strict=True)
    same_noun = [
        (theirs, ours) for theirs, ours in pairs if list(ours["main"][-1]) == max(theirs["main"], default=0)
    ]

    def roles_of(word, roles):
        return {
            name
            for name in ROLE_NAMES
            for start, end in roles[name]
            if start < word.end() and word.start() < end
        }

    agree = [
        roles_of(word, theirs) == roles_of(word, ours)
        for theirs, ours in same_noun
        for word in re.finditer(r"\w+", theirs["text"])
    ]
    their_length, our_length = (
        sum(len(roles["main"]) for roles in side) for side in zip(*same_noun, strict=True)
    )
    print(f"{dataset}: {sum(agree) / len(agree):.2%} in {len(same_noun)}; main {our_length}/{their_length}")
    assert len(same_noun) >= 0.7 * len(rows)
    assert sum(agree) / len(agree) >= 0.9
    assert our_length <= 1.15 * their_length  # a longer span would name the target more easily

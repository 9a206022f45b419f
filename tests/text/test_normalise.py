import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcln_sparse.datasets.scanrefer import read_scanrefer
from mcln_sparse.text.normalise import normalise

PIECES = [
    "it",
    "Its",
    "ca",
    "n't",
    "'s",
    "’",
    "the",
    "cant",
    "let",
    "o'clock",
    "1",
    ".",
    "-",
    " ",
    "\u200b",
    "İ",
]
texts = st.text() | st.lists(st.sampled_from(PIECES)).map("".join)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("The chair.", "the chair ."),
        ("  THE\tchair\u00a0.\r\n", "the chair ."),
        ("It’s L-shaped (blue/gray)", "it is l - shaped ( blue / gray )"),
        ("it 's what you 're facing", "it is what you are facing"),
        ("doesn't, does n't, doesnt", "does not , does not , does not"),
        ("can't ca n't cannot won't", "can not can not can not will not"),
        ("its on its side", "it is on its side"),
        ("the vacant chair's leg", "the vacant chair 's leg"),
        ("1.5m away at 3 o'clock.", "1.5m away at 3 o'clock ."),
        ("the 'small' ｄｅｓｋ\x00", "the ' small ' desk"),
    ],
)
def test_spelling(typed, expected):
    assert normalise(typed).text == expected


@settings(max_examples=300)
@given(texts)
def test_is_idempotent_and_spans_are_in_order(text):
    once = normalise(text)
    assert normalise(once.text).words == once.words
    edges = [0, *(edge for span in once.spans for edge in span), len(text)]
    assert edges == sorted(edges)
    assert len(once.spans) == len(once.words) and all(start < end for start, end in once.spans)


def test_spans_point_into_the_text_as_typed():
    sentence = normalise("It's  the Chair.")
    assert sentence.text == "it is the chair ."
    assert sentence.spans == [(0, 2), (2, 4), (6, 9), (10, 15), (15, 16)]


def test_gives_the_text_that_the_authors_model_reads(reference_data, parity_data):
    rows = read_scanrefer(reference_data / "rooms" / "ScanRefer" / "ScanRefer_filtered_val.json")
    expected = [
        json.loads(line)["text"] for line in (parity_data / "rooms_val.jsonl").read_text().splitlines()
    ]
    assert [f"{normalise(row.text).text} . not mentioned" for row in rows] == expected


def test_descriptions_and_scanrefers_word_lists_normalise_alike(reference_data):
    (path,) = reference_data.glob("public/scanrefer/*.json")
    for row in json.loads(path.read_text()):
        assert normalise(row["description"]).text == normalise(" ".join(row["token"])).text


def test_importing_the_package_loads_nothing_slow():
    code = "import sys, mcln_sparse.text.tokens; assert not {'torch', 'spacy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

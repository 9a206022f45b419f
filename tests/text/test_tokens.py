import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
from huggingface_hub import try_to_load_from_cache
from hypothesis import given
from hypothesis import strategies as st

from mcln_sparse.errors import UserError
from mcln_sparse.structures import Roles
from mcln_sparse.text.normalise import normalise
from mcln_sparse.text.tokens import MAX_TOKENS, Tokenizer


@pytest.fixture(scope="module")
def whole_sentence_tokenizer(tokenizer):
    return tokenizers.Tokenizer.from_file(try_to_load_from_cache(tokenizer.name, "tokenizer.json"))


@pytest.mark.parametrize("case", ["single_stage", "two_stage", "detection_prompt"])
def test_ids_are_the_authors(tokenizer, parity_data, case):
    stored = np.load(parity_data / f"{case}.npz")
    text = str(stored["text"]).removesuffix(" . not mentioned")
    assert tokenizer.encode(text).ids.tolist() == stored["token_ids"].ravel().tolist()


@given(st.text(max_size=30))
def test_word_by_word_equals_the_whole_sentence(tokenizer, whole_sentence_tokenizer, text):
    text += " chair's <s>"
    expected = whole_sentence_tokenizer.encode(f"{normalise(text).text} . not mentioned").ids
    assert tokenizer.encode(text).ids.tolist() == expected


def test_maps_share_each_span_among_its_tokens(tokenizer):
    tokens = tokenizer.encode("It's a Nightstand!")  # <s> it is a night stand ! . not mentioned </s>
    maps = tokens.role_maps(Roles(main=[(7, 17)], pronoun=[(0, 2)], relation=[(2, 4), (2, 4)]))
    expected = np.zeros((5, 11), np.float32)
    expected[0, 4:6], expected[2, 1], expected[3, 2] = 0.5, 1, 2
    np.testing.assert_array_equal(maps, expected, strict=True)


def test_the_limit_is_exact(tokenizer):
    assert len(tokenizer.encode("chair " * (MAX_TOKENS - 5)).ids) == MAX_TOKENS
    with pytest.raises(UserError, match="255 tokens and the limit is 254"):
        tokenizer.encode("chair " * (MAX_TOKENS - 4))


@pytest.mark.parametrize(
    ("text", "cause"), [("", "empty"), (" ?! ", "empty"), (None, "5,000,000 characters")]
)
def test_refusals_are_short_and_name_the_cause(tokenizer, text, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        tokenizer.encode("lamp " * 1_000_000 if text is None else text)
    assert len(str(refusal.value)) < 200


def test_check_lists_every_problem(tokenizer):
    problems = tokenizer.check(["a chair", "...", "a lamp", "chair " * 300])
    assert [index for index, _ in problems] == [1, 3]


def test_survives_pickling(tokenizer):
    assert (
        pickle.loads(pickle.dumps(tokenizer)).encode("a").ids.tolist() == tokenizer.encode("a").ids.tolist()
    )


def test_a_folder_without_a_tokenizer_is_named(tmp_path):
    with pytest.raises(UserError, match=tmp_path.name):
        Tokenizer(str(tmp_path)).encode("a chair")


def test_offline_without_a_cache_gives_the_remedy(tmp_path):
    code = "from mcln_sparse.text.tokens import Tokenizer; Tokenizer().encode('a chair')"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert "UserError" in result.stderr.splitlines()[-1]
    assert "mcln doctor --download" in result.stderr

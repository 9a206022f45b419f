import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from mcln_sparse.errors import UserError
from mcln_sparse.structures import Roles
from mcln_sparse.text.encoder import TextEncoder, TextEncoderConfig
from mcln_sparse.text.normalise import normalise
from mcln_sparse.text.pretrained import load_pretrained
from mcln_sparse.text.roles.head import decode_roles
from mcln_sparse.text.tokens import Tokenizer

TEXTS = ["The chair.", "It's the L-shaped nightstand, 2.5 m from the café's door", "椅子 near \u0301 a bed"]


def load(name, dtype=torch.float32, **settings):
    return TextEncoder(TextEncoderConfig(name=str(name), **settings), torch.device("cpu"), dtype)


def token_ids(name):
    return [Tokenizer(str(name)).encode(text).ids for text in TEXTS]


def change_config(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def check_features(name):
    ids, reference = token_ids(name), AutoModel.from_pretrained(name, dtype=torch.float32, use_kernels=False)
    features = load(name).encode(ids)
    assert torch.equal(features, load(name).encode(ids)) and not features.requires_grad
    assert features.shape[2] == TextEncoderConfig(name=str(name)).width
    for rows, row_ids in zip(features, ids, strict=True):
        expected = reference(torch.from_numpy(row_ids)[None]).last_hidden_state[0]
        torch.testing.assert_close(rows[: len(row_ids)], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "roberta", "electra", "albert"])
def test_features_are_the_models_own_on_each_load(write_encoder, model_type):
    check_features(write_encoder(model_type))


def test_a_model_saved_in_half_precision_runs_in_float32(write_encoder):
    check_features(write_encoder(dtype=torch.float16))


def test_a_model_may_pad_with_its_last_token(write_encoder):
    check_features(write_encoder(pad_token_id=2))


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        pytest.param("distilbert/distilbert-base-uncased", marks=pytest.mark.slow),
        pytest.param("google-bert/bert-base-uncased", marks=pytest.mark.slow),
    ],
)
def test_published_models_give_their_own_tokens_and_features(name):
    expected = AutoTokenizer.from_pretrained(name)([f"{normalise(t).text} . not mentioned" for t in TEXTS])
    assert [ids.tolist() for ids in token_ids(name)] == expected.input_ids
    check_features(name)


def test_the_tokenizer_files_padding_and_truncation_are_ignored(write_encoder):
    tokenizer = Tokenizer(str(write_encoder()))
    assert tokenizer.encode("The chair").ids.tolist() == [1, 4, 5, 8, 6, 7, 2]
    assert len(tokenizer.encode("chair " * 200).ids) == 205


def test_roles_follow_word_pieces_and_skip_words_without_tokens(write_encoder):
    tokens = Tokenizer(str(write_encoder())).encode("the \u0301 bed \u0301")  # [CLS] the b ##e ##d . not ...
    maps = tokens.role_maps(Roles(main=[(6, 9)], other=[(4, 5)]))
    assert np.flatnonzero(maps.any(0)).tolist() == [2, 3, 4]
    assert decode_roles(torch.from_numpy(maps.T) - 0.1, tokens) == Roles(main=[(6, 9)])


def test_a_model_with_few_positions_lowers_the_limit(write_encoder):
    folder = write_encoder("roberta", max_position_embeddings=20, pad_token_id=1)
    longest = Tokenizer(str(folder)).encode("chair " * 12).ids
    assert load(folder).encode([longest], pad_token=True).shape == (1, 18, 16)
    with pytest.raises(UserError, match="18 tokens and the limit is 17"):
        Tokenizer(str(folder)).encode("chair " * 13)


@pytest.mark.parametrize("pad_token", [False, True])
def test_cached_features_are_those_of_each_sentence_alone(write_encoder, pad_token):
    folder = write_encoder()
    encoder, ids = load(folder), token_ids(folder)
    first, again = (encoder.encode_for_training(ids, [True, True, False], pad_token) for _ in range(2))
    padded = torch.tensor([[*ids[0], *[3] * pad_token]])
    expected = encoder.model(padded, attention_mask=padded != 3).last_hidden_state[0]
    assert torch.equal(first, again) and len(encoder.cache.offsets) == 2
    assert torch.equal(first[0, : len(expected)], expected)


def test_all_layers_run_unless_fewer_are_asked_for(write_encoder):
    folder = write_encoder("distilbert")
    assert [len(load(folder, layers=n).model.transformer.layer) for n in (1, None, 2)] == [1, 2, 2]
    with pytest.raises(UserError, match=r"layers is 12, but .* has only 2"):
        load(folder, layers=12)


def test_loading_needs_no_pooler_no_random_numbers_and_no_hub_kernels(write_encoder):
    path = write_encoder() / "model.safetensors"
    save_file({key: value for key, value in load_file(path).items() if "pooler" not in key}, path)
    state = torch.get_rng_state()
    model = load_pretrained(str(path.parent))
    assert torch.equal(state, torch.get_rng_state()) and not model.use_kernels
    assert not any("pooler" in key for key in model.state_dict())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"num_hidden_layers": 3}, "16 weights are missing"),
        ({"intermediate_size": 64}, "6 weights are missing or of another shape"),
        ({"model_type": "distilbert"}, "weights are missing"),
        ({"vocab_size": 10}, "its tokenizer has 82 tokens"),
        ({"pad_token_id": None}, "no pad_token_id"),
        ({"is_encoder_decoder": True}, "encoder-decoder"),
        ({"model_type": "unheard_of"}, "cannot read it"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(write_encoder, settings, cause):
    folder = write_encoder()
    change_config(folder, **settings)
    with pytest.raises(UserError, match=cause):
        load(folder)


def test_a_models_own_code_is_never_run(write_encoder):
    folder = write_encoder()
    (folder / "own.py").write_text("raise SystemExit('the code ran')")
    change_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    with pytest.raises(UserError, match="no code of its own"):
        load(folder)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("content", [None, b"cut short"])
def test_an_incomplete_folder_is_named(write_encoder, file, content):
    path = write_encoder() / file
    path.write_bytes(content) if content else path.unlink()
    with pytest.raises(UserError, match=path.parent.name):
        load(path.parent)

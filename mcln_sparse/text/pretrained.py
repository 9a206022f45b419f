"""Loads a Hugging Face text encoder with all of its weights, or refuses it."""

from functools import cache
from typing import Any

import torch
from safetensors import SafetensorError

from mcln_sparse.errors import UserError
from mcln_sparse.text.tokens import OFFLINE_REMEDY, Tokenizer

_NEEDED_SETTINGS = ("hidden_size", "num_hidden_layers", "vocab_size", "pad_token_id")


@cache
def read_architecture(name: str, layers: int | None) -> Any:
    """The model's `config.json`, cut to its first `layers` layers. No weights are loaded."""
    from transformers import AutoConfig

    architecture = _from_pretrained(AutoConfig, name)
    if architecture.is_encoder_decoder:
        raise _refusal(name, "it is an encoder-decoder model")
    if absent := [key for key in _NEEDED_SETTINGS if getattr(architecture, key, None) is None]:
        raise _refusal(name, f"its config.json has no {absent[0]}")
    if layers is not None:
        if layers > architecture.num_hidden_layers:
            raise UserError(
                f"--model.text.layers is {layers}, but {name!r} has only {architecture.num_hidden_layers}. "
                "Lower it, or leave it out to use all layers."
            )
        architecture.num_hidden_layers = layers
    return architecture


def load_pretrained(name: str, layers: int | None = None) -> Any:
    """The model's first `layers` layers, or all of them: on the CPU, in float32 and in evaluation mode."""
    from transformers import AutoModel

    architecture = read_architecture(name, layers)
    if (tokens := Tokenizer(name).vocabulary_size) > architecture.vocab_size:
        raise _refusal(name, f"its tokenizer has {tokens} tokens and its model {architecture.vocab_size}")

    # transformers draws the weights that the file lacks. That must not change a run's random numbers.
    with torch.random.fork_rng(devices=[]):
        model, report = _from_pretrained(
            AutoModel,
            name,
            config=architecture,
            dtype=torch.float32,
            use_kernels=False,  # otherwise, training on a GPU downloads kernels from the hub
            attn_implementation=None,  # config.json could name such a kernel too
            ignore_mismatched_sizes=True,  # they are refused below
            output_loading_info=True,
        )
    if hasattr(model, "pooler"):
        model.pooler = None  # only token features are used, and many files have no pooler
    not_loaded = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if random := sorted(not_loaded & model.state_dict().keys()):
        raise _refusal(name, f"{len(random)} weights are missing or of another shape, such as {random[0]}")
    _check_output(name, model)
    return model


@torch.no_grad()
def _check_output(name: str, model: Any) -> None:
    ids = torch.from_numpy(Tokenizer(name).raw_ids("the chair"))[None]
    try:
        features = model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
    except Exception as error:  # each architecture fails in its own way
        raise _refusal(name, f"it does not run on token ids alone ({error})") from error
    if features.shape != (*ids.shape, model.config.hidden_size):
        raise _refusal(name, "it does not give one vector of hidden_size values for each token")


def _from_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    from transformers import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    # Cached files come first: compute nodes are often offline, and asking the hub would hang there.
    for offline in (True, False):
        try:
            return auto_class.from_pretrained(
                name, local_files_only=offline, trust_remote_code=False, **options
            )
        except OSError as error:
            cause = error
        except (ValueError, SafetensorError) as error:
            raise _refusal(name, f"transformers cannot read it ({str(error).splitlines()[0]})") from error
    raise UserError(f"Cannot load the text encoder {name!r}. {OFFLINE_REMEDY}") from cause


def _refusal(name: str, reason: str) -> UserError:
    return UserError(
        f"Cannot use {name!r} as the text encoder: {reason}. Give --model.text.name a complete model like "
        "BERT or RoBERTa, which needs no code of its own."
    )

"""Frozen RoBERTa. It is no `nn.Module`, so its weights stay out of checkpoints and optimisers."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor, nn

from mcln_sparse.errors import UserError
from mcln_sparse.text.tokens import OFFLINE_REMEDY, Tokenizer

TEXT_WIDTH = 768
PAD_ID = 1


@dataclass(frozen=True, kw_only=True)
class TextEncoderConfig:
    name: str = Tokenizer.name
    """A Hugging Face name, or a folder that holds that model."""
    layers: int = 12
    """How many of its layers to run."""
    dropout: bool = False
    """Keep its dropout on in training, as the authors do. Features then cannot be cached."""


def load_roberta(config: TextEncoderConfig) -> Any:
    from transformers import RobertaModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    options: dict[str, Any] = {"add_pooling_layer": False, "num_hidden_layers": config.layers}
    # Cached files come first: compute nodes are often offline, and asking the hub would hang there.
    for offline in (True, False):
        try:
            model = RobertaModel.from_pretrained(config.name, local_files_only=offline, **options)
            return model.requires_grad_(False).eval()
        except OSError as error:
            cause = error
    raise UserError(f"Cannot load the text encoder {config.name!r}. {OFFLINE_REMEDY}") from cause


class FeatureCache:
    """Features by sentence, in a temporary file, so that memory does not grow with the data set."""

    def __init__(self) -> None:
        self.places: dict[bytes, int] = {}

    @cached_property
    def file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def put(self, ids: np.ndarray, features: Tensor) -> None:
        try:
            self.places[ids.tobytes()] = self.file.seek(0, 2)
            self.file.write(features.view(torch.uint8).numpy().tobytes())
            self.file.flush()
        except OSError as error:
            raise UserError(
                f"Cannot keep text features in {tempfile.gettempdir()} ({error.strerror}). Set TMPDIR to a "
                "folder with a few GB free for each process, and run the same command again."
            ) from None

    def get(self, ids: np.ndarray, dtype: torch.dtype) -> Tensor | None:
        if (place := self.places.get(ids.tobytes())) is None:
            return None
        self.file.seek(place)
        stored = bytearray(self.file.read(len(ids) * TEXT_WIDTH * dtype.itemsize))
        return torch.frombuffer(stored, dtype=dtype).view(len(ids), TEXT_WIDTH)


class TextEncoder:
    def __init__(self, config: TextEncoderConfig, device: torch.device, dtype: torch.dtype) -> None:
        self.config, self.device, self.dtype = config, device, dtype
        self.roberta = load_roberta(config).to(device)
        for module in self.roberta.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)  # once, where autocast would convert at every call
        self.cache = FeatureCache()

    @torch.no_grad()
    def encode(self, sentences: Sequence[np.ndarray], dropout: bool = False) -> Tensor:
        """[M, L, 768] last-layer features of M lists of token ids. No token attends to padding."""
        rows = [torch.from_numpy(ids) for ids in sentences]
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD_ID).to(self.device)
        if self.roberta.training != dropout:
            self.roberta.train(dropout)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            return self.roberta(ids, attention_mask=ids != PAD_ID).last_hidden_state.to(self.dtype)

    def encode_for_training(self, sentences: Sequence[np.ndarray], recurring: Sequence[bool]) -> Tensor:
        """Like `encode`, but a `recurring` sentence goes through RoBERTa only once."""
        if self.config.dropout:
            return self.encode(sentences, dropout=True)
        cached = {i: self.cache.get(ids, self.dtype) for i, ids in enumerate(sentences)}
        features = torch.zeros(len(sentences), max(map(len, sentences)), TEXT_WIDTH, dtype=self.dtype)
        for i, rows in cached.items():
            if rows is not None:
                features[i, : len(rows)] = rows
        missing = [i for i, rows in cached.items() if rows is None]
        # Rounding depends on the batch, and a resumed run starts with an empty cache. One sentence
        # at a time keeps resuming exact on the CPU; a GPU is not reproducible to the bit anyway.
        size = 1 if self.device.type == "cpu" else len(sentences)
        for chosen in (missing[start : start + size] for start in range(0, len(missing), size)):
            for i, padded in zip(chosen, self.encode([sentences[i] for i in chosen]).cpu(), strict=True):
                features[i, : len(sentences[i])] = rows = padded[: len(sentences[i])]
                if recurring[i]:
                    self.cache.put(sentences[i], rows)
        return features.to(self.device)

    def mean_features(self, names: Sequence[str]) -> Tensor:
        """[len(names), 768] float32: the mean over each name's tokens, <s> and </s> included."""
        sentences = list(map(Tokenizer(self.config.name).bare_ids, names))
        features = self.encode(sentences).float()
        return torch.stack([rows[: len(ids)].mean(0) for rows, ids in zip(features, sentences, strict=True)])

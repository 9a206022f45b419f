"""Token features from a Hugging Face text encoder, frozen or fine-tuned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mcln_sparse.defaults import TEXT_ENCODER
from mcln_sparse.settings import Positive, PositiveInt, Settings
from mcln_sparse.text.feature_cache import FeatureCache
from mcln_sparse.text.pretrained import load_pretrained, read_architecture
from mcln_sparse.text.tokens import Tokenizer


@dataclass(frozen=True, kw_only=True)
class TextEncoderConfig(Settings):
    name: str = TEXT_ENCODER
    """A Hugging Face name, or a folder that holds that model."""
    layers: PositiveInt | None = None
    """Run only this many of its first layers. None runs all."""
    learning_rate: Positive | None = None
    """Fine-tune it at this rate, such as 2e-5, and save its weights in the run. None keeps it frozen."""
    dropout: bool = False
    """Keep its dropout on in training, as the authors do. Features then cannot be cached."""

    @property
    def width(self) -> int:
        """The number of features of each token."""
        return read_architecture(self.name, self.layers).hidden_size

    def build_trainable(self) -> nn.Module | None:
        """The module to fine-tune, with its pretrained weights. None if the encoder is frozen."""
        return None if self.learning_rate is None else load_pretrained(self.name, self.layers)


class TextEncoder:
    """Runs `trainable`, which its caller owns, or else loads a frozen model.

    It is no `nn.Module`, so frozen weights stay out of checkpoints and optimisers.
    """

    def __init__(
        self,
        config: TextEncoderConfig,
        device: torch.device,
        dtype: torch.dtype,
        trainable: nn.Module | None = None,
    ) -> None:
        self.config, self.device, self.dtype = config, device, dtype
        self.model: Any = self._load_frozen() if trainable is None else trainable
        self.pad_id: int = read_architecture(config.name, config.layers).pad_token_id
        features_are_fixed = trainable is None and not config.dropout
        self.cache = FeatureCache(config.width, dtype) if features_are_fixed else None

    def _load_frozen(self) -> nn.Module:
        model = load_pretrained(self.config.name, self.config.layers).requires_grad_(False).to(self.device)
        for module in model.modules():
            if isinstance(module, nn.Linear):
                module.to(self.dtype)  # once, where autocast would convert at every call
        return model

    def encode(self, sentences: Sequence[np.ndarray], pad_token: bool = False) -> Tensor:
        """[M, L, width] last-layer features of M lists of token ids. `pad_token` adds one to each list."""
        return self._run(self._with_pad(sentences, pad_token), pad_token)

    def encode_for_training(
        self, sentences: Sequence[np.ndarray], recurring: Sequence[bool], pad_token: bool = False
    ) -> Tensor:
        """Like `encode`. A frozen encoder without dropout reads each `recurring` sentence only once."""
        sentences = self._with_pad(sentences, pad_token)
        if self.cache is None:
            return self._run(sentences, pad_token, self.config.dropout)
        cached = list(map(self.cache.get, sentences))
        features = torch.zeros(len(sentences), max(map(len, sentences)), self.cache.width, dtype=self.dtype)
        for i, rows in enumerate(cached):
            if rows is not None:
                features[i, : len(rows)] = rows
        missing = [i for i, rows in enumerate(cached) if rows is None]
        # Rounding depends on the batch, and a resumed run starts with an empty cache. One sentence
        # at a time keeps resuming exact on the CPU; a GPU is not reproducible to the bit anyway.
        size = 1 if self.device.type == "cpu" else len(sentences)
        for chosen in (missing[start : start + size] for start in range(0, len(missing), size)):
            computed = self._run([sentences[i] for i in chosen], pad_token).cpu()
            for i, padded in zip(chosen, computed, strict=True):
                features[i, : len(sentences[i])] = rows = padded[: len(sentences[i])]
                if recurring[i]:
                    self.cache.put(sentences[i], rows)
        return features.to(self.device)

    def mean_features(self, names: Sequence[str]) -> Tensor:
        """[len(names), width] float32: the mean over each name's tokens, special tokens included."""
        sentences = list(map(Tokenizer(self.config.name).raw_ids, names))
        features = self.encode(sentences).float()
        return torch.stack([rows[: len(ids)].mean(0) for rows, ids in zip(features, sentences, strict=True)])

    def _with_pad(self, sentences: Sequence[np.ndarray], pad_token: bool) -> Sequence[np.ndarray]:
        return [np.append(ids, self.pad_id) for ids in sentences] if pad_token else sentences

    def _run(self, sentences: Sequence[np.ndarray], pad_token: bool, dropout: bool = False) -> Tensor:
        """[M, L, width]. No token attends to padding, nor to the `pad_token` that ends each sentence."""
        rows = [torch.from_numpy(ids) for ids in sentences]
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=self.pad_id)
        # The mask comes from the lengths, because some models pad with their end-of-sentence token.
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) - pad_token for row in rows])[:, None]
        if self.model.training != dropout:
            self.model.train(dropout)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            output = self.model(input_ids=ids.to(self.device), attention_mask=mask.to(self.device))
        return output.last_hidden_state.to(self.dtype)

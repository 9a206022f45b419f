"""A frozen encoder's features, kept in a temporary file so that memory does not grow with the data set."""

import tempfile
from functools import cached_property
from typing import IO

import numpy as np
import torch
from torch import Tensor

from mcln_sparse.errors import UserError


class FeatureCache:
    """Maps a sentence's token ids [L] to its features [L, width]."""

    def __init__(self, width: int, dtype: torch.dtype) -> None:
        self.width, self.dtype = width, dtype
        self.offsets: dict[bytes, int] = {}

    @cached_property
    def file(self) -> IO[bytes]:
        return tempfile.TemporaryFile()

    def put(self, ids: np.ndarray, features: Tensor) -> None:
        try:
            self.offsets[ids.tobytes()] = self.file.seek(0, 2)
            self.file.write(features.view(torch.uint8).numpy().tobytes())
            self.file.flush()
        except OSError as error:
            raise UserError(
                f"Cannot keep text features in {tempfile.gettempdir()} ({error.strerror}). Set TMPDIR to a "
                "folder with a few GB free for each process, and run the same command again."
            ) from None

    def get(self, ids: np.ndarray) -> Tensor | None:
        if (offset := self.offsets.get(ids.tobytes())) is None:
            return None
        self.file.seek(offset)
        stored = bytearray(self.file.read(len(ids) * self.width * self.dtype.itemsize))
        return torch.frombuffer(stored, dtype=self.dtype).view(len(ids), self.width)

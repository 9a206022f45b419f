"""Reading other people's pickles without running what they name."""

import codecs
import pickle
from pathlib import Path
from typing import Any

import numpy as np

_NUMPY_MODULES = ("numpy.core.multiarray", "numpy._core.multiarray")
_ALLOWED: dict[tuple[str, str], Any] = {
    # An array is pickled as an empty one and its state, so the class itself need never be called.
    ("numpy", "ndarray"): None,
    **{(module, "_reconstruct"): lambda *_: np.empty(0, np.int8) for module in _NUMPY_MODULES},
    **{(module, "scalar"): lambda dtype, data: np.frombuffer(data, dtype)[0] for module in _NUMPY_MODULES},
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],  # bytes in protocol 2
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}; only plain values and arrays are read")
        return _ALLOWED[module, name]


def load_pickled_npy(path: Path) -> Any:
    """The object that `numpy.save` wrote, if it is made of plain values and arrays. Else `ValueError`."""
    with path.open("rb") as file:
        version = np.lib.format.read_magic(file)
        read_header = (
            np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        )
        try:
            shape, _, dtype = read_header(file)
            if shape != () or not dtype.hasobject:
                raise ValueError(f"it holds an array of shape {shape}, not one pickled object")
            return _ArrayUnpickler(file, encoding="latin1").load().item()
        except Exception as error:  # a damaged pickle can raise anything
            raise ValueError(str(error) or type(error).__name__) from error

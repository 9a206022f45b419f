"""The interface of a sparse-convolution engine."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from torch import Tensor

from mcln_sparse.sparse.voxels import Pyramid

EngineName = Literal["builtin", "minkowski"]


class Epilogue(NamedTuple):
    """What follows a convolution at inference: relu(output * scale + shift) + residual."""

    scale: Tensor
    """[out]."""
    shift: Tensor
    """[out]."""
    residual: Tensor | None
    """[voxels, out]."""

    def finish(self, scaled: Tensor) -> Tensor:
        """In place, on the output of a kernel that was multiplied by `scale`."""
        output = scaled.add_(self.shift).relu_()
        return output if self.residual is None else output.add_(self.residual)


class Engine(ABC):
    """Convolutions over one pyramid. Feature matrices have a row for each voxel, in the pyramid's order."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.pyramid = pyramid

    @abstractmethod
    def convolve(self, features: Tensor, kernel: Tensor, source: int, target: int) -> Tensor:
        """From `features` [voxels, in] on level `source` to [voxels, out] on level `target`.

        kernel: [offsets, in, out], with x the fastest axis of the offsets, as in MinkowskiEngine.
        Within a level it is 3 x 3 x 3 and centred. To the next level it is 2 x 2 x 2 with stride 2, and to
        the previous level it is the transpose of that.
        """

    def infer(self, features: Tensor, kernel: Tensor, source: int, target: int, epilogue: Epilogue) -> Tensor:
        """`convolve`, then the epilogue, with no gradient. An engine may fuse them."""
        return epilogue.finish(self.convolve(features, kernel * epilogue.scale, source, target))

"""Sparse layers, written once for both engines."""

import torch
from torch import Tensor, nn

from mcln_sparse.ops import batch_norm_relu
from mcln_sparse.sparse.builtin import BuiltinEngine
from mcln_sparse.sparse.engine import Engine, EngineName, Epilogue
from mcln_sparse.sparse.minkowski import MinkowskiEngine, import_minkowski


def load_engine(name: EngineName) -> type[Engine]:
    """Raises `UserError` if the engine is not installed."""
    if name == "minkowski":
        import_minkowski()
    return {"builtin": BuiltinEngine, "minkowski": MinkowskiEngine}[name]


class SparseLayer(nn.Module):
    """Convolution from level `source` to level `target`, batch norm and ReLU."""

    def __init__(self, in_width: int, out_width: int, source: int, target: int) -> None:
        super().__init__()
        self.source, self.target = source, target
        offsets = 27 if source == target else 8
        bound = (offsets * in_width) ** -0.5
        self.kernel = nn.Parameter(torch.empty(offsets, in_width, out_width).uniform_(-bound, bound))
        self.norm = nn.BatchNorm1d(out_width)

    def forward(self, features: Tensor, engine: Engine, residual: Tensor | None = None) -> Tensor:
        """[source voxels, in_width] to [target voxels, out_width]; `residual` is added last."""
        norm, levels = self.norm, (self.source, self.target)
        if norm.training or torch.is_grad_enabled():
            output = batch_norm_relu(engine.convolve(features, self.kernel, *levels), norm)
            return output if residual is None else output + residual
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        shift = norm.bias - norm.running_mean * scale
        return engine.infer(features, self.kernel, *levels, Epilogue(scale, shift, residual))


class ResidualBlock(nn.Module):
    """Two 3 x 3 x 3 layers. The input is added after the last ReLU, so inference is two fused calls."""

    def __init__(self, width: int, level: int) -> None:
        super().__init__()
        self.first = SparseLayer(width, width, level, level)
        self.second = SparseLayer(width, width, level, level)

    def forward(self, features: Tensor, engine: Engine) -> Tensor:
        return self.second(self.first(features, engine), engine, residual=features)


class Stage(nn.Module):
    """A layer that arrives on level `target`, then `depth` residual blocks there."""

    def __init__(self, in_width: int, out_width: int, source: int, target: int, depth: int) -> None:
        super().__init__()
        self.entry = SparseLayer(in_width, out_width, source, target)
        self.blocks = nn.ModuleList(ResidualBlock(out_width, target) for _ in range(depth))

    def forward(self, features: Tensor, engine: Engine, skip: Tensor | None = None) -> Tensor:
        features = self.entry(features, engine, residual=skip)
        for block in self.blocks:
            features = block(features, engine)
        return features

"""Muon (Jordan et al., 2024): momentum whose update of each weight matrix is made orthogonal.

torch's own takes only 2-D weights, one at a time and in bf16. This one also takes convolution kernels, and
works on all weights of one shape at once, in float32, which a CPU needs.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
UPDATE_SIZE = 0.2
"""The root mean square of an update, which is about AdamW's. So one learning rate serves both."""
MATRIX_SIDES = range(8, 8192)
"""A smaller side is a few outputs, and a larger one a table of word embeddings. AdamW updates those."""


def orthogonalise(matrices: Tensor) -> Tensor:
    """[n, rows, columns] with their singular values moved near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.AdamW):
    """Muon for weight matrices, and AdamW for all other parameters."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.dim() > 1:
                    by_shape[weight.shape[:-1].numel(), weight.shape[-1]].append(weight)
            for shape, weights in by_shape.items():
                if all(side in MATRIX_SIDES for side in shape):
                    directions = torch.stack([self.direction(weight).view(shape) for weight in weights])
                    rate = group["lr"] * UPDATE_SIZE * max(shape) ** 0.5
                    for weight, update in zip(weights, orthogonalise(directions), strict=True):
                        weight.mul_(1 - group["lr"] * group["weight_decay"])
                        weight.sub_(update.reshape_as(weight), alpha=rate)
                        weight.grad = None  # so that AdamW passes over it
        return super().step(closure)

    def direction(self, weight: Tensor) -> Tensor:
        """Nesterov's momentum."""
        assert weight.grad is not None
        state = self.state[weight]
        if "momentum" not in state:
            state["momentum"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).contiguous()

"""Batch norm whose statistics cover all processes."""

from typing import Any

import torch
from torch import Tensor, distributed, nn


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, group: Any) -> Tensor:
        ctx.group, values = group, values.clone()
        distributed.all_reduce(values, group=group)
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _SumOverProcesses.apply(gradient.contiguous(), ctx.group), None


class SyncedBatchNorm(nn.BatchNorm1d):
    """What `nn.SyncBatchNorm`, which runs only on GPUs, computes. Channels are axis 1."""

    process_group: Any

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        x = input.movedim(1, -1).double()
        rows = x.flatten(0, -2)
        moments = torch.stack([rows.sum(0), rows.square().sum(0), rows.new_full(rows.shape[1:], len(rows))])
        total, squares, count = _SumOverProcesses.apply(moments, self.process_group)
        mean = total / count
        variance = squares / count - mean**2
        with torch.no_grad():
            self.running_mean.lerp_(mean.float(), self.momentum)
            self.running_var.lerp_((variance * count / (count - 1).clamp(min=1)).float(), self.momentum)
            self.get_buffer("num_batches_tracked").add_(1)
        normed = (x - mean) * (variance + self.eps).rsqrt()
        if self.affine:
            normed = normed * self.weight + self.bias
        return normed.movedim(-1, 1).to(input.dtype)


def synchronise_batch_norms(model: nn.Module) -> None:
    # A group of their own keeps these reductions from queueing behind those of the gradients.
    group = distributed.new_group()
    if next(model.parameters()).is_cuda:
        nn.SyncBatchNorm.convert_sync_batchnorm(model, group)
        return
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.__class__, module.process_group = SyncedBatchNorm, group

"""Find the object that the sentence relates its target to, and tell every seed how far away it is.

MCLN must discover this from the target's loss alone, and in a short training it does not.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from mcln_sparse.models.mcln.encoder import Context
from mcln_sparse.models.mcln.layers import mlp, summarise
from mcln_sparse.models.mcln.losses import equal_shares

CUES = 3
TYPICAL_DISTANCE = 2.0
"""Metres. It centres the cues."""


class AnchorCue(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.find = mlp(width, width, 1)
        self.weigh = mlp(width, width, CUES * width)
        self.norm = nn.LayerNorm(width)

    def forward(self, context: Context) -> Context:
        logits = self.find(context.seeds).squeeze(-1).float()
        if context.fits is not None:
            logits = logits + context.fits[..., 1]
        with torch.autocast(logits.device.type, enabled=False):
            cues = anchor_cues(context.seed_xyz, logits.softmax(-1).detach())
        # The sentence decides what each cue means: "nearest" and "farthest" differ in their sign.
        meaning = self.weigh(summarise(context.text, context.texts.counted)).view(len(logits), CUES, -1)
        return replace(context, seeds=self.norm(context.seeds + cues @ meaning), anchor_logits=logits)


def anchor_cues(xyz: Tensor, shares: Tensor) -> Tensor:
    """[M, K, 3] from seeds [M, K, 3] in metres and their shares [M, K] of the anchor.

    The mean distance to the anchor; the distance to its middle, which is small between two anchors;
    and the height above that middle. None changes when the room is turned.
    """
    mean_distance = (torch.cdist(xyz, xyz) @ shares[..., None]).squeeze(-1)
    offsets = xyz - shares[:, None] @ xyz
    distances = torch.stack([mean_distance, offsets.norm(dim=-1)], -1) - TYPICAL_DISTANCE
    return torch.cat([distances, offsets[..., 2:]], -1)


def anchor_loss(logits: Tensor, seed_objects: Tensor, anchors: Tensor) -> Tensor:
    """−Σ y log softmax(logits), summed over sentences. logits, seed_objects: [M, K].

    y gives each of the `anchors` [M, objects] bool an equal share, which its seeds split evenly.
    """
    known = seed_objects.clamp(min=0).long()
    wanted = equal_shares(anchors.gather(1, known) & (seed_objects >= 0), known, anchors.shape[1])
    return -(wanted * logits.log_softmax(-1)).sum()

"""Tell each seed how well its class fits the sentence, and how it ranks among the other seeds that fit.

Ranks answer "leftmost", "highest" and "farthest from". Unlike distances they are bounded, so a poor fit
cannot win by lying far away.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mcln_sparse import ops
from mcln_sparse.models.mcln.encoder import Context
from mcln_sparse.models.mcln.layers import mlp, summarise
from mcln_sparse.models.mcln.segmentation import Segments
from mcln_sparse.structures import ROLE_NAMES

NOUNS = [ROLE_NAMES.index("main"), ROLE_NAMES.index("other")]
RANKS = 8
RANK_MARGIN = 0.15
"""Metres. Two seeds whose keys differ by less have the same rank."""


def ranks(keys: Tensor, shares: Tensor) -> Tensor:
    """[M, K, 2 n]: the sum of the `shares` [M, K] above, then below, each of the keys [M, K, n] in metres."""
    ordered, order = keys.mT.contiguous().sort(-1)
    below = F.pad(shares[:, None].expand_as(order).gather(2, order).cumsum(-1), (1, 0))
    limits = torch.cat([keys.mT + RANK_MARGIN, keys.mT - RANK_MARGIN], -1).contiguous()
    upper, lower = below.gather(2, torch.searchsorted(ordered, limits)).chunk(2, -1)
    return torch.cat([1 - upper, lower], 1).mT


class ClassCue(nn.Module):
    def __init__(self, width: int, text_width: int, classes: int) -> None:
        super().__init__()
        self.name_class = nn.Linear(text_width, classes)
        self.embed_fits = mlp(4, width, width)
        self.weigh = mlp(width, width, RANKS)
        self.embed_ranks = nn.Linear(RANKS + 1, width)
        self.point = mlp(width, width, 1)

    def fit(self, context: Context, segments: Segments, features: Tensor, roles: Tensor) -> Context:
        """Before the encoder. features: [M, L, text width]. roles: [M, 5, L]."""
        scene, nouns = context.texts.scene, roles[:, NOUNS]
        with torch.autocast(features.device.type, enabled=False):
            words = nouns / nouns.sum(-1, keepdim=True).clamp(min=1e-6) @ features.float()
            named = self.name_class(words).log_softmax(-1)  # [M, 2, C]
            classes = ops.gather_rows(segments.classes.detach(), segments.seeds).exp()[scene]
            fits = (classes @ named.detach().exp().mT + 1e-6).log() * nouns.any(-1)[:, None]  # [M, K, 2]
            fits = fits + 0.5 * segments.sizes.gather(1, segments.seeds).log()[scene, :, None]
            fits = fits.log_softmax(1)
            leads = fits - fits.amax(1, keepdim=True)
        seeds = context.seeds + self.embed_fits(torch.cat([leads / 4, leads.exp()], -1))
        return replace(context, seeds=seeds, fits=fits, named_class=named[:, 0])

    def rank(self, context: Context, segments: Segments) -> Context:
        """After the encoder, and after the anchor cue if there is one."""
        assert context.fits is not None
        target, anchor = context.fits.unbind(-1)
        centres = segments.centres[context.texts.scene]
        with torch.autocast(centres.device.type, enabled=False):
            logits = anchor if context.anchor_logits is None else context.anchor_logits.detach()
            distances = (centres - (2 * logits).softmax(-1)[:, None] @ centres).norm(dim=-1, keepdim=True)
            cues = ranks(torch.cat([centres, distances], -1), target.exp())
        # The sentence decides which ranks matter.
        weights = self.weigh(summarise(context.text, context.texts.counted)).float()
        vote = 4 * (cues * weights).sum(-1)
        seeds = context.seeds + self.embed_ranks(torch.cat([cues, vote[..., None] / 4], -1))
        return replace(context, seeds=seeds, target_logits=target + vote + self.point(seeds)[..., 0].float())


def pointing_loss(logits: Tensor, on_target: Tensor) -> Tensor:
    """−log of the probability of the seeds on a target, summed over sentences that have such. Both [M, K]."""
    counted = on_target.any(1)
    hit = logits.masked_fill(~on_target & counted[:, None], -torch.inf).logsumexp(1)
    return (logits.logsumexp(1) - hit).sum()

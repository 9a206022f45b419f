"""A small graph network over the superpoints, which reads the shape and the colour of each.

Superpoints are cut at the scan's full resolution, so they keep the small things that coarse voxels lose.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from mcln_sparse import ops
from mcln_sparse.backbones.base import Seeds
from mcln_sparse.models.mcln.batch import Scenes
from mcln_sparse.models.mcln.rsa import pool
from mcln_sparse.scans.points import MEAN_COLOUR

DESCRIPTORS = 31
PAIR_FEATURES = 8
NEIGHBOURS = 8
FAR_AWAY = 1e4
"""Metres. Superpoints without a point are put there, so that they are nobody's neighbour."""


class Shapes(NamedTuple):
    """The S superpoints of B scenes, as their sampled points show them. All float32."""

    sizes: Tensor
    """[B, S]: how many points each has; 0 for batch padding too."""
    surfaces: Tensor
    """[B, S, 9]: the centre in metres, the unit normal of either sign, and the mean colour."""
    half_extents: Tensor
    """[B, S, 2], metres: about how far each extends from its centre, sideways and upwards."""
    descriptors: Tensor
    """[B, S, 31]. None changes when the scene is mirrored, or turned about the vertical."""


@torch.no_grad()
def describe_superpoints(scenes: Scenes) -> Shapes:
    points, ids = scenes.points, scenes.superpoints
    means = pool(points, scenes)
    offsets = points - ops.gather_rows(means, ids)
    products = torch.cat([offsets.square(), offsets[..., :3] * offsets[..., [1, 2, 0]]], -1)
    moments = pool(products, scenes)  # xx, yy, zz, rr, gg, bb, xy, yz, zx
    variances, axes = torch.linalg.eigh(moments[..., [0, 6, 8, 6, 1, 7, 8, 7, 2]].unflatten(-1, (3, 3)))
    xx, yy, zz, xy = moments[..., [0, 1, 2, 6]].unbind(-1)
    middle, half_gap = (xx + yy) / 2, torch.hypot((xx - yy) / 2, xy)
    spreads = torch.cat(
        [variances, torch.stack([middle + half_gap, middle - half_gap, zz], -1), moments[..., 3:6]], -1
    )

    zeros = torch.zeros_like(zz)
    sizes = zeros.scatter_add(1, ids, torch.ones_like(points[..., 0]))
    ends = [zeros.scatter_reduce(1, ids, points[..., 2], end, include_self=False) for end in ("amin", "amax")]
    phases = means[..., 2:3] * means.new_tensor([2, 4, 8])
    grey = means.new_tensor(MEAN_COLOUR / 256)
    colour = (means[..., 3:] + grey).clamp(min=0.01)
    lighting = (points[..., 3:].mean(1, keepdim=True) + grey).clamp(min=0.01)
    descriptors = [
        (spreads.clamp(min=0).sqrt() + 0.005).log(),
        axes[..., 2, :].abs(),
        torch.stack([sizes.log1p(), *ends], -1),
        means[..., 2:],
        phases.sin(),
        phases.cos(),
        (colour / lighting).log(),
        (colour / colour.mean(-1, keepdim=True)).log(),
    ]
    surfaces = torch.cat([means[..., :3], axes[..., 0], means[..., 3:]], -1)
    half_extents = (3 * spreads[..., [3, 5]]).sqrt()  # of an even spread with that variance
    return Shapes(sizes, surfaces, half_extents, torch.cat(descriptors, -1))


def pair_features(offsets: Tensor, surfaces: Tensor, neighbours: Tensor) -> Tensor:
    """[T, k, 8]: the relative geometry and colour of `surfaces` [T, 9] and their `neighbours` [T, k].

    offsets: [T, k, 3], metres.
    """
    others = ops.gather_rows(surfaces[None], neighbours[None]).squeeze(0)
    # Channels first: sums over three contiguous planes are much faster than over a last axis of three.
    offset, other = offsets.permute(2, 0, 1).contiguous(), others.permute(2, 0, 1).contiguous()
    own = surfaces.T[..., None]
    squares, contrast = offset.square(), other[6:] - own[6:]
    features = [
        2 * offset[2],
        2 * (squares[0] + squares[1]).sqrt(),
        (squares.sum(0) + 4e-4).log() / 2,
        ((offset * own[3:6]).sum(0).abs() + 0.01).log() / 2,
        ((offset * other[3:6]).sum(0).abs() + 0.01).log() / 2,
        2 * (other[3:6] * own[3:6]).sum(0).abs(),
        3 * contrast.square().sum(0).sqrt(),
        contrast.sum(0),
    ]
    return torch.stack(features, -1)


class EdgeConvolution(nn.Module):
    """x ← x + MLP(x, max over neighbours of (A·x_neighbour + B·pair features)), after DGCNN."""

    def __init__(self, width: int) -> None:
        super().__init__()
        edge_width = width // 2
        self.neighbour = nn.Linear(width, edge_width, bias=False)
        self.pair = nn.Linear(PAIR_FEATURES, edge_width, bias=False)
        self.mix, self.output = nn.Linear(width + edge_width, width, bias=False), nn.Linear(width, width)
        self.edge_norm, self.norm = nn.BatchNorm1d(edge_width), nn.BatchNorm1d(width)

    def forward(self, x: Tensor, neighbours: Tensor, pairs: Tensor) -> Tensor:
        """x: [T, width]. neighbours: [T, k] int64. pairs: [T, k, 8]."""
        edges = ops.gather_rows(self.neighbour(x)[None], neighbours[None]).squeeze(0) + self.pair(pairs)
        pooled = ops.batch_norm_relu_max(edges, self.edge_norm)
        return x + self.output(
            ops.batch_norm_relu(self.mix(torch.cat([x, pooled.to(x.dtype)], -1)), self.norm)
        )


class SuperpointGraph(nn.Module):
    """A feature for each superpoint, from the backbone's, its own shape and its surroundings.

    The layers take turns at two graphs. In one a superpoint's neighbours are the nearest superpoints. In the
    other they are those under the nearest seeds, which reach further and find the wall behind a picture.
    """

    def __init__(self, width: int, dense_width: int, layers: int) -> None:
        super().__init__()
        self.from_backbone = nn.Linear(width + dense_width, width)
        self.standardise = nn.BatchNorm1d(DESCRIPTORS, affine=False)
        self.lift, self.norm = nn.Linear(DESCRIPTORS, 2 * width), nn.BatchNorm1d(2 * width)
        self.from_shape = nn.Linear(2 * width, width)
        self.layers = nn.ModuleList(EdgeConvolution(width) for _ in range(layers))
        self.from_scene = nn.Linear(width, width)
        self.output_norm = nn.LayerNorm(width)

    def forward(self, scenes: Scenes, seeds: Seeds, shapes: Shapes) -> Tensor:
        """[B, S, width]; zeros for a superpoint without points."""
        occupied, centres = shapes.sizes > 0, shapes.surfaces[..., :3].contiguous()
        # The scenes' occupied superpoints form one list of T rows, so padding enters no batch statistics.
        rows = occupied.flatten().nonzero()[:, 0]
        row_of = occupied.flatten().cumsum(0).view_as(occupied) - 1

        def packed(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, rows)

        def graph(nearest: Tensor, xyz: Tensor, xyz_rows: Tensor) -> tuple[Tensor, Tensor]:
            """Edges to the `nearest` [B, S, k] of the places `xyz` [B, n, 3], on the rows [B, n]."""
            neighbours = packed(ops.gather_rows(xyz_rows[..., None], nearest))[..., 0]
            offsets = packed(ops.gather_rows(xyz, nearest) - centres[:, :, None])
            return neighbours, pair_features(offsets, packed(shapes.surfaces), neighbours)

        places = centres.masked_fill(~occupied[..., None], FAR_AWAY)
        distances, nearest = ops.nearest_neighbours(places, centres, min(NEIGHBOURS, places.shape[1]))
        # In a scene with too few superpoints, each fills its spare edges with itself.
        near = graph(nearest.where(distances < FAR_AWAY, nearest[..., :1]), centres, row_of)
        nearest_seeds = ops.nearest_neighbours(seeds.xyz, centres, min(NEIGHBOURS, seeds.xyz.shape[1]))[1]
        far = graph(nearest_seeds, seeds.xyz, row_of.gather(1, scenes.superpoints.gather(1, seeds.indices)))

        given = ops.gather_rows(seeds.features, nearest_seeds[..., 0])
        if seeds.dense is not None:
            given = torch.cat([given, pool(seeds.dense, scenes).to(given.dtype)], -1)
        lifted = ops.batch_norm_relu(self.lift(self.standardise(packed(shapes.descriptors))), self.norm)
        x = self.from_backbone(packed(given)) + self.from_shape(lifted)
        scene = rows // occupied.shape[1]
        for index, layer in enumerate(self.layers):
            if index == len(self.layers) // 2:
                x = x + self.from_scene(ops.scatter_mean(x, scene, len(occupied))).index_select(0, scene)
            x = layer(x, *(far if index % 2 else near))
        x = self.output_norm(x)
        return x.new_zeros(occupied.numel(), x.shape[1]).index_copy(0, rows, x).view(*occupied.shape, -1)

"""Operators: one function each, with its CPU and CUDA kernels behind it."""

from mcln_sparse.ops.attentions import attention, spatial_attention
from mcln_sparse.ops.boxes import box_iou, generalized_box_iou
from mcln_sparse.ops.dispatch import plain_torch
from mcln_sparse.ops.layers import add_dropout_norm, batch_norm_relu, batch_norm_relu_max, dropout
from mcln_sparse.ops.points import ball_query, farthest_point_sample, gather_rows, nearest_neighbours
from mcln_sparse.ops.scatter import scatter_mean

__all__ = [
    "add_dropout_norm",
    "attention",
    "ball_query",
    "batch_norm_relu",
    "batch_norm_relu_max",
    "box_iou",
    "dropout",
    "farthest_point_sample",
    "gather_rows",
    "generalized_box_iou",
    "nearest_neighbours",
    "plain_torch",
    "scatter_mean",
    "spatial_attention",
]

"""MCLN with the voxel U-Net on the built-in engine, and our own additions (docs/results.md)."""

from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig
from mcln_sparse.models.mcln.config import AdditionsConfig
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.training.config import Config

additions = AdditionsConfig(segmentation=8, class_cue=1, anchor_cue=1, box_from_mask=1)
config = Config(model=MclnConfig(backbone=VoxelUNetConfig(engine="builtin"), additions=additions))

"""MCLN with the voxel U-Net on MinkowskiEngine, single-stage, on ScanRefer."""

from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.training.config import Config

config = Config(model=MclnConfig(backbone=VoxelUNetConfig(engine="minkowski")))

"""MCLN with PointNet++, single-stage, on ScanRefer."""

from mcln_sparse.backbones.pointnet2 import PointNet2Config
from mcln_sparse.models.mcln.model import MclnConfig
from mcln_sparse.training.config import Config

config = Config(model=MclnConfig(backbone=PointNet2Config()))

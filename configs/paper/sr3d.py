"""MCLN on Sr3D, with true boxes and a classifier's classes."""

from mcln_sparse.models.mcln.config import LossConfig
from mcln_sparse.training.recipes import referit3d

loss = LossConfig(language=1, role_mix=(0.625, 0.125, 0.125, 0.125), published_devices=2)
config = referit3d("sr3d", loss, epochs=140, milestones=(30, 40))

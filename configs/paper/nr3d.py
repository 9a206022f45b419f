"""MCLN on Nr3D, with true boxes and a classifier's classes."""

from mcln_sparse.models.mcln.config import LossConfig
from mcln_sparse.training.recipes import referit3d

config = referit3d("nr3d", LossConfig(language=1), epochs=240, milestones=(150,))

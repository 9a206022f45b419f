"""3DRefTransformer with the voxel encoder on the built-in engine, on Nr3D."""

from mcln_sparse.backbones.object_encoders import VoxelObjectsConfig
from mcln_sparse.models.reftransformer.model import RefTransformerConfig
from mcln_sparse.training.config import Config, DataConfig
from mcln_sparse.training.recipes import GROUPED_OPTIMISATION

config = Config(
    model=RefTransformerConfig(object_encoder=VoxelObjectsConfig(engine="builtin")),
    data=DataConfig(dataset="nr3d"),
    optimisation=GROUPED_OPTIMISATION,
)

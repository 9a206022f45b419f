"""The full 3DRefTransformer on Sr3D."""

from mcln_sparse.models.reftransformer.recipes import PUBLISHED_OPTIMISATION, PUBLISHED_SEED, published
from mcln_sparse.training.config import Config, DataConfig

config = Config(
    model=published(),
    data=DataConfig(dataset="sr3d"),
    optimisation=PUBLISHED_OPTIMISATION,
    seed=PUBLISHED_SEED,
)

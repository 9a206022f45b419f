"""3DRefTransformer's base model with absolute and relative positions."""

from mcln_sparse.models.reftransformer.recipes import PUBLISHED_OPTIMISATION, PUBLISHED_SEED, published
from mcln_sparse.training.config import Config, DataConfig

config = Config(
    model=published(contrastive=False, absolute_position=True, relative_position=True),
    data=DataConfig(dataset="nr3d"),
    optimisation=PUBLISHED_OPTIMISATION,
    seed=PUBLISHED_SEED,
)

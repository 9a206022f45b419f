"""The full 3DRefTransformer with the relation loss's weight as the paper prints it."""

from mcln_sparse.models.reftransformer.recipes import PUBLISHED_OPTIMISATION, PUBLISHED_SEED, published
from mcln_sparse.training.config import Config, DataConfig

config = Config(
    model=published(relations=3.3),
    data=DataConfig(dataset="nr3d"),
    optimisation=PUBLISHED_OPTIMISATION,
    seed=PUBLISHED_SEED,
)

"""The full 3DRefTransformer with three multimodal blocks."""

from mcln_sparse.models.reftransformer.recipes import PUBLISHED_OPTIMISATION, PUBLISHED_SEED, published
from mcln_sparse.training.config import Config, DataConfig

config = Config(
    model=published(multimodal_blocks=3),
    data=DataConfig(dataset="nr3d"),
    optimisation=PUBLISHED_OPTIMISATION,
    seed=PUBLISHED_SEED,
)

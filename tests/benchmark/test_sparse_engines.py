from dataclasses import replace

import torch

from mcln_sparse.backbones.voxel_unet import VoxelUNetConfig
from mcln_sparse.benchmark.sparse_engines import time_engines


def test_every_engine_is_compared_with_minkowski(require_extra):
    require_extra("MinkowskiEngine")
    config = replace(VoxelUNetConfig().for_demo(), seeds=8)
    rows = time_engines(
        lambda count: torch.rand(count, 6) * 2, "cpu", point_counts=[99], repeats=1, config=config
    )
    assert [(row["work"], row["engine"], row["precision"]) for row in rows] == [
        (work, *contender)
        for work in ("forward", "forward+backward")
        for contender in (("minkowski", "fp32"), ("builtin", "fp32"), ("builtin", "bf16"))
    ]
    assert rows[0]["speedup"] == 1 and rows[1]["speedup"] == rows[0]["seconds"] / rows[1]["seconds"]

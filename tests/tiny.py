"""The smallest MCLN that still has every part. It is also a config file."""

from dataclasses import replace

from mcln_sparse.models.mcln.config import ExamplesConfig, InputConfig, LossConfig, TransformerConfig
from mcln_sparse.training.config import DemoRooms, load_config


def tiny_config(name="mcln_pn2", dropout=0.1, box_stream="none", **changes):
    config = load_config(name).for_demo()
    transformer = TransformerConfig(
        width=32, heads=2, feed_forward=32, encoder_layers=1, decoder_layers=1, mask_layers=1, queries=16,
        dropout=dropout, head_dropout=dropout, mask_dropout=dropout,
    )  # fmt: skip
    inputs = InputConfig(points=1024, box_stream=box_stream)
    examples = ExamplesConfig(prompts_per_scene=4, resample=True)
    additions = replace(config.model.additions, class_dropout=dropout)
    model = replace(
        config.model,
        transformer=transformer,
        inputs=inputs,
        examples=examples,
        loss=LossConfig(),
        additions=additions,
    )
    return replace(
        config,
        model=replace(model, **changes),
        optimisation=replace(config.optimisation, global_batch=8, micro_batch=8, epochs=2),
        rooms=DemoRooms(train=3, tune=1, val=3),
    )


config = tiny_config()

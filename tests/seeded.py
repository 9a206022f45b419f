"""The untrained weights behind tests/data/parity: each tensor is drawn from a seed made of its name."""

import json
import zlib

import numpy as np
import torch

GAINS = {
    "swa_layers.2.attn.in_proj_weight": 12.0, "swa_layers.2.attn.out_proj": 0.05,
    "butd_class_embeddings": 20.0, "backbone_net": 1.4, "in_proj_weight": 1.5, "w_qs": 1.5, "w_ks": 1.5,
    "out_proj": 0.25, ".fc.": 0.25, "ffn": 0.7, "lang_cond_fc": 0.5, "position_embedding_head": 0.6,
    "size_pred_head.net.8": 0.2, "center_residual_head.net.8": 0.2, "x_mask.4": 0.8, "rel_encoder": 0.5,
}  # fmt: skip
BOX_STREAM = ("class_embeddings", "box_embeddings", ".cross_d.", ".norm_d.")


def draw(name, shape):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(100)
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) > 1:
        gain = next((gain for part, gain in GAINS.items() if part in name), 1.0)
        values = gain * noise / np.sqrt(np.prod(shape[1:]))
    elif name.endswith("weight"):
        values = 1 + 0.1 * noise
    else:
        values = 0.8 * ("size_pred_head.net.8.bias" in name) + 0.05 * noise
    return torch.from_numpy(values.astype(np.float32))


def release_weights(folder):
    fitted = np.load(folder / "fitted.npz")
    layout = json.loads((folder / "layout.json").read_text())
    return {
        name: torch.from_numpy(fitted[name]) if name in fitted else draw(name, shape)
        for name, shape in layout.items()
    }


def without_box_stream(weights):
    return {name: value for name, value in weights.items() if not any(part in name for part in BOX_STREAM)}

"""The layout of the authors' checkpoint, and where each of its weights goes in ours."""

import re
from collections.abc import Mapping

from torch import Tensor

from mcln_sparse.backbones import pointnet2
from mcln_sparse.errors import UserError

DEAD = re.compile(
    r"text_query_proj\.|swa_layers\.\d\.norm\.|decoder\.\d\.norm1\."
    r"|text_encoder\.(pooler\.|embeddings\.position_ids)"
)
"""Weights that the authors' forward pass never uses."""

_EMBEDDING = {"lift": "position_embedding_head.0", "norm": "position_embedding_head.1"}
_EMBEDDING |= {"output": "position_embedding_head.3"}
_SPATIAL = {"query": "w_qs", "key": "w_ks", "value": "w_vs", "output": "fc", "gate": "lang_cond_fc"}
_SPATIAL |= {"norm": "layer_norm"}
_KPS = {"hidden.0": "conv1", "norms.0": "bn1", "hidden.1": "conv2", "norms.1": "bn2", "output": "conv3"}
_HEAD = {"hidden.0": "0", "norms.0": "1", "hidden.1": "4", "norms.1": "5", "output": "8"}
_HEAD_NAMES = {"centre": "center_residual_head", "size": "size_pred_head", "position": "sem_cls_scores_head"}
_PACKED = ("query", "key", "value")


def _module_names() -> dict[str, str]:
    """Their name for each of our modules outside the backbone."""
    names: dict[str, str] = {}

    def add(ours: str, theirs: str, parts: Mapping[str, str]) -> None:
        names.update({f"{ours}.{our}": f"{theirs}.{their}" for our, their in parts.items()})

    def attention(name: str, norm: str) -> dict[str, str]:
        return dict.fromkeys(_PACKED, f"{name}.in_proj") | {"output": f"{name}.out_proj", "norm": norm}

    def feed_forward(name: str, norm: str) -> dict[str, str]:
        return {"expand": f"{name}.0", "output": f"{name}.3", "norm": norm}

    for ours, theirs in {
        "encoder.project_text": "text_projector",
        "box_branch.embed_queries": "contrastive_align_projection_image",
        "box_branch.embed_tokens": "contrastive_align_projection_text",
        "rsa.embed_seeds": "x_mask",
        "rsa.embed_offsets": "rel_encoder",
        "mask_branch.embed_queries": "x_query",
        "mask_branch.text_share": "out_score",
    }.items():
        add(ours, theirs, {index: index for index in "0124"})
    names["encoder.box_embedding.classes"] = "butd_class_embeddings"
    names["encoder.box_embedding.project_class"] = "class_embeddings"
    names["box_branch.project_query"] = "decoder_query_proj"
    names["mask_branch.norm"] = "out_norm"
    add("encoder.position", "pos_embed", _EMBEDDING)
    add("encoder.box_embedding.geometry", "box_embeddings", _EMBEDDING)
    add("box_branch.kps", "points_obj_cls", _KPS)
    for i in range(3):
        ours, theirs = f"encoder.layers.{i}", f"cross_encoder.layers.{i}"
        add(f"{ours}.seeds_self", f"{theirs}.self_attention_visual", _SPATIAL)
        add(f"{ours}.text_self", f"{theirs}.self_attention_lang", attention("self_attn", "norm1"))
        for part, tag in {"text_to_seeds": "lv", "seeds_to_text": "vl", "seeds_to_boxes": "d"}.items():
            add(f"{ours}.{part}", f"{theirs}.cross_layer", attention(f"cross_{tag}", f"norm_{tag}"))
        for part, tag in {"text_feed_forward": "lv", "seeds_feed_forward": "vl"}.items():
            add(f"{ours}.{part}", f"{theirs}.cross_layer", feed_forward(f"ffn_{tag}", f"norm_{tag}2"))
        add(f"mask_branch.layers.{i}", f"swa_layers.{i}", attention("attn", "norm"))
        add(f"mask_branch.layers.{i}.feed_forward", f"swa_ffn_layers.{i}", feed_forward("net", "norm"))
    for i in range(6):
        ours, theirs = f"box_branch.layers.{i}", f"decoder.{i}"
        add(f"{ours}.position", f"{theirs}.self_posembed", _EMBEDDING)
        add(f"{ours}.queries_self", f"{theirs}.self_attn", _SPATIAL)
        for part, tag in {"to_text": "l", "to_boxes": "d", "to_seeds": "v"}.items():
            add(f"{ours}.{part}", theirs, attention(f"cross_{tag}", f"norm_{tag}"))
        add(f"{ours}.feed_forward", theirs, feed_forward("ffn", "norm2"))
    for i, theirs in enumerate(["proposal_head", *(f"prediction_heads.{i}" for i in range(6))]):
        for our_net, their_net in _HEAD_NAMES.items():
            add(f"box_branch.heads.{i}.{our_net}", f"{theirs}.{their_net}.net", _HEAD)
    return names


_MODULE_NAMES = _module_names()


def release_key(key: str) -> str:
    """Their key for one of `Network`'s. Three of ours share each packed attention matrix."""
    if key.startswith("backbone."):
        return "backbone_net." + pointnet2.release_key(key.removeprefix("backbone."))
    module, _, leaf = key.rpartition(".")
    theirs = _MODULE_NAMES[module]
    return f"{theirs}_{leaf}" if theirs.endswith("in_proj") else f"{theirs}.{leaf}"


def translate(theirs: Mapping[str, Tensor], ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Their weights, without RoBERTa's, under the keys and shapes of `ours`. Each is used or dead."""
    sources = {key: release_key(key) for key in ours}
    missing = sorted(set(sources.values()) - theirs.keys())
    unknown = sorted(key for key in theirs.keys() - set(sources.values()) if not DEAD.match(key))
    misshapen, weights = [], {}
    for key, source in sources.items():
        if source in theirs:
            value = theirs[source]
            if "in_proj" in source and len(value) % 3 == 0:
                value = value.chunk(3)[_PACKED.index(key.split(".")[-2])]
            weights[key] = value.flatten(1) if value.ndim > 2 else value  # 1x1 convolutions are linear maps
            if weights[key].shape != ours[key].shape:
                misshapen.append(source)
    kinds = {"missing": missing, "unknown": unknown, "of another shape": misshapen}
    if problems := [f"{len(keys)} {kind} (such as {keys[0]})" for kind, keys in kinds.items() if keys]:
        raise UserError(
            f"This is not a checkpoint of the MCLN release. Of its weights, {'; '.join(problems)}. "
            "Use a file saved by the authors' training script."
        )
    return weights

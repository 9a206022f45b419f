"""MCLN against the outputs of the authors' code."""

import argparse
import json
from collections import defaultdict

import numpy as np
import pytest
import torch
from transformers import RobertaModel

from mcln_sparse.cli import main
from mcln_sparse.models.mcln import answers, box_stream, release
from mcln_sparse.models.mcln.config import InputConfig, LossConfig
from mcln_sparse.models.mcln.examples import LoadedScene, LoadedText, collate, only_main, superpoint_owners
from mcln_sparse.models.mcln.model import Mcln, MclnConfig
from mcln_sparse.structures import ROLE_NAMES, Detections, Roles
from mcln_sparse.text.tokens import Tokens
from tests.seeded import without_box_stream

CASES = ["two_stage", "single_stage", "detection_prompt"]


def close(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(actual.detach().numpy(), expected, atol=tolerance, rtol=0)


def load_batch(scene, case, two_stage):
    length = len(case["token_ids"])
    targets = {i: only_main(main[:length]) for i, main in enumerate(case["map_main"])}
    targets[0][1:] = [case[f"map_{role}"][:length] for role in ROLE_NAMES[1:]]
    detections = Detections(scene["detected_boxes"], scene["detected_classes"])
    loaded = LoadedScene(
        labels=("",) * len(targets),
        classes=(0,) * len(targets),
        points=scene["points"],
        superpoints=scene["superpoints"],
        instances=case["target_of_point"].astype(np.int32),
        boxes=case["target_boxes"],
        stream=box_stream.fill_slots(detections) if two_stage else None,
    )
    masks = [superpoint_owners(loaded) == i for i in targets]
    text = LoadedText(case["token_ids"], targets[0], targets, recurring=False)
    return collate([loaded], [text], [0], case["target_boxes"], masks, pad_token=False)


@pytest.fixture(scope="module", params=CASES)
def case(request, parity_data, seeded_weights):
    two_stage = request.param != "single_stage"
    inputs = InputConfig(box_stream="butd" if two_stage else "none")
    model = MclnConfig(inputs=inputs, role_head=False, loss=LossConfig(published_devices=1)).build(
        {"class_names": []}
    )
    weights = seeded_weights if two_stage else without_box_stream(seeded_weights)
    model.network.load_state_dict(release.translate(weights, model.network.state_dict()))
    expected = dict(np.load(parity_data / f"{request.param}.npz"))
    batch = load_batch(dict(np.load(parity_data / "scene.npz")), expected, two_stage)
    return model.eval(), batch, expected, json.loads((parity_data / "losses.json").read_text())[request.param]


@torch.no_grad()
def test_forward_values(case):
    model, batch, expected, _ = case
    network, texts = model.network, batch.texts
    np.testing.assert_array_equal(
        model.tokenizer.encode(str(expected["text"]).removesuffix(" . not mentioned")).ids,
        expected["token_ids"],
    )
    features = model.text_encoder.encode(texts.ids)
    close(network.encoder.embed_text(features)[0], expected["text_features"])
    code = network.encode_scenes(batch.scenes)
    context = network.read(code, texts, features, batch.roles)
    close(context.text[0], expected["encoded_text"])
    close(context.seeds[0, ::8], expected["encoded_seeds"])

    output = network.box_branch(context, all_heads=True)
    close(output.kps_logits[0], expected["kps_logits"])
    order = [output.query_seeds[0].tolist().index(seed) for seed in expected["query_seeds"]]
    close(output.boxes[:, 0, order], expected["boxes"])
    close(output.position_logits[-1, 0, order][::8], expected["position_logits"])
    close(output.query_embeddings[-1, 0, order], expected["query_embeddings"])
    close(output.token_embeddings[0], expected["token_embeddings"])
    if "mu" not in expected:
        return

    scores = answers.query_scores(output.similarities()[-1], batch.targets.roles, texts.counted)[0, order]
    close(scores, expected["semantic_scores"])
    close(network.rsa(context.seeds, code.superpoints, texts.scene)[0, ::4], expected["superpoint_features"])
    masks = network.masks(code, context, output, torch.tensor([order]))
    assert masks.token.item() == expected["mask_token"]
    close(masks.text[0, 0], expected["text_mask"], 1e-3)
    close(masks.query[0, ::8], expected["query_masks"], 1e-3)
    close(masks.text_share.squeeze(), expected["mu"])
    close(masks.fused()[0, scores.argmax()], expected["final_mask"], 1e-3)


def test_losses_and_gradient_norms(case):
    model, batch, _, expected = case
    terms = model(batch, batch.counts)
    actual = {name: terms["loss" if name == "total" else name].item() for name in expected["losses"]}
    assert actual == pytest.approx(expected["losses"], rel=5e-5)
    if "gradient_norms" not in expected:
        return
    terms["loss"].backward()
    squares = defaultdict(float)
    for key, parameter in model.network.named_parameters():
        squares[release.release_key(key).split(".")[0]] += parameter.grad.double().square().sum().item()
    assert {name: total**0.5 for name, total in squares.items()} == pytest.approx(
        expected["gradient_norms"], rel=2e-3
    )


@pytest.fixture(scope="module")
def converted(tmp_path_factory, seeded_weights):
    folder = tmp_path_factory.mktemp("converted")
    roberta = RobertaModel.from_pretrained("FacebookAI/roberta-base").state_dict()
    weights = seeded_weights | {f"text_encoder.{key}": value for key, value in roberta.items()}
    weights["text_encoder.embeddings.position_ids"] = torch.arange(514)[None]
    options = argparse.Namespace(butd=True, butd_cls=False, butd_gt=False, test_dataset="scanrefer")
    torch.save(
        {"config": options, "model": {f"module.{k}": v for k, v in weights.items()}}, folder / "release.pth"
    )
    assert main(["convert", str(folder / "release.pth"), "--out", str(folder / "run")]) == 0
    (folder / "release.pth").unlink()
    return folder / "run"


def test_a_converted_run_holds_no_roberta(converted):
    assert (converted / "last.safetensors").stat().st_size < 100e6


def test_raw_files_to_the_releases_answers(converted, rooms_store, parity_data, tmp_path, monkeypatch):
    rows = [json.loads(line) for line in (parity_data / "rooms_val.jsonl").read_text().splitlines()]
    maps_of = {row["text"]: row["maps"] for row in rows}

    def release_maps(tokens, _):
        maps = np.zeros((len(ROLE_NAMES), len(tokens.ids)), np.float32)
        for weights, role in zip(maps, ROLE_NAMES, strict=True):
            for position, weight in maps_of[tokens.normalised.text + " . not mentioned"][role].items():
                weights[int(position)] = weight
        return maps

    monkeypatch.setattr(Tokens, "role_maps", release_maps)
    monkeypatch.setattr(Mcln, "read_roles", lambda _, tokens, *__: [Roles()] * len(tokens))
    options = [
        "--data",
        str(rooms_store),
        "--precision",
        "fp32",
        "--protocol",
        "paper",
        "--out",
        str(tmp_path),
    ]
    assert main(["evaluate", str(converted), *options]) == 0

    found = [json.loads(line) for line in (tmp_path / "predictions.jsonl").read_text().splitlines()]
    for ours, theirs in zip(found, rows, strict=True):
        assert (ours["scene_id"], ours["object_id"]) == (theirs["scene_id"], theirs["object_id"])
        assert ours["box"] == pytest.approx(theirs["box"], abs=2e-4)
        assert ours["mask_iou"] == pytest.approx(theirs["mask_iou"], abs=1e-4)

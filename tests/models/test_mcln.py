from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from mcln_sparse.backbones import pointnet2
from mcln_sparse.data.batching import Group
from mcln_sparse.data.store import Store
from mcln_sparse.errors import UserError
from mcln_sparse.models.mcln.config import AdditionsConfig, AsaConfig, RsaConfig
from mcln_sparse.models.mcln.pretrained import load_backbone
from mcln_sparse.training.run import Run
from tests.tiny import tiny_config

SENTENCE = "The red chair, next to the window."


@pytest.fixture(scope="module")
def store(tiny_run):
    return Store(tiny_run / "data")


def build(config, store):
    torch.manual_seed(0)
    return config.build(config.read_metadata(store, ["rooms"]))


@pytest.mark.parametrize("pad_token", [False, True])
@pytest.mark.parametrize("name", ["mcln_pn2", "mcln_sparse_plus"])
def test_an_answer_does_not_depend_on_its_batch(store, name, pad_token):
    config = tiny_config(name, box_stream="butd").model
    model = build(replace(config, inputs=replace(config.inputs, pad_token=pad_token)), store).eval()
    scene = model.encode(store.scene(store.scene_ids("val")[0]))
    (alone,) = model.predict(scene, [SENTENCE])
    crowded = model.predict(scene, ["a lamp " * 30, SENTENCE, "bed"])[1]
    assert alone.roles == crowded.roles
    np.testing.assert_allclose(alone.candidates[0].box, crowded.candidates[0].box, atol=1e-5)
    np.testing.assert_array_equal(alone.candidates[0].mask, crowded.candidates[0].mask)


def test_case_and_spacing_do_not_reach_the_model(tiny_run, store):
    model = Run(tiny_run).load_model("cpu", "fp32")
    scene = model.encode(store.scene(store.scene_ids("val")[0]))
    typed, tokenised = (model.predict(scene, [text])[0] for text in ("The chair.", "the chair ."))
    assert typed.candidates[0].score == tokenised.candidates[0].score


def test_losses_of_a_batch_are_the_sum_of_its_sentences(store):
    config = tiny_config(box_stream="butd_gt").model
    model, examples = build(config, store).eval(), config.training_examples(store, ["rooms"], {})
    groups = [Group((0, 1), seed=1), Group((40,), seed=2), Group((len(examples.keys) - 1,), seed=3)]
    together = examples.batch(groups)
    singles = [examples.batch([Group((i,), group.seed)]) for group in groups for i in group.examples]
    with torch.no_grad():
        parts = [model(batch, together.counts) for batch in singles]
        for name, value in model(together, together.counts).items():
            assert value.item() == pytest.approx(sum(part[name].item() for part in parts), rel=1e-4), name


@pytest.mark.parametrize(
    "changes",
    [
        {"asa": AsaConfig(fusion=False, focal=False, dice=False), "rsa": RsaConfig(offset_code="none")},
        {"asa": AsaConfig(target="box"), "rsa": RsaConfig(offset_code="multiply"), "box_stream": "butd"},
        {"asa": AsaConfig(point_weights=False, mask_weights=False), "box_stream": "butd_cls"},
        {"rsa": RsaConfig(neighbour_rule="nearest"), "name": "mcln_sparse"},
        {"name": "mcln_sparse_plus"},
        {"additions": AdditionsConfig(soft_queries=True)},
    ],
)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_every_parameter_of_every_variant_gets_a_finite_gradient(store, changes, precision):
    """DDP refuses a model with a parameter that takes no part in the loss."""
    config = tiny_config(**changes).model
    model, examples = build(config, store), config.training_examples(store, ["rooms"], {})
    model.precision = precision
    batch = examples.batch([Group((0, 1), seed=1), Group((len(examples.keys) - 1,), seed=3)])
    model(batch, batch.counts)["loss"].backward()
    assert [
        name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()
    ] == []


def test_a_batch_without_any_target_trains(store):
    config = tiny_config().model
    model, examples = build(config, store), config.training_examples(store, ["rooms"], {})
    examples.max_targets = 0
    batch = examples.batch([Group((len(examples.keys) - 1,), seed=3)])
    model(batch, batch.counts)["loss"].backward()
    assert batch.counts["targets"] == 0 and all(p.grad.isfinite().all() for p in model.parameters())


def test_class_embeddings_start_as_robertas_mean_features(store):
    from transformers import AutoTokenizer

    model = build(tiny_config(box_stream="butd").model, store)
    model.initialise()
    inputs = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")(
        model.class_names[3], return_tensors="pt"
    )
    expected = model.text_encoder.model(**inputs).last_hidden_state[0].mean(0)
    torch.testing.assert_close(
        model.network.encoder.box_embedding.classes.weight[3], expected, atol=1e-4, rtol=0
    )


def test_pretrained_backbone_weights_load_whole_or_not_at_all(tmp_path):
    source, target = (pointnet2.PointNet2Config().build(288) for _ in range(2))
    theirs = {
        pointnet2.release_key(k): v[..., None, None] if v.ndim == 2 else v
        for k, v in source.state_dict().items()
    }
    torch.save(theirs, tmp_path / "detector.pth")
    load_backbone(target, str(tmp_path / "detector.pth"))
    torch.testing.assert_close(target.state_dict(), source.state_dict())

    save_file({"sa1.weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(UserError, match="does not hold this backbone"):
        load_backbone(target, str(tmp_path / "other.safetensors"))


def test_soft_queries_are_deterministic_at_inference(store):
    model = build(tiny_config(additions=AdditionsConfig(soft_queries=True)).model, store).eval()
    scene = model.encode(store.scene(store.scene_ids("val")[0]))
    first, second = (model.predict(scene, [SENTENCE])[0].candidates[0].box for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_a_two_stage_model_refuses_a_store_with_other_classes(store):
    model = tiny_config(box_stream="butd_gt").model.build({"class_names": store.vocabulary.names[1:]})
    with pytest.raises(UserError, match="other classes"):
        model.check_store(store)


def test_on_an_unlabelled_scan_a_true_box_model_reads_the_given_boxes(store):
    model = build(tiny_config(box_stream="butd_cls").model, store).eval()
    scene = replace(
        store.scene(store.scene_ids()[0]), instances=None, labels=(), classes=(), predicted_classes=None
    )
    stream = model.encode(scene).stream
    np.testing.assert_array_equal(stream.boxes[stream.valid], scene.detections.boxes)
    with pytest.raises(UserError, match="--boxes"):
        model.encode(replace(scene, detections=None))

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mcln_sparse.backbones.object_encoders import PointObjectsConfig, VoxelObjectsConfig
from mcln_sparse.data.batching import Group
from mcln_sparse.errors import UserError
from mcln_sparse.models.reftransformer import model as model_module
from mcln_sparse.models.reftransformer.config import TransformerConfig
from mcln_sparse.models.reftransformer.layers import Block, Transformer
from mcln_sparse.models.reftransformer.objects import sample_objects
from mcln_sparse.models.reftransformer.relations import RELATIONS
from mcln_sparse.models.reftransformer.words import UNKNOWN, Lexicon, frequent_words

TEXTS = ["The chair.", "find the red table that is farthest from the door in this room", "a lamp by the bed"]
SWITCHES = [
    {},
    {"relative_position": True},
    {"absolute_position": False, "context_fusion": False, "residual": "post_norm", "word_pooling": "first"},
]


@pytest.fixture(scope="module")
def scene(store):
    return store.scene(store.scene_ids("val")[0])


def load_batch(config, store, metadata, *groups):
    examples = config.training_examples(store, ["rooms"], metadata)
    return examples.batch([Group(members, seed) for seed, members in enumerate(groups)])


def scores_by_id(model, scene, text):
    (prediction,) = model.predict(model.encode(scene), [text], top_k=1000)
    return {candidate.object_id: candidate.score for candidate in prediction.candidates}


@pytest.mark.parametrize("switches", SWITCHES)
def test_padding_and_companions_change_no_answer(build, scene, switches, monkeypatch):
    model = build(**switches)
    encoded = model.encode(scene)
    contexts = [encoded.ids[:3], encoded.ids, encoded.ids[2:9]]
    together = model.choose(encoded, TEXTS, contexts)
    monkeypatch.setattr(model_module, "OBJECT_CHUNK", 1)
    for text, context, expected in zip(TEXTS, contexts, together, strict=True):
        (alone,) = model.choose(model.encode(scene), [text], [context])
        assert alone == pytest.approx(expected, abs=1e-5) and alone.sum() == pytest.approx(1)


@pytest.mark.parametrize("switches", SWITCHES)
def test_the_order_of_objects_changes_no_answer(build, scene, switches):
    model, new_id = build(**switches), np.random.default_rng(0).permutation(len(scene.labels))
    renumbered = replace(scene, instances=np.append(new_id, -1)[scene.instances])
    before, after = (scores_by_id(model, each, TEXTS[1]) for each in (scene, renumbered))
    assert {new_id[i]: score for i, score in before.items()} == pytest.approx(after, abs=1e-5)
    assert max(before.values()) > 1.2 * min(before.values())


@pytest.mark.parametrize("switches", SWITCHES)
def test_padding_changes_no_loss_and_every_weight_learns(build, small, store, metadata, switches):
    model, batch = build(**switches).train(), load_batch(small, store, metadata, (0, 1), (30, 31, 32))
    padded = replace(
        batch, contexts=F.pad(batch.contexts, (0, 5), value=-1), words=F.pad(batch.words, (0, 4))
    )
    padded = replace(padded, anchors=F.pad(batch.anchors, (0, 5)))
    terms = model(batch, batch.counts)
    torch.testing.assert_close(model(padded, batch.counts), terms, atol=1e-4, rtol=1e-4)
    terms["loss"].backward()
    assert [
        name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()
    ] == []


def test_training_and_inference_compute_the_same(build, small, store, metadata):
    config = replace(small, examples=replace(small.examples, turn_scenes=False))
    model, batch = build(config), load_batch(config, store, metadata, (5,))
    row = store.sentences("rooms", "train")[5]
    encoded = model.encode(store.scene(row.scene_id), seed=0)
    (chances,) = model.choose(encoded, [row.text], [encoded.ids])
    assert model(batch, batch.counts)["reference"].item() == pytest.approx(
        -np.log(chances[row.object_id]), abs=1e-4
    )


def test_one_sentence_without_relations_is_a_batch(build, small, store, metadata):
    batch = load_batch(
        replace(small, examples=replace(small.examples, relation_triples=0)), store, metadata, (0,)
    )
    assert build().train()(batch, batch.counts)["loss"].isfinite()


def test_cut_contexts_keep_their_targets_and_true_relations(small, store, metadata):
    config = replace(small, examples=replace(small.examples, context=6))
    groups = (tuple(range(9)), tuple(range(27, 36)))
    batch, rows = load_batch(config, store, metadata, *groups), store.sentences("rooms", "train")
    assert batch.contexts.shape[1] == 6 and len(batch.contexts) > 2
    for index, members, slot in zip(
        sum(groups, ()), batch.contexts[batch.context_of], batch.targets, strict=True
    ):
        names = [metadata["class_names"][i] for i in batch.classes[members]]
        assert names[slot] == rows[index].object_name
        assert names.count(names[slot]) == 1 + len(rows[index].distractor_ids)
    for name, axis, sign in (("front", 0, -1), ("back", 0, 1), ("left", 1, 1), ("right", 1, -1)):
        context, i, j, _ = batch.triples[batch.triples[:, 3] == RELATIONS.index(name)].T
        offsets = (
            batch.boxes[batch.contexts[context, i], axis] - batch.boxes[batch.contexts[context, j], axis]
        )
        assert len(offsets) and (sign * offsets > 0).all()


def test_points_repeat_only_in_small_objects(scene):
    sizes = np.bincount(scene.instances + 1)[1:]
    count = int(np.median(sizes))
    objects = sample_objects(scene, count, np.random.default_rng(0))
    for object_id, xyz in zip(objects.ids, objects.xyz, strict=True):
        drawn = set(map(tuple, xyz))
        assert drawn <= set(map(tuple, scene.xyz[scene.instances == object_id]))
        assert (len(drawn) == count) == (sizes[object_id] >= count)


def test_an_object_without_points_is_never_chosen(build, scene):
    emptied = replace(scene, instances=np.where(scene.instances == 2, -1, scene.instances))
    assert scores_by_id(build(), emptied, TEXTS[0]).keys() == set(range(len(scene.labels))) - {2}


def test_a_scene_without_instances_is_refused(build, scene):
    with pytest.raises(UserError, match="no instance ids"):
        build().encode(replace(scene, instances=None))


@pytest.mark.parametrize("config", [PointObjectsConfig(), VoxelObjectsConfig()])
def test_an_object_vector_depends_on_its_own_points_and_place(config):
    torch.manual_seed(0)
    encoder, points = config.build(24).eval(), torch.rand(3, 40, 6)
    points[2] = points[1] + torch.tensor([3.2, 0, 0, 0, 0, 0])
    with torch.no_grad():
        together, alone = encoder(points), torch.cat([encoder(each[None]) for each in points])
    assert together.shape == (3, 24) and not torch.allclose(together[1], together[2], atol=1e-2)
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)


def test_rezero_starts_as_the_identity():
    x = torch.randn(2, 5, 128)
    assert torch.equal(Transformer(TransformerConfig(), 2)(x, torch.ones(2, 5, dtype=torch.bool)), x)


def test_a_block_and_its_attention_match_torch():
    transformer = Transformer(
        TransformerConfig(width=32, heads=2, feed_forward=16, residual="post_norm"), 1
    ).eval()
    block: Block = transformer.blocks[0]
    layer = nn.TransformerEncoderLayer(32, 2, 16, dropout=0, batch_first=True)
    layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.project.weight, block.project.bias
    layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.merge, block.expand, block.reduce
    x, bias, valid = torch.randn(2, 5, 32), torch.randn(2, 5, 5), torch.arange(5) < torch.tensor([[5], [3]])
    padding = torch.where(valid, 0, -torch.inf)
    torch.testing.assert_close(block(x, valid), layer(x, None, padding))
    torch.testing.assert_close(block(x, valid, bias), layer(x, bias.repeat_interleave(2, 0), padding))
    weights = transformer.attention_of(x, valid, torch.tensor([[1, 2], [1, 2]]))
    torch.testing.assert_close(weights, layer.self_attn(x, x, x, padding)[1][:, 1:3])


def test_attention_is_given_for_the_words_as_typed(build, scene, caplog):
    model, text = build(), "It's the  Zyzzyva, by the door!"
    (prediction,) = model.predict(model.encode(scene), [text], top_k=2)
    first, second = (dict(candidate.word_attention) for candidate in prediction.candidates)
    assert [text[slice(*span)] for span in first] == ["It", "'s", "the", "Zyzzyva", "by", "the", "door"]
    assert 0 < sum(first.values()) < 1 and first != second
    assert "zyzzyva" in caplog.text


def test_the_vocabulary_keeps_words_seen_three_times():
    lexicon = Lexicon(frequent_words(["Red chair.", "red chair", "red, lamp"], 3))
    assert lexicon.read("RED chair!").ids.tolist() == [1, 4, UNKNOWN, 2]


@pytest.mark.parametrize("text", ["", " ?! ", "chair " * 255, "a" * 10_001])
def test_an_empty_or_endless_sentence_is_refused(text):
    with pytest.raises(UserError, match="Cannot use"):
        Lexicon([]).read(text)

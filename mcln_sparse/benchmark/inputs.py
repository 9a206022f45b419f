"""Inputs of ScanRefer's size that need no data set and no download."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tokenizers
import torch
from scipy.spatial.transform import Rotation

from mcln_sparse.data.rooms import DATASET, VOCABULARY, generate_room
from mcln_sparse.data.rooms.room import Room
from mcln_sparse.data.store import Store, StoreWriter
from mcln_sparse.scans.density import face_areas, sample_surface
from mcln_sparse.scans.points import BENCHMARK_POINTS, point_features, sample_vertices
from mcln_sparse.scans.scan import Scan
from mcln_sparse.structures import Scene, Sentence

VERTICES = 150_000
SUPERPOINT_CELL = 0.5
"""Metres. Cutting the superpoints along this grid gives about 600 to 950 a room."""
SENSOR_NOISE = 0.003
"""Metres."""
SENTENCES_PER_ROOM = 64
WORDS = 20
"""ScanRefer's mean. The suffix and the special tokens make it 25 tokens."""


def dense_room(index: int) -> tuple[Scene, list[Sentence]]:
    """A built-in room with the vertex count, superpoint count and sentence length of real data."""
    room, sentences = generate_room("benchmark", index)
    assert room.instances is not None
    rng = np.random.default_rng(index)
    copied = rng.integers(len(room.xyz), size=VERTICES)
    cells = np.column_stack([room.superpoints, np.floor(room.xyz / SUPERPOINT_CELL).astype(int)])
    scene = replace(
        room,
        xyz=room.xyz[copied] + rng.uniform(-0.02, 0.02, (VERTICES, 3)).astype(np.float32),
        rgb=room.rgb[copied],
        superpoints=np.unique(cells, axis=0, return_inverse=True)[1].astype(np.int32)[copied],
        instances=room.instances[copied],
    )
    filler = " ".join(sentence.text for sentence in sentences).replace(".", "").replace(",", "").split()
    lengthened = []
    for row in range(SENTENCES_PER_ROOM):
        sentence = sentences[row % len(sentences)]
        more = rng.choice(filler, max(WORDS - len(sentence.text.split()), 1))
        lengthened.append(replace(sentence, text=" ".join([sentence.text, *more]), anchor_ids=()))
    return scene, lengthened


def loose_cloud(index: int) -> np.ndarray:
    """[50,000, 6] xyz in metres and rgb in 0-255: `dense_room`'s room, turned, tilted and shifted."""
    room = Room("benchmark", index).scan
    mesh = Scan(room.xyz.astype(np.float64), room.rgb, room.faces)
    surface, _ = sample_surface(mesh, face_areas(mesh.xyz, room.faces), BENCHMARK_POINTS)
    assert surface.rgb is not None
    rng = np.random.default_rng(index)
    turn = Rotation.from_euler("zx", [rng.uniform(10, 80), rng.uniform(3, 6)], degrees=True)
    xyz = turn.apply(rng.normal(surface.xyz, SENSOR_NOISE)) + rng.uniform(5, 20, 3)
    return rng.permutation(np.column_stack([xyz, surface.rgb]))


def room_points(count: int) -> torch.Tensor:
    """[count, 6] backbone input."""
    scene, _ = dense_room(0)
    chosen = sample_vertices(len(scene.xyz), count)
    return torch.from_numpy(point_features(scene.xyz[chosen], scene.rgb[chosen]))


def write_store(path: Path, rooms: int) -> Store:
    """ScanRefer's training split has three sentences for each detection prompt, so each room keeps 30."""
    scene_ids, sentences = [], []
    with StoreWriter(path) as writer:
        for scene, described in map(dense_room, range(rooms)):
            writer.add_scene(scene)
            scene_ids.append(scene.scene_id)
            sentences += described[:30]
        writer.add_sentences(DATASET, "train", sentences)
        writer.finish(VOCABULARY, {"train": scene_ids})
    return Store(path)


def write_text_encoder(folder: Path, store: Store) -> None:
    """RoBERTa-base with random weights, and a tokenizer that makes a token of each of the store's words."""
    from transformers import RobertaConfig, RobertaModel, logging

    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordLevelTrainer(
        special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False
    )
    tokenizer.train_from_iterator((row.text.lower() for row in store.sentences(DATASET, "train")), trainer)
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    logging.disable_progress_bar()
    config = RobertaConfig(vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=514)
    RobertaModel(config, add_pooling_layer=False).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))

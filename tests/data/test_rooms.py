"""The built-in rooms, judged by a reader that sees only the stored points and the words."""

import hashlib
import itertools
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcln_sparse.data.rooms import VOCABULARY, generate_room, guessing_accuracy, write_rooms
from mcln_sparse.data.rooms.meshing import Solid, fuse
from mcln_sparse.data.store import Store, StoreWriter
from mcln_sparse.datasets.catalogue import find_dataset
from mcln_sparse.errors import UserError

COUNTS = {"train": 8, "tune": 4, "val": 24}
SYNONYMS = {
    "tub": "bathtub",
    "bookcase": "bookshelf",
    "cupboard": "cabinet",
    "sofa": "couch",
    "floor lamp": "lamp",
    "night stand": "nightstand",
    "houseplant": "plant",
    "fridge": "refrigerator",
    "garbage can": "trash can",
    "trash bin": "trash can",
    "grey": "gray",
}
COLOURS = ("black", "gray", "white", "blue", "green", "red", "yellow", "brown")


def words_at(text, spans):
    phrase = " ".join(text[start:end] for start, end in spans).lower()
    return SYNONYMS.get(phrase, phrase)


def main_colour(rgb):
    red, green, blue = rgb.T.astype(float)
    brightest = rgb.max(axis=1)
    neutral = np.ptp(rgb, axis=1) < 36
    tests = [neutral & (brightest < 75), neutral & (brightest < 163), neutral, blue > np.maximum(red, green)]
    tests += [green > red, green < 0.42 * red, green > 0.77 * red]
    return COLOURS[np.bincount(np.select(tests, range(7), 7)).argmax()]


class Reader:
    """Finds every object that a sentence could mean. It is more lenient than the generator throughout."""

    def __init__(self, scene):
        self.labels = scene.labels
        members = [scene.instances == index for index in range(len(scene.labels) - 5)]
        self.colours = [main_colour(scene.rgb[member]) for member in members]
        self.low = np.array([scene.xyz[member].min(axis=0) for member in members])
        self.high = np.array([scene.xyz[member].max(axis=0) for member in members])
        self.centres = (self.low + self.high) / 2

    def named(self, name, colour=None):
        return [i for i, own in enumerate(self.colours) if self.labels[i] == name and colour in (None, own)]

    def gap(self, a, b):
        return np.linalg.norm(
            np.maximum(np.maximum(self.low[a] - self.high[b], self.low[b] - self.high[a]), 0)
        )

    def centre_distance(self, a, b):
        return np.linalg.norm(self.centres[a] - self.centres[b])

    def anchors(self, sentence):
        """Adjacent `other` words are one noun, which with the colour before it must fit one object."""
        nouns = []
        for span in sentence.roles.other:
            if nouns and nouns[-1][-1][1] + 1 == span[0]:
                nouns[-1].append(span)
            else:
                nouns.append([span])
        anchors = []
        for noun in nouns:
            before = sentence.text[: noun[0][0]].split()[-1]
            (anchor,) = self.named(
                words_at(sentence.text, noun), None if before == "the" else SYNONYMS.get(before, before)
            )
            anchors.append(anchor)
        return tuple(anchors)

    def fit_attributes(self, sentence):
        adjectives = {words_at(sentence.text, [span]) for span in sentence.roles.attribute}
        fitting = self.named(words_at(sentence.text, sentence.roles.main), *adjectives.intersection(COLOURS))
        for word in adjectives.difference(COLOURS):
            extent = self.high[fitting] - self.low[fitting]
            size = extent[:, 2] if word.startswith(("tall", "short")) else extent.prod(axis=1)
            size = 1 / size if word.startswith(("small", "short")) else size
            fitting = list(itertools.compress(fitting, size > size.max() / 1.2))
        return fitting

    def fit(self, sentence):
        fitting, anchors = self.fit_attributes(sentence), self.anchors(sentence)
        relation = words_at(sentence.text, sentence.roles.relation)
        if not relation:
            return fitting
        if "between" in relation:
            return [i for i in fitting if self.is_between(i, *anchors)]
        (anchor,) = anchors
        if relation in ("next to", "beside", "near", "by", "close to"):
            return [i for i in fitting if self.gap(i, anchor) < 0.75]
        sign = -1 if relation.startswith(("far", "fur")) else 1
        distances = sign * np.array([[self.gap(i, anchor), self.centre_distance(i, anchor)] for i in fitting])
        return list(itertools.compress(fitting, (distances < distances.min(axis=0) + 0.25).any(axis=1)))

    def is_between(self, index, first, second):
        point, start, end = self.centres[[index, first, second], :2]
        line = np.linspace(start, end, 101)
        distances = np.linalg.norm(line - point, axis=1)
        return 0 < distances.argmin() < 100 and distances.min() < 0.7

    def lookalikes(self, index):
        return self.named(self.labels[index], self.colours[index])


def check_sentences(scene, sentences):
    reader = Reader(scene)
    for sentence in sentences:
        target = sentence.object_id
        assert reader.fit(sentence) == [target], sentence
        assert reader.anchors(sentence) == sentence.anchor_ids
        assert sentence.object_name == scene.labels[target]
        assert sorted([target, *sentence.distractor_ids]) == reader.named(sentence.object_name)
        if not sentence.distractor_ids:
            assert sentence.subsets == ("class decides",)
        elif reader.fit_attributes(sentence) == [target]:
            assert sentence.subsets == ("attribute decides",)
        else:
            assert sentence.subsets == ("relation decides",)
            assert len(reader.lookalikes(target)) > 1


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("rooms")
    write_rooms(path, COUNTS)
    return Store(path)


@pytest.fixture(scope="module")
def rooms(store):
    sentences = [sentence for split in COUNTS for sentence in store.sentences("rooms", split)]
    by_scene = itertools.groupby(sentences, lambda sentence: sentence.scene_id)
    return [(store.scene(scene_id), list(group)) for scene_id, group in by_scene]


def test_each_sentence_fits_its_target_alone(rooms):
    for scene, sentences in rooms:
        check_sentences(scene, sentences)


@pytest.mark.slow
@pytest.mark.parametrize(("split", "count"), [("train", 600), ("tune", 30), ("val", 60)])
def test_each_sentence_of_many_rooms_fits_its_target_alone(split, count):
    for index in range(count):
        check_sentences(*generate_room(split, index))


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(0, 3), st.floats(-5, 5), st.sampled_from([-1, 1]))
def test_sentences_stay_true_when_the_room_is_turned_and_mirrored(index, quarters, degrees, mirror):
    scene, sentences = generate_room("train", index)
    angle = np.radians(90 * quarters + degrees)
    turn = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    reader = Reader(replace(scene, xyz=scene.xyz * [mirror, 1, 1] @ turn))
    for sentence in sentences:
        assert reader.fit(sentence) == [sentence.object_id], sentence
        assert find_dataset("rooms").allows_free_rotation(sentence)


def test_most_targets_have_distractors_and_all_furniture_is_asked_for(rooms):
    for scene, sentences in rooms:
        assert np.mean([bool(sentence.distractor_ids) for sentence in sentences]) >= 0.7
        assert np.mean([sentence.subsets == ("relation decides",) for sentence in sentences]) >= 0.3
        furniture = {i for i, label in enumerate(scene.labels) if label in VOCABULARY.coarse_names}
        asked = Counter(sentence.object_id for sentence in sentences)
        assert set(asked) == furniture
        assert 7 <= len(furniture) <= 11
        assert 2 <= min(asked.values()) <= max(asked.values()) <= 5
    assert len({sentence.object_name for _, sentences in rooms for sentence in sentences}) >= 12


def test_roles_are_whole_words_and_the_auxiliary_is_the_first_other_object(rooms):
    sentences = [sentence for _, sentences in rooms for sentence in sentences]
    for sentence in sentences:
        text, roles = sentence.text, sentence.roles
        spans = roles.main + roles.attribute + roles.pronoun + roles.relation + roles.other
        assert len(set(spans)) == len(spans)
        assert all(text[start:end].lower() in sentence.tokens for start, end in spans)
        assert {words_at(text, [span]) for span in roles.pronoun} <= {"it", "which"}
        assert roles.auxiliary == roles.other[: len(roles.auxiliary_lemma.split())]
        assert words_at(text, roles.auxiliary) == SYNONYMS.get(roles.auxiliary_lemma, roles.auxiliary_lemma)
    assert any(s.roles.other and s.roles.other[0] < s.roles.main[0] for s in sentences)


def test_scenes_lie_in_the_aligned_frame_and_superpoints_follow_objects(rooms):
    overlaps = []
    for scene, sentences in rooms:
        assert np.bincount(scene.instances, minlength=len(scene.labels)).min() > 50
        floor = scene.xyz[scene.instances == scene.labels.index("floor")]
        assert abs(np.median(floor[:, 2])) < 0.01
        assert np.abs(floor.min(axis=0) + floor.max(axis=0))[:2].max() < 0.15
        votes = np.zeros((scene.superpoints.max() + 1, len(scene.labels)))
        np.add.at(votes, (scene.superpoints, scene.instances), 1)
        voted = votes.argmax(axis=1)[scene.superpoints]
        for sentence in sentences:
            masks = np.array([voted, scene.instances]) == sentence.object_id
            overlaps.append(masks.all(axis=0).sum() / masks.any(axis=0).sum())
    assert 0.85 < np.mean(overlaps) < 1


def test_detections_and_predicted_classes_are_mostly_right(rooms):
    right, offsets = [], []
    for scene, _ in rooms:
        right += [
            VOCABULARY.names[c] == name for c, name in zip(scene.predicted_classes, scene.labels, strict=True)
        ]
        centres = Reader(scene).centres
        offsets += list(np.linalg.norm(centres[:, None] - scene.detections.boxes[:, :3], axis=2).min(axis=1))
    assert 0.8 < np.mean(right) < 0.97
    assert 0.01 < np.median(offsets) < 0.15


def test_guessing_accuracy_agrees_with_the_stored_colours(rooms):
    guesses = []
    for scene, sentences in rooms[: COUNTS["train"]]:
        reader = Reader(scene)
        furniture = sum(label in VOCABULARY.coarse_names for label in scene.labels)
        for s in sentences:
            lookalikes = len(reader.lookalikes(s.object_id))
            on_relation = lookalikes if s.subsets == ("relation decides",) else np.nan
            guesses.append([furniture, len(s.distractor_ids) + 1, lookalikes, on_relation])
    expected = np.nanmean(100 / np.array(guesses), axis=0)
    assert guessing_accuracy("train", COUNTS["train"]) == pytest.approx(tuple(expected))


def test_a_ball_is_fused_into_a_closed_outward_surface():
    ball = Solid(0.01, 0.02, 0.03, 0.5, 0.5, 0.5, corner=0.5, rim=0.5)
    surface = fuse([ball], np.full(3, -0.7), np.full(3, 0.7))
    radial = surface.xyz - ball[:3]
    assert np.linalg.norm(radial, axis=1) == pytest.approx(0.5, abs=0.003)
    assert surface.normals == pytest.approx(radial / 0.5, abs=0.06)
    assert np.linalg.det(radial[surface.faces]).sum() / 6 == pytest.approx(4 / 3 * np.pi * 0.5**3, rel=0.02)


def test_the_test_rooms_are_fixed():
    """Published scores rest on these rooms. A change to them also needs a new stamp in `dataset.py`."""
    scene, sentences = generate_room("val", 0)
    layout = scene.labels, np.rint(10 * Reader(scene).centres).astype(int).tolist()
    content = repr((layout, [(sentence.object_id, sentence.text) for sentence in sentences]))
    assert hashlib.sha256(content.encode()).hexdigest()[:16] == "b5ba3e61ebf3cede"


def test_a_room_depends_on_its_split_and_index_alone(store):
    scene, sentences = generate_room("tune", 3)
    stored = store.scene(scene.scene_id)
    for name in ("xyz", "rgb", "superpoints", "instances", "predicted_classes"):
        np.testing.assert_array_equal(getattr(stored, name), getattr(scene, name))
    assert store.sentences("rooms", "tune")[-len(sentences) :] == sentences
    assert [s.text for s in generate_room("val", 3)[1]] != [s.text for s in sentences]


def written_at(path):
    return {file.name: file.stat().st_mtime_ns for file in path.rglob("[!.]*.*")}


def test_writing_continues_after_an_interruption_and_then_does_nothing(tmp_path, monkeypatch, store):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreWriter, "add_sentences", interrupt)
        write_rooms(tmp_path, {"tune": 2, "val": 1})
    begun = written_at(tmp_path / "scenes")
    assert len(begun) == 2

    write_rooms(tmp_path, {"tune": 4, "val": 1})
    finished = written_at(tmp_path)
    assert begun.items() <= finished.items()
    assert Store(tmp_path).sentences("rooms", "tune") == store.sentences("rooms", "tune")

    write_rooms(tmp_path, {"tune": 4, "val": 1})
    assert written_at(tmp_path) == finished


def test_a_lost_file_is_written_again(tmp_path):
    write_rooms(tmp_path, {"val": 1})
    for folder in ("scenes", "sentences"):
        shutil.rmtree(tmp_path / folder)
        write_rooms(tmp_path, {"val": 1})
        assert Store(tmp_path).problems() == []


def test_a_store_of_other_scans_is_left_alone(tmp_path, rooms):
    with StoreWriter(tmp_path) as writer:
        writer.add_scene(replace(rooms[0][0], scene_id="scene0000_00"))
    before = written_at(tmp_path)
    with pytest.raises(UserError, match="holds other scans"):
        write_rooms(tmp_path, {"val": 1})
    assert written_at(tmp_path) == before


def test_an_empty_split_is_refused(tmp_path):
    with pytest.raises(UserError, match="at least one room"):
        write_rooms(tmp_path, {"train": 2, "val": 0})

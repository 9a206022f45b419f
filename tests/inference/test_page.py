import io
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mcln_sparse.scans.points import box_around
from mcln_sparse.structures import Candidate, Prediction, Roles
from mcln_sparse.viewer import Answer, View, page, write_page

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $data & 🪑 chair'
ANSWER_COLOUR, TRUTH_COLOUR, BACKGROUND = (255, 157, 46), (46, 211, 255), (21, 25, 34)
FLAGS = ["--disable-gpu", "--disable-quic", "--enable-unsafe-swiftshader"]


def candidate(scene, index):
    mask = scene.instances == index
    return Candidate(box=box_around(scene.xyz[mask]), score=0.5, mask=mask)


@pytest.fixture(scope="module")
def opened(scene, tmp_path_factory):
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    first, second, third = (candidate(scene, index) for index in range(3))
    attending = replace(third, word_attention=[((0, 3), 0.1), ((4, 9), 0.4)])
    noun = Roles(main=[(len(MARKUP) - 5, len(MARKUP))])
    answers = [
        Answer("the first", Prediction(candidates=[first, attending], roles=Roles())),
        Answer(MARKUP, Prediction(candidates=[second], roles=noun), truth=first, note=MARKUP),
    ]
    views = [View(MARKUP, scene.xyz, scene.rgb, answers), View("bare", scene.xyz, scene.rgb * 0, answers[:1])]
    path = tmp_path_factory.mktemp("page") / "page.html"
    write_page(path, MARKUP, views)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        tab, problems = browser.new_page(viewport={"width": 720, "height": 480}, offline=True), []
        tab.on("pageerror", problems.append)
        tab.on("console", lambda message: message.type == "error" and problems.append(message.text))
        tab.on("request", lambda request: request.url != path.as_uri() and problems.append(request.url))
        tab.goto(path.as_uri())
        yield tab
        browser.close()
    assert not problems


def picture(tab, click=None):
    if click:
        tab.locator(click[0]).nth(click[1]).click()
    stage = tab.wait_for_selector("#stage[aria-busy=false]")
    return np.asarray(Image.open(io.BytesIO(tab.screenshot(clip=stage.bounding_box()))).convert("RGB"), int)


def where(pixels, colour):
    return np.abs(pixels - colour).max(axis=2) < 30


def place_of_answer(pixels):
    found = np.argwhere(where(pixels, ANSWER_COLOUR))
    assert len(found) > 50
    return found.mean(axis=0) / pixels.shape[:2]


def test_the_scene_is_drawn_and_follows_the_chosen_sentence(opened):
    first = picture(opened, ("#sentences button", 0))
    assert 0.1 < 1 - where(first, BACKGROUND).mean() < 0.8
    assert len(np.unique(first.reshape(-1, 3), axis=0)) > 1000
    assert not where(first, TRUTH_COLOUR).any()

    for choice in [("#candidates button", 1), ("#sentences button", 1)]:
        changed = picture(opened, choice)
        assert np.linalg.norm(place_of_answer(changed) - place_of_answer(first)) > 0.05
    assert where(changed, TRUTH_COLOUR).sum() > 50

    without_colours = picture(opened, ("#sentences button", 2))
    assert (without_colours != first).any(axis=2).mean() > 0.1
    assert 1 - where(without_colours, BACKGROUND).mean() > 0.1


def test_dragging_orbits(opened):
    before = picture(opened, ("#sentences button", 0))
    opened.mouse.move(400, 250)
    opened.mouse.down()
    opened.mouse.move(520, 250)
    opened.mouse.up()
    assert np.linalg.norm(place_of_answer(picture(opened)) - place_of_answer(before)) > 0.03


def test_users_text_stays_text(opened):
    opened.locator("#sentences button").nth(1).click()
    assert opened.title() == MARKUP
    for selector in ("h1", "h2", "#sentence", "#legend span:last-child"):
        assert opened.text_content(selector) == MARKUP
    assert opened.text_content("#sentence .main") == "chair"
    assert opened.locator("img").count() == 0


def test_words_are_shaded_by_the_candidates_attention(opened):
    opened.locator("#sentences button").nth(0).click()
    opened.keyboard.press("ArrowRight")
    shading = "spans => spans.map(span => [span.textContent, span.style.getPropertyValue('--attention')])"
    assert opened.eval_on_selector_all("#sentence span", shading) == [
        ["the", "0.25"],
        [" ", "0"],
        ["first", "1"],
    ]


def test_a_large_scan_is_thinned_for_display(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_SCENE_POINTS", len(scene.xyz))
    for name, copies in [("small", 1), ("large", 20)]:
        write_page(
            tmp_path / name,
            "",
            [View("", np.tile(scene.xyz, (copies, 1)), np.tile(scene.rgb, (copies, 1)), [])],
        )
    assert (tmp_path / "large").stat().st_size < 1.1 * (tmp_path / "small").stat().st_size

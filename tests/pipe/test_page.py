"""The annotator in a real browser."""

import json
import math
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from pvc_host.pipe.lens import Lens
from pvc_host.pipe.survey import Given
from pvc_host.web import serving
from support.cracks import with_crack
from support.plain_pipe import MARKER_AREA
from support.servers import free_port

MARKUP = "<img src=x onerror=document.title='run'>"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_tab(browser):
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:

        def tab(url):
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error.message))
            page.goto(url)
            expect(page.locator("#guides path")).to_have_count(12)
            return page

        yield tab
    assert errors == []


@pytest.fixture
def url(open_page, folder):
    with serving(open_page(folder)) as url:
        yield url


def saved(page):
    expect(page.locator("#status")).to_have_text("Saved")
    return json.loads(Path("data/f0.png.pipe.json").read_text())


def labels(page):
    return [defect["label"] for defect in saved(page)["defects"]]


def on_screen(page, points):
    a, e, f = page.evaluate("(m => [m.a, m.e, m.f])(stage.getScreenCTM())")
    return [(a * u + e, a * v + f) for u, v in points]


def drag(page, points):
    for number, point in enumerate(on_screen(page, points)):
        page.mouse.move(*point)
        if not number:
            page.mouse.down()
    page.mouse.up()


def outline(page, u, label=None):
    page.keyboard.press("d")
    drag(page, [(u + 20 * math.cos(turn), 40 + 20 * math.sin(turn)) for turn in range(7)])
    if label:
        page.keyboard.type(f"{label}\n")


def test_a_person_sets_a_pose_and_measures_a_defect(open_page, open_tab, folder, shot, pvc):
    file, errors = folder / "f0.png.pipe.json", []
    cv2.imwrite(str(folder / "f1.png"), np.zeros((360, 480), np.uint8))
    with serving(open_page(folder)) as url:
        page = open_tab(url)
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        start = float(page.input_value("#u")), float(page.input_value("#v"))
        assert math.dist(start, shot(0).vanishing_point) < 6
        assert not file.exists()

        wall = page.get_attribute("#wall", "src")
        drag(page, [start, (200, 150)])
        assert saved(page)["vanishing_point_px"] == pytest.approx((200, 150), abs=1)
        expect(page.locator("#wall")).not_to_have_attribute("src", wall)
        page.fill("#u", "210")
        page.keyboard.press("Enter")
        page.keyboard.press("ArrowRight")
        assert (saved(page)["vanishing_point_px"][0], saved(page)["pose_by"]) == (211, "person")
        page.get_by_role("slider", name="Camera right").fill("25")
        assert saved(page)["offset"][0] == 0.25
        page.keyboard.press("z")
        assert saved(page)["offset"][0] != 0.25
        page.keyboard.press("m")
        expect(page.locator("#u")).to_have_value(f"{start[0]:g}")

        page.keyboard.press("d")
        [rim], _ = cv2.findContours(shot(0).mask.astype(np.uint8), 0, cv2.CHAIN_APPROX_NONE)
        drag(page, rim[:: len(rim) // 16, 0].tolist())
        area = page.locator("#defects .area")
        expect(area).to_contain_text("±")
        shown = float(area.inner_text().split()[0])
        assert shown == pytest.approx(MARKER_AREA, rel=0.2)
        expect(page.get_by_label("Remove defect 1")).to_be_in_viewport(ratio=1)
        page.get_by_placeholder("label").fill(MARKUP)
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.locator("#frames [aria-current=true]")).to_contain_text("f1.png")
        expect(page.locator(".messages")).to_contain_text("too dark")
        page.keyboard.press("Enter")
        expect(page.locator(".messages")).to_contain_text("no pose yet")
        expect(page.locator("#tally")).to_have_text("1 of 2 checked")
        page.keyboard.press("ArrowRight")
        expect(page.locator(".message")).to_have_count(0)
        saved(page)
        page.keyboard.press("p")
        page.reload()
        expect(page.get_by_placeholder("label")).to_have_value(MARKUP)
        assert (page.title(), errors) == ("pvc pipe annotate", [])

    [defect] = pvc("pipe", "measure", folder / "f0.png", "--json").json["frames"][0]["defects"]
    assert (defect["label"], defect["area_mm2"]) == (MARKUP, pytest.approx(shown, abs=0.51))


def test_two_tabs_keep_each_others_work(url, open_tab):
    first, second = open_tab(url), open_tab(url)
    outline(first, 40, "a")
    assert labels(first) == ["a"]
    second.keyboard.press("Enter")
    assert (labels(second), saved(second)["state"]) == (["a"], "done")
    expect(second.locator(".messages")).to_contain_text("changed elsewhere")

    second.keyboard.press("p")
    expect(second.get_by_placeholder("label")).to_have_value("a")
    outline(second, 100, "b")
    assert labels(second) == ["a", "b"]
    first.get_by_label("Remove defect 1").click()
    assert labels(first) == ["b"]
    for _ in range(3):
        first.keyboard.press("z")
    assert labels(first) == ["a", "b"]

    first.keyboard.press("ArrowRight")
    moved = saved(first)["vanishing_point_px"]
    outline(second, 160, "c")
    assert (labels(second), saved(second)["vanishing_point_px"]) == (["a", "b", "c"], moved)


def test_a_tab_left_open_saves_only_into_its_own_folder(open_page, open_tab, folder, tmp_path):
    other, port = shutil.copytree(folder, tmp_path / "other"), free_port()
    with serving(open_page(folder), port=port) as url:
        page = open_tab(url)
    with serving(open_page(other), port=port):
        outline(page, 40, "a")
        expect(page.locator(".messages")).to_contain_text("other frames")
        expect(page.locator("#status")).to_have_text("Not saved")
    assert not list(other.glob("*.json"))
    with serving(open_page(folder, given=Given(90, Lens(80))), port=port):
        assert (labels(page), saved(page)["diameter_mm"]) == (["a"], 90)


def test_a_hurried_person_loses_no_outline(url, open_tab):
    page = open_tab(url)
    for count, key in enumerate(("Enter", "n", "p", "PageDown"), 1):
        outline(page, 50 * count)
        page.keyboard.press(key)
        assert len(labels(page)) == count
        page.keyboard.press("Escape")
    page.keyboard.press("p")
    expect(page.locator("#defects li")).to_have_count(4)

    page.keyboard.press("d")
    for point in on_screen(page, [(300, 20), (340, 20), (320, 60)]):
        page.mouse.click(*point)
    page.keyboard.press("n")
    assert len(labels(page)) == 5


def test_a_label_is_text_and_a_double_click_acts_once(url, open_tab):
    page = open_tab(url)
    for u, label in ((40, "exposed pin"), (100, "b"), (160, "c")):
        outline(page, u, label)
    page.keyboard.press("x")
    assert (labels(page), saved(page)["state"]) == (["exposed pin", "b", "c"], "draft")
    page.get_by_label("Remove defect 1").dblclick()
    assert labels(page) == ["b", "c"]

    page.keyboard.press("d")
    drag(page, [(20 + 10 * (4 - abs(step - 4)), 200) for step in range(9)])
    assert labels(page) == ["b", "c"]
    expect(page.locator(".messages")).to_contain_text("nothing")

    page.locator("#done").dblclick(delay=200)
    expect(page.locator("#frames [aria-current=true]")).to_contain_text("f1.png")
    assert saved(page)["state"] == "done"
    assert not Path("data/f1.png.pipe.json").exists()


def test_a_crack_is_followed_in_a_zoomed_frame_and_reshaped(open_page, open_tab, folder, shot):
    ends = (30, 250), (110, 330)
    cv2.imwrite(str(folder / "f0.png"), with_crack(shot(0).pixels, ends, 3)[0][..., ::-1])
    with serving(open_page(folder)) as url:
        page = open_tab(url)
        before, fitted = on_screen(page, ends), page.inner_text("#zoom")
        page.mouse.move(*before[0])
        page.mouse.wheel(0, -200)
        expect(page.locator("#zoom")).not_to_have_text(fitted)
        drag(page, [(140, 300), (150, 270)])
        after = on_screen(page, ends)
        assert math.dist(*after) > 1.5 * math.dist(*before)
        assert math.dist(after[0], np.add(before[0], (20, -60))) < 15
        page.keyboard.press("c")
        for point in after:
            page.mouse.click(*point)
        page.keyboard.type("open crack, next to pin\n")
        expect(page.get_by_placeholder("label")).to_have_value("open crack, next to pin")
        traced = np.array(saved(page)["defects"][0]["outline"])
        assert math.dist(traced[0], ends[0]) < 5

        drag(page, [traced[0], traced[0] + (0, -15)])
        moved = np.array(saved(page)["defects"][0]["outline"]) - traced
        assert moved[0] == pytest.approx((0, -15), abs=1)
        assert not moved[len(moved) // 2].any()
        page.keyboard.press("h")
        expect(page.locator("#outlines")).to_be_hidden()


def test_an_outline_gains_a_corner_moves_and_loses_a_corner(url, open_tab):
    page = open_tab(url)
    page.keyboard.press("d")
    for point in on_screen(page, [(20, 20), (120, 20), (20, 120)]):
        page.mouse.click(*point)
    page.keyboard.type("\n\n")
    drag(page, [(70, 70), (120, 120)])
    drag(page, [(60, 60), (70, 60)])
    page.keyboard.down("Alt")
    page.mouse.click(*on_screen(page, [(30, 20)])[0])
    corners = np.array(saved(page)["defects"][0]["outline"])
    assert corners == pytest.approx(np.array([(130, 20), (130, 120), (30, 120)]), abs=1.5)


def test_undo_and_redo_take_corners_words_and_verdicts(url, open_tab):
    page = open_tab(url)
    page.keyboard.press("d")
    drag(page, [(300 + step, 20) for step in range(8)])  # a click that slips
    for point in on_screen(page, [(340, 20), (400, 90)]):
        page.mouse.click(*point)
    page.keyboard.press("z")
    page.mouse.click(*on_screen(page, [(320, 60)])[0])
    page.keyboard.type("\nroots\n")
    corners = np.array(saved(page)["defects"][0]["outline"])
    assert corners == pytest.approx(np.array([(300, 20), (340, 20), (320, 60)]), abs=1)
    page.keyboard.press("z")
    assert labels(page) == [""]
    page.keyboard.type("y\nx")  # X comes while the next frame loads
    expect(page.locator("#tally")).to_have_text("2 of 2 checked")
    page.keyboard.type("zz")
    expect(page.locator("#tally")).to_have_text("0 of 2 checked")
    assert (labels(page), saved(page)["state"]) == (["roots"], "draft")
    page.keyboard.type("yy")
    expect(page.locator("#tally")).to_have_text("2 of 2 checked")
    expect(page.locator("#frames [tabindex='0']")).to_have_count(1)


def test_the_page_mends_itself_when_the_server_is_back_on_its_port(open_page, open_tab, folder):
    with serving(open_page(folder)) as url:
        page = open_tab(url)
    page.keyboard.press("n")
    expect(page.locator(".message")).to_contain_text("does not answer")
    with serving(open_page(folder), port=urlsplit(url).port):
        page.wait_for_event("response", lambda answer: "picture" in answer.url and answer.ok)
        expect(page.locator("#guides path")).to_have_count(12)
        expect(page.locator(".message")).to_have_count(0)

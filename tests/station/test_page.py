"""The page, in Chromium."""

import pytest
from playwright.sync_api import expect

from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection
from pvc_host.station.page import create_page
from support.servers import eventually
from support.toys import BOX, scene

MARKUP = "<img src=x onerror=document.title='run'>"


def test_people_see_frames_and_name_merge_reject_and_undo(serve, stack, page):
    addresses, errors = serve(page_port=0, views=0), []
    robot = stack.enter_context(Robot(Connection(id="r1", broker=addresses.broker), max_age=60))

    def label(colour):
        return robot.send(scene(colour), sensors={MARKUP: 1}).result().objects[0].label

    def card(name):
        return page.locator("#classes article", has=page.get_by_role("heading", name=name))

    page.on("pageerror", lambda error: errors.append(error.message))
    page.goto(addresses.page)
    expect(page.locator("#classes h3")).to_have_text(["blue", "green", "red"])
    for seed in range(6):
        robot.send(scene("yellow", seed=seed)).result()
    box = page.locator("#robots .box")
    expect(box).to_have_text("unknown")
    frame, drawn = page.locator("#robots img").bounding_box(), eventually(box.bounding_box)
    place = (drawn["x"] - frame["x"], drawn["y"] - frame["y"], drawn["width"], drawn["height"])
    assert [side * 160 / frame["width"] for side in place] == pytest.approx(BOX, abs=4.5)

    cluster = page.locator("#clusters article").first
    expect(cluster.locator("img")).to_have_count(6)
    cluster.get_by_label("Name").fill(MARKUP)
    assert label("red") == "red"
    expect(box).to_have_text("red")  # the page has refreshed, and must have kept what was typed
    cluster.get_by_role("button", name="Name").click()
    eventually(lambda: label("yellow") == MARKUP)
    expect(box).to_have_text(MARKUP)

    card("green").get_by_label("Name").fill("lime")
    page.keyboard.press("Enter")
    card("lime").get_by_label("Name").fill("Red")
    card("lime").get_by_role("button", name="Merge").click()
    card("blue").get_by_role("button", name="Reject").click()
    expect(page.locator("#classes h3")).to_have_text(["red", MARKUP])
    for change in ("reject blue", "merge lime into red"):
        page.get_by_role("button", name=f"Undo: {change}").click()
    expect(page.locator("#classes h3")).to_have_text(["blue", "lime", "red", MARKUP])

    label("purple")
    page.locator("#clusters").get_by_role("button", name="Reject").click()
    expect(page.locator("#undo")).to_have_text("Undo: reject a cluster")
    assert page.title() == "pvc station" and not errors


@pytest.mark.parametrize("pause_ms", [0, 250])
def test_a_double_click_makes_one_change(serve, page, pause_ms):
    def click_twice(button):
        expect(button).to_be_enabled()
        box = button.bounding_box()
        for _ in range(2):
            page.mouse.click(box["x"] + box["width"] - 5, box["y"] + 5)
            page.wait_for_timeout(pause_ms)
        expect(page.locator("#undo")).to_be_enabled()

    page.goto(serve(page_port=0).page)
    names = page.locator("#classes h3")
    for left in (["green", "red"], ["red"]):
        click_twice(page.get_by_role("button", name="Reject", exact=True).first)
        expect(names).to_have_text(left)
    click_twice(page.locator("#undo"))
    expect(names).to_have_text(["green", "red"])


def test_undoing_a_lesson_asks_first_and_can_be_redone(serve, page):
    page.goto(serve(page_port=0).page)
    undo, names = page.get_by_role("button", name="Undo: learn 36"), page.locator("#classes h3")
    page.once("dialog", lambda dialog: dialog.dismiss())
    undo.click()
    page.reload()
    expect(names).to_have_count(3)
    page.once("dialog", lambda dialog: dialog.accept())
    undo.click()
    expect(names).to_have_count(0)
    page.get_by_role("button", name="Redo: learn 36").click()
    expect(page.locator("#classes img")).to_have_count(18)


def test_other_sites_and_malformed_calls_change_nothing(pipeline):
    client = create_page(pipeline.database, None).test_client()
    before, reject = client.get("/api/state").json | {"now": 0}, {"name": "red"}
    assert client.get("/api/state", headers={"Host": "other.example"}).status_code == 403
    foreign = {"Origin": "http://other.example"}
    assert client.post("/api/reject", json=reject, headers=foreign).status_code == 403
    assert client.post("/api/reject", data=reject).status_code == 415
    calls = [
        ("reject", []),
        ("reject", {"name": 3}),
        ("reject", {"name": "red", "link": 1}),
        ("learn", {}),
        ("name_cluster", {"ids": [1, 10**30], "name": "stolen"}),
        ("rename", {"old": "red", "new": "\0"}),
        ("rename", {"old": "red", "new": " \u200b "}),
        ("rename", {"old": "red", "new": "Unknown"}),
        ("undo", {"expected": 99}),
    ]
    assert [client.post(f"/api/{n}", json=body).status_code for n, body in calls] == [400] * 9
    assert client.get("/images/99999").status_code == 404
    assert client.get("/api/state").json | {"now": 0} == before

"""The page tells an operator the truth when robots, rules or the station itself go wrong."""

import time

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection
from pvc_host.station import housekeeper, learner
from pvc_host.station.store import accounts, edits
from pvc_host.station.store.database import count, put
from pvc_host.station.store.overview import HEARTBEAT
from pvc_host.station.store.schema import counters, frames, images
from support.toys import scene

RULES = '[[rule]]\nsees = "red"\naction = "turn"\nparameters = { degrees = -15 }\n'


@pytest.fixture
def join(stack):
    def connect(addresses, name="r1"):
        return stack.enter_context(Robot(Connection(id=name, broker=addresses.broker), max_age=60))

    return connect


def card(page, name):
    return page.locator("article", has=page.get_by_role("heading", name=name, exact=True))


def test_a_robots_card_says_what_it_does_why_and_since_when(serve, join, page, pipeline, tmp_path):
    rules = tmp_path / "rules.toml"
    rules.write_text(RULES)
    addresses = serve(page_port=0, rules=rules)
    robot = join(addresses)
    robot.send(scene("red"), position={"x": 0.1 + 0.2, "y": 2}).result()
    join(addresses, "broken").send(b"no picture").result()
    page.goto(addresses.page)
    expect(card(page, "r1")).to_contain_text("Action: turn (degrees -15), by rule 1")
    expect(card(page, "r1")).to_contain_text("x 0.3 · y 2")
    expect(card(page, "broken")).to_contain_text("not a whole JPEG or PNG")
    expect(page.locator("#rules li")).to_have_text("sees: red → turn (degrees -15)")
    expect(page.locator("#map text")).to_have_text(["red", "r1"])

    robot.send(seen=["blue"]).result()
    expect(card(page, "r1")).to_contain_text("This picture is from")
    with pipeline.database.writing() as link:
        link.execute(sa.update(frames).values(created=time.time() - 600))
    expect(card(page, "r1").locator(".age")).to_have_text("Gone, 10 min ago")
    expect(card(page, "r1")).to_contain_text("Last action: continue, by default")
    card(page, "r1").get_by_role("button", name="Remove").click()
    expect(page.locator("#robots h3")).to_have_text(["broken"])
    expect(page.locator("#counts")).to_have_text("2 frames, 1 refused, 0 expired")

    rules.write_text(RULES.replace('"turn"', "turn"))
    expect(page.get_by_role("alert")).to_contain_text("rules.toml")
    expect(page.locator("#rules li")).to_have_count(1)
    rules.write_text(RULES * 2)
    expect(page.locator("#rules li")).to_have_count(2)
    expect(page.get_by_role("alert")).to_have_count(0)

    twin = join(addresses)
    for sender in (robot, twin, robot):
        sender.send(seen=["red"]).result()
    expect(card(page, "r1")).to_contain_text("Two robots use this ID")


def test_a_name_being_typed_follows_its_cluster_into_a_class(serve, join, page, pipeline):
    addresses = serve(page_port=0, views=0)
    robot = join(addresses)
    for seed in range(6):
        robot.send(scene("yellow", seed=seed)).result()
    page.goto(addresses.page)
    expect(page.locator("#clusters img")).to_have_count(6)
    page.locator("#clusters").get_by_label("Name").fill("ban")
    with pipeline.database.editing() as link:
        assert learner.cluster_unknown(link, pipeline.knowledge, views=6) == ["object-1"]
    expect(card(page, "object-1").get_by_label("Name")).to_have_value("ban")
    page.keyboard.type("ana\n")
    card(page, "banana").get_by_role("button", name="Reject").click()
    expect(page.locator("#rejected h3")).to_have_text(["banana"])
    card(page, "banana").get_by_role("button", name="Restore").click()
    expect(page.locator("#classes h3")).to_have_text(["blue", "green", "red", "banana"])


def test_a_class_with_no_pictures_gets_one_from_a_robot(serve, join, page, pipeline):
    with pipeline.database.editing() as link:
        link.execute(sa.delete(images))
        count(link, "catalogue version")
    addresses = serve(page_port=0)
    page.goto(addresses.page)
    expect(card(page, "red")).to_contain_text("Its pictures have expired")
    robot = join(addresses)
    while not card(page, "red").locator("img").count():
        robot.send(scene("red")).result()
        page.wait_for_timeout(200)
    expect(page.locator("#classes img")).to_have_count(1)


def test_a_frozen_station_and_a_changed_password_are_named(serve, page, pipeline, monkeypatch):
    monkeypatch.setattr(housekeeper, "_HEARTBEAT_SECONDS", 600)
    addresses, alert = serve(page_port=0, lan=True, no_tls=True), page.get_by_role("alert")
    refused = page.request.get(addresses.page, headers={"Accept": "text/html"})
    assert refused.status == 401 and "<p>The password is wrong" in refused.text()
    page.goto(addresses.page.replace("://", f"://me:{addresses.page_password}@"))
    expect(page.locator("#classes h3")).to_have_count(3)
    with pipeline.database.writing() as link:
        put(link, counters, HEARTBEAT, value=int(time.time()) - 60)
    expect(alert).to_contain_text("not taking frames")
    page.route("**/api/state", lambda route: None)  # the request hangs
    expect(alert).to_contain_text("does not answer")
    expect(page.locator("body")).to_have_class("stale")
    page.unroute_all()
    with pipeline.database.editing() as link:
        accounts.new_password(link, accounts.PAGE_USER)
    expect(alert).to_contain_text("has been changed")


def test_a_phone_has_room_for_a_long_name_and_an_error(serve, page, pipeline):
    with pipeline.database.editing() as link:
        edits.rename(link, "red", "W" * 100)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(serve(page_port=0).page)
    blue = card(page, "blue")
    blue.get_by_label("Name").fill("unknown")
    rename, reject = (blue.get_by_role("button", name=name) for name in ("Rename", "Reject"))
    assert reject.bounding_box()["height"] >= 44
    assert rename.bounding_box()["y"] - reject.bounding_box()["y"] > 88
    rename.click()
    assert page.get_by_role("alert").bounding_box()["width"] > 300
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_role("alert")).to_have_count(0)

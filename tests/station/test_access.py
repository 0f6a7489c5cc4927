"""Passwords, TLS and each robot's own topics, on the embedded broker and on Mosquitto."""

import base64
import hashlib
import queue
import socket
import ssl
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import paho.mqtt.client as mqtt
import pytest

from pvc.errors import Refusal
from pvc.tomlfile import load_toml
from pvc_host.robot import protocol
from pvc_host.robot.client import Robot
from pvc_host.robot.connection import Connection, connected
from pvc_host.station import fleet
from pvc_host.station.store.overview import overview
from pvc_host.web import Tls
from support import servers
from support.toys import scene


@pytest.fixture(params=["embedded", "mosquitto"])
def robots(request, pipeline, serve, stack, folder):
    """The settings of two robots, on a network with the default passwords and TLS."""
    names = ("one", "twö")
    if request.param == "embedded":
        serve(lan=True)
        return [fleet.add_robot(pipeline.database, name, folder / name) for name in names]
    broker = stack.enter_context(servers.Mosquitto(folder, pipeline.database, names))
    serve(broker=broker.worker)
    return broker.robots


def test_only_the_right_password_and_certificate_connect(robots, folder):
    one, two = robots
    with Robot(one, max_age=60) as robot:
        assert robot.send(scene("red")).result().objects[0].label == "red"
    wrong = [{"password": None}, {"password": two.password}, {"id": protocol.STATION_USER}]
    for change in wrong:
        with (
            pytest.raises(Refusal, match="away"),
            connected(one.model_copy(update=change), "x", print),
        ):
            pass
    stranger = servers.make_certificate(folder)[0].read_text()
    for change in ({"certificate": None}, {"certificate": stranger}, {"server_name": "other"}):
        with pytest.raises(Refusal, match="TLS failed"), Robot(one.model_copy(update=change)):
            pass
    plain = one.model_copy(update={"broker": one.broker.replace("mqtts:", "mqtt:")})
    with pytest.raises(Refusal, match="mqtts://"), Robot(plain):
        pass


@pytest.mark.parametrize("change", [["remove-robot"], ["add-robot", "--replace"]])
def test_a_robot_whose_password_ends_is_disconnected(
    robots, change, pvc, url, stack, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    one, two = (
        stack.enter_context(connected(r, protocol.answer_topic(r.id), print)) for r in robots
    )
    assert pvc("station", *change, "one", "--db", url).code == 0
    servers.eventually(lambda: not one.is_connected())
    with pytest.raises(Refusal, match="away"), Robot(robots[0]):
        pass
    assert two.is_connected()


def test_a_removed_robot_is_not_answered_even_if_its_broker_keeps_it(
    serve, pipeline, pvc, url, folder
):
    fleet.add_robot(pipeline.database, "one", folder / "one.toml")
    with Robot(Connection(id="one", broker=serve().broker), max_age=60) as robot:
        assert robot.send().result().status == "ok"
        assert pvc("station", "remove-robot", "one", "--db", url).code == 0
        answer = robot.send().result()
        assert answer.action is None and "removed" in answer.reason
        fleet.add_robot(pipeline.database, "one", folder / "one.toml", replace=True)
        assert robot.send().result().status == "ok"


def test_a_robot_added_before_the_first_start_trusts_the_station_at_any_address(
    serve, pipeline, folder
):
    settings = fleet.add_robot(pipeline.database, "one", folder / "one.toml")
    assert settings.broker.startswith("mqtts://") and "PRIVATE" not in settings.certificate
    for host in ("127.0.0.1", "127.0.0.2"):
        moved = settings.model_copy(update={"broker": serve(lan=True, host=host).broker})
        with Robot(moved, max_age=60) as robot:
            assert robot.send().result().status == "ok"


def test_a_certificate_of_ones_own_or_none_can_be_chosen(serve, pipeline, folder):
    own = Tls(*servers.make_certificate(folder))
    for choice, certificate in (
        ({"tls": own}, own.certificate.read_text()),
        ({"no_tls": True}, None),
    ):
        serve(lan=True, **choice)
        settings = fleet.add_robot(pipeline.database, "one", folder / "one.toml", replace=True)
        assert settings.certificate == certificate
        with Robot(settings, max_age=60) as robot:
            assert robot.send().result().status == "ok"


def test_a_robot_can_use_only_its_own_topics(robots, stack, pipeline):
    one, two = robots
    heard, delivered = queue.SimpleQueue(), queue.SimpleQueue()
    own, other = protocol.answer_topic(one.id), protocol.answer_topic(two.id)
    stack.enter_context(connected(two, other, lambda _, message: delivered.put(message.payload)))
    stray = stack.enter_context(connected(one, own, lambda _, message: heard.put(message.topic)))
    for topic in ("#", other, protocol.frame_topic("+"), f"$share/pvc/{protocol.frame_topic('+')}"):
        stray.subscribe(topic)
    frame = b'{"session":"s","sequence":0,"ttl_ms":60000}'
    stray.publish(other, "left")
    stray.publish(protocol.frame_topic(two.id), frame)
    stray.publish(protocol.frame_topic(one.id), frame)
    assert heard.get(timeout=60) == own

    leaver = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    leaver.username_pw_set(one.id, one.password)
    leaver.tls_set_context(ssl.create_default_context(cadata=one.certificate))
    leaver.will_set(other, "left")
    replies = []
    leaver.on_connect = lambda *reply: replies.append(reply)
    leaver.connect(*one.endpoint()[:2])
    servers.eventually(lambda: leaver.loop(0.1) or replies)
    leaver.socket().close()

    with Robot(two, max_age=60) as robot:
        assert [robot.send().result().status for _ in range(4)] == ["ok"] * 4
    assert all(b'"ok"' in delivered.get(timeout=60) for _ in range(4))
    assert heard.empty() and delivered.empty()
    with pipeline.database.reading() as link:
        assert [robot["frames"] for robot in overview(link)["robots"]] == [1, 4]


def test_the_page_asks_for_its_password_over_tls(serve, pvc, url):
    addresses = serve(lan=True, page_port=0)
    certificate = pvc("station", "certificate", "--db", url).out
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest()
    assert addresses.page.startswith("https://")
    assert addresses.fingerprint == digest.hex(":").upper()
    secure = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=certificate))
    opener = urllib.request.build_opener(secure, urllib.request.ProxyHandler({}))

    def status(password):
        login = base64.b64encode(f"me:{password}".encode()).decode()
        opener.addheaders = [("Authorization", f"Basic {login}")] if password else []
        try:
            return opener.open(addresses.page + "api/state").status
        except urllib.error.HTTPError as error:
            return error.code

    assert [status(p) for p in (None, "guess", addresses.page_password)] == [401, 401, 200]
    new = pvc("station", "page-password", "--db", url).out.strip()
    assert [status(addresses.page_password), status(new)] == [401, 200]


def test_a_silent_connection_does_not_hold_up_the_page(serve, pvc, url):
    place = ("127.0.0.1", urlsplit(serve(lan=True, page_port=0).page).port)
    trust = ssl.create_default_context(cadata=pvc("station", "certificate", "--db", url).out)
    with socket.create_connection(place) as silent, socket.create_connection(place) as prompt:
        for client in (prompt, silent):
            with trust.wrap_socket(client, server_hostname="pvc-station") as secure:
                secure.sendall(b"GET / HTTP/1.0\r\n\r\n")
                assert b" 401 " in secure.recv(100)


def test_add_robot_keeps_secrets_and_what_exists(pvc, url, tmp_path, folder):
    certificate, key = servers.make_certificate(folder)
    (folder / "both.pem").write_text(key.read_text() + certificate.read_text())
    path = tmp_path / "r1.toml"
    add = (
        "station",
        "add-robot",
        "r1",
        "--db",
        url,
        "--out",
        path,
        "--broker",
        "mqtts://127.0.0.1",
    )
    assert pvc(*add, "--certificate", folder / "both.pem").code == 0
    first = load_toml(path, Connection)
    assert path.stat().st_mode & 0o077 == 0 and first.certificate == certificate.read_text()
    assert all(first.password.encode() not in f.read_bytes() for f in tmp_path.glob("*/*.db*"))
    assert "--replace" in pvc(*add).err and load_toml(path, Connection) == first
    assert pvc(*add, "--replace").code == 0
    assert load_toml(path, Connection).password != first.password


@pytest.mark.parametrize("name", ["../up", "a/b", "+", "#", "a:b", "a\n", "", "@station", "x" * 65])
def test_an_id_cannot_be_a_path_or_a_topic(pvc, url, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = pvc("station", "add-robot", name, "--db", url)
    assert outcome.code == 2 and "cannot be a robot's ID" in outcome.err
    assert not list(tmp_path.iterdir())

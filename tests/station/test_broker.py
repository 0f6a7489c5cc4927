"""The embedded broker, with clients that are slow, many or plain."""

import queue
import socket
import tracemalloc
from contextlib import ExitStack

import paho.mqtt.client as mqtt
import pytest

from pvc_host.robot import protocol
from pvc_host.robot.connection import Connection, connected
from pvc_host.station.broker import MAX_SUBSCRIPTIONS, embedded_broker
from support.servers import eventually


@pytest.fixture
def join():
    """Connects a client. Its `heard` is a queue of the payloads that reach it."""
    with ExitStack() as stack:
        broker = embedded_broker("127.0.0.1", 0, hashes=None, tls=None, on_oversized=print)
        port = stack.enter_context(broker)[0]

        def client(topic, user="r1"):
            heard, settings = (
                queue.SimpleQueue(),
                Connection(id=user, broker=f"mqtt://127.0.0.1:{port}"),
            )
            joined = stack.enter_context(
                connected(settings, topic, lambda _, m: heard.put(m.payload))
            )
            joined.heard = heard
            return joined

        client.port = port
        yield client


def by_hand(port, client_id="", keep_alive=60):
    """A client that reads only when the test turns its loop."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id)
    client.connect("127.0.0.1", port, keep_alive)
    eventually(lambda: client.loop(1) == 0 and client.is_connected())
    return client


def test_a_robot_that_sends_and_never_reads_takes_no_more_memory_and_delays_nobody(join):
    deaf, worker = by_hand(join.port), join("answers", protocol.STATION_USER)
    deaf.subscribe("answers")
    deaf.loop(10)
    tracemalloc.start()
    try:
        for _ in range(600):
            deaf.publish("answers", bytes(100_000), qos=0)
            while deaf.want_write():
                deaf.loop_write()
            assert len(worker.heard.get(timeout=60)) == 100_000
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 5_000_000


def test_clients_that_have_left_take_no_memory(join):
    def visit(count):
        for number in range(count):
            client = by_hand(join.port)
            client.subscribe(f"pvc/{count}/{number}")
            client.loop(10)
            client.disconnect()

    visit(5)
    tracemalloc.start()
    try:
        visit(200)
        held = tracemalloc.take_snapshot().filter_traces(
            [
                tracemalloc.Filter(True, name)
                for name in ("*/broker.py", "*/amqtt/*", "*/matcher.py")
            ]
        )
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in held.traces) < 20_000


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_each_qos_is_delivered_and_nothing_is_retained(join, qos):
    early = join("a/+")
    sent = early.publish("a/b", b"first", qos, retain=True)
    sent.wait_for_publish(60)
    assert sent.is_published() and early.heard.get(timeout=60) == b"first"
    late = join("a/#")
    early.unsubscribe("a/+")
    early.publish("a/b", b"")
    assert late.heard.get(timeout=60) == b"" and early.heard.empty()


def test_workers_of_one_group_take_turns(join):
    workers = [join("$share/g/frames/+", protocol.STATION_USER) for _ in range(2)]
    for number in range(4):
        workers[0].publish("frames/r1", str(number))
    shares = [[worker.heard.get(timeout=60) for _ in range(2)] for worker in workers]
    assert sorted(shares) == [[b"0", b"2"], [b"1", b"3"]]


def test_subscriptions_are_limited(join):
    client, codes = join("0"), queue.SimpleQueue()
    client.on_subscribe = lambda _client, _data, _id, granted, _more: codes.put(granted)
    client.subscribe([(str(number + 1), 0) for number in range(MAX_SUBSCRIPTIONS)])
    assert [code.is_failure for code in codes.get(timeout=60)][-2:] == [False, True]


@pytest.mark.parametrize("sent", [b"GET / HTTP/1.1\r\n\r\n" * 9, b"\xc0\x00", b"\x10\xff\xff\x7f"])
def test_what_is_not_mqtt_ends_only_its_own_connection(join, sent):
    other = join("a")
    with socket.create_connection(("127.0.0.1", join.port), 60) as stray:
        stray.sendall(sent)
        assert stray.recv(1) == b""
    other.publish("a", b"still here")
    assert other.heard.get(timeout=60) == b"still here"

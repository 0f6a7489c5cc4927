"""How a robot or a worker reaches the broker, and an MQTT client that stays connected."""

import logging
import secrets
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import paho.mqtt.client as mqtt
import tomlkit
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import Field

from pvc.common.files import write_atomically
from pvc.errors import Refusal
from pvc.tomlfile import Table

DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_SECONDS = 5
_HANDSHAKE_SECONDS = 30
_log = logging.getLogger(__name__)


class Connection(Table):
    """The settings file that `pvc station add-robot` writes."""

    format: Literal[1] = 1
    id: str
    broker: str = "mqtt://127.0.0.1:1883"
    password: str | None = Field(default=None, repr=False)
    certificate: str | None = None  # PEM text to trust in place of the system's authorities
    server_name: str | None = None  # the name in the certificate, if it is not the broker's host

    def endpoint(self) -> tuple[str, int, bool]:
        """The broker's host and port, and whether it speaks TLS."""
        with suppress(ValueError):
            url = urlsplit(self.broker.strip())
            if url.scheme in DEFAULT_PORTS and url.hostname and not url.username:
                return url.hostname, url.port or DEFAULT_PORTS[url.scheme], url.scheme == "mqtts"
        raise Refusal("a broker's address is mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")

    def save(self, path: Path) -> None:
        values: dict[str, object] = self.model_dump(exclude_none=True)
        if self.certificate:
            values["certificate"] = tomlkit.string(self.certificate, multiline=True)
        write_atomically(path, tomlkit.dumps(values), mode=0o600)


class Client(mqtt.Client):
    def __init__(self) -> None:
        # Whoever knows a client's ID can take its place at a broker, so the ID is not guessable.
        super().__init__(CallbackAPIVersion.VERSION2, client_id=f"pvc{secrets.token_hex(10)}")
        self.suppress_exceptions = True  # or one in a callback ends the network's thread
        self._offering, self._unsent = threading.Lock(), deque[mqtt.MQTTMessageInfo]()

    def offer(self, topic: str, payload: bytes | str, backlog: int) -> mqtt.MQTTMessageInfo | None:
        """Publish, unless the link is down or `backlog` messages are waiting for it.

        paho's own queue has no bound, and on reconnecting it can put a message before CONNECT.
        """
        with self._offering:
            while self._unsent and not is_waiting(self._unsent[0]):
                self._unsent.popleft()
            if len(self._unsent) >= backlog or not self.is_connected():
                return None
            self._unsent.append(self.publish(topic, payload))
            return self._unsent[-1]


def is_waiting(delivery: mqtt.MQTTMessageInfo) -> bool:
    try:
        return not delivery.is_published()
    except RuntimeError:  # it was lost with the connection
        return False


@contextmanager
def connected(
    connection: Connection,
    subscription: str,
    on_message: Callable[[Client, mqtt.MQTTMessage], None],
    patience: float = 10,
) -> Iterator[Client]:
    """Yield a subscribed client that reconnects by itself. Wait `patience` s for the broker.

    Sessions are clean and messages QoS 0: a robot repeats a frame until it is answered, so
    anything that the broker kept for a client that is away would only arrive stale.
    """
    client = Client()
    client.username_pw_set(connection.id, connection.password)
    client.reconnect_delay_set(1, 1)
    verdict: Future[ReasonCode] = Future()
    state = "connected"

    def settle(code: ReasonCode) -> None:
        nonlocal state
        if not verdict.done():
            verdict.set_result(code)
            return
        was = state
        if not code.is_failure:
            state = "connected"
        elif code == "Not authorized":
            state = f"{connection.id} was removed, or its password replaced; still trying"
        elif state == "connected":
            state = "lost; reconnecting"
        if state != was and not verdict.result().is_failure:
            _log.warning("%s: %s", connection.broker, state)

    def on_connect(_client: Any, _data: Any, _flags: Any, code: ReasonCode, _more: Any) -> None:
        if code.is_failure:
            settle(code)
        else:
            client.subscribe(subscription)

    def send_at_once(_client: Any, _data: Any, link: Any) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    client.on_socket_open = send_at_once
    client.on_connect = on_connect
    client.on_subscribe = lambda _client, _data, _id, codes, _more: settle(codes[0])
    client.on_disconnect = lambda _client, _data, _flags, code, _more: settle(code)
    client.on_message = lambda _client, _data, message: on_message(client, message)
    _dial(client, connection, time.monotonic() + patience)
    client.loop_start()
    try:
        _check_welcome(connection, verdict)
        yield client
    finally:
        client.on_disconnect = None
        client.disconnect()
        client.loop_stop()


class _NamedContext(ssl.SSLContext):
    """paho has no setting for the name that a certificate is checked against."""

    server_name: str

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        options["server_hostname"] = self.server_name
        return super().wrap_socket(*arguments, **options)


def _tls_context(connection: Connection) -> ssl.SSLContext:
    context = _NamedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = connection.server_name or connection.endpoint()[0]
    if connection.certificate:
        context.load_verify_locations(cadata=connection.certificate)
    else:
        context.load_default_certs()
    return context


def _dial(client: mqtt.Client, connection: Connection, deadline: float) -> None:
    host, port, secure = connection.endpoint()
    try:
        if secure:
            client.tls_set_context(_tls_context(connection))
        while time.monotonic() < deadline:
            with suppress(ConnectionRefusedError):
                client.connect(host, port, _KEEPALIVE_SECONDS)
                return
            time.sleep(0.2)
        client.connect(host, port, _KEEPALIVE_SECONDS)
    except ssl.SSLError as error:
        raise Refusal(
            f"{connection.broker}: TLS failed ({error}): check the certificate and its host "
            "name, or get new settings with `pvc station add-robot ID --replace`"
        ) from None
    except (OSError, UnicodeError) as error:
        raise Refusal(
            f"{connection.broker}: no broker answers ({error}): is the station running there, "
            "and with --lan unless this is 127.0.0.1? With --lan, its address starts with mqtts://"
        ) from None


def _check_welcome(connection: Connection, verdict: Future[ReasonCode]) -> None:
    try:
        code = verdict.result(_HANDSHAKE_SECONDS)
    except TimeoutError:
        raise Refusal(f"{connection.broker}: what listens there does not speak MQTT") from None
    if code.is_failure:
        raise Refusal(
            f"{connection.broker} turned {connection.id} away ({code}): check the ID, the "
            "password, and whether the broker expects mqtts://"
        )

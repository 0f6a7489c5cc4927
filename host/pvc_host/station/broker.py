"""The embedded MQTT 3.1.1 broker. It keeps no message for later, so its memory is bounded.

amqtt reads and writes the packets. Its own broker is not used: that queues without limit for a
client that does not read, and keeps every session for ever.
"""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from amqtt import mqtt
from amqtt.adapters import BufferReader
from amqtt.mqtt import connack
from amqtt.mqtt.packet import MQTTFixedHeader
from paho.mqtt.matcher import MQTTMatcher

from pvc.errors import Refusal
from pvc_host.robot import protocol
from pvc_host.station.store.accounts import matches
from pvc_host.station.tally import RateLimit
from pvc_host.web import LOOPBACK, Tls

MAX_UNREAD_BYTES = 256_000  # past this, a client that is not reading misses messages
MAX_CONNECTIONS_PER_ROBOT = 16
MAX_SUBSCRIPTIONS = 64
MAX_PACKETS_A_SECOND = 250  # from a robot's connection; past this it is read more slowly
_MAX_CONTROL_BYTES = 4096  # of any packet but a message
_CONNECT_SECONDS = 10
_SILENT_KEEPALIVES = 3
_RECHECK_SECONDS = 0.5
_SUBSCRIPTION_FAILED = 0x80

PasswordHashes = Callable[[], Mapping[str, str]]  # of all the accounts, by user name


class _Oversized(Exception):
    pass


@dataclass(eq=False)
class _Session:
    user: str
    client_id: str
    password_hash: str | None  # as it was when the client logged in
    writer: asyncio.StreamWriter
    filters: set[str] = field(default_factory=set)

    def send(self, packet: Any) -> None:
        self.writer.write(packet.to_bytes())

    def drop(self) -> None:
        self.writer.transport.abort()  # `close` would wait for the client to read


class _Subscriptions:
    """Finds the clients that a topic goes to. Those of one `$share/GROUP/` filter take turns."""

    def __init__(self) -> None:
        self._tree: Any = MQTTMatcher()  # type: ignore[no-untyped-call]

    def add(self, session: _Session, topic_filter: str) -> None:
        if topic_filter not in session.filters:
            session.filters.add(topic_filter)
            group, pattern = self._split(session, topic_filter)
            try:
                groups = self._tree[pattern]
            except KeyError:
                groups = self._tree[pattern] = {}
            groups.setdefault(group, []).append(session)

    def remove(self, session: _Session, topic_filter: str) -> None:
        if topic_filter in session.filters:
            session.filters.remove(topic_filter)
            group, pattern = self._split(session, topic_filter)
            groups = self._tree[pattern]
            groups[group].remove(session)
            if not groups[group]:
                del groups[group]
            if not groups:
                del self._tree[pattern]

    def receivers(self, topic: str) -> set[_Session]:
        found = set()
        for groups in self._tree.iter_match(topic):
            for members in groups.values():
                members.append(members.pop(0))
                found.add(members[0])
        return found

    @staticmethod
    def _split(session: _Session, topic_filter: str) -> tuple[object, str]:
        match topic_filter.split("/", 2):
            case ["$share", group, pattern]:
                return group, pattern
        return session, topic_filter


class _Broker:
    def __init__(self, hashes: PasswordHashes | None, on_oversized: Callable[[], None]) -> None:
        self._hashes, self._on_oversized = hashes, on_oversized
        self._sessions: list[_Session] = []
        self._subscriptions = _Subscriptions()

    async def serve(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Whatever a client gets wrong ends only its own connection.
        with suppress(Exception, asyncio.CancelledError):
            # This finds a vanished client that asked for no MQTT keep-alive.
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            async with asyncio.timeout(_CONNECT_SECONDS):
                connect = await _read_packet(stream, _MAX_CONTROL_BYTES)
            if session := await self._log_in(connect, writer):
                await self._converse(session, stream, connect.keep_alive)
        writer.transport.abort()

    async def drop_revoked(self) -> None:
        """Disconnect each client whose password has been removed or replaced."""
        if self._hashes and (sessions := list(self._sessions)):
            with suppress(Refusal):  # without its database the station answers nobody anyway
                hashes = await asyncio.to_thread(self._hashes)
                for session in sessions:
                    if hashes.get(session.user) != session.password_hash:
                        session.drop()

    async def _log_in(self, connect: Any, writer: asyncio.StreamWriter) -> _Session | None:
        session = _Session(connect.username or "", connect.client_id, None, writer)
        code = connack.CONNECTION_ACCEPTED
        if connect.proto_level != 4:
            code = connack.UNACCEPTABLE_PROTOCOL_VERSION
        elif self._hashes:
            try:
                session.password_hash = (await asyncio.to_thread(self._hashes)).get(session.user)
                if not matches(connect.password or "", session.password_hash):
                    code = connack.NOT_AUTHORIZED
            except Refusal:
                code = connack.SERVER_UNAVAILABLE
        session.send(mqtt.ConnackPacket.build(0, code))
        if code != connack.CONNECTION_ACCEPTED:
            return None
        own = [other for other in self._sessions if other.user == session.user]
        surplus = own[: 1 - MAX_CONNECTIONS_PER_ROBOT] if self._hashes else []
        for other in own:
            if other.client_id == session.client_id or other in surplus:
                other.drop()
        return session

    async def _converse(
        self, session: _Session, stream: asyncio.StreamReader, keep_alive: int
    ) -> None:
        self._sessions.append(session)
        limit = RateLimit(MAX_PACKETS_A_SECOND, burst=2 * MAX_PACKETS_A_SECOND)
        try:
            while not session.writer.is_closing():
                async with asyncio.timeout(_SILENT_KEEPALIVES * keep_alive or None):
                    packet = await _read_packet(stream, protocol.MAX_PACKET_BYTES)
                    if reply := await self._handle(session, packet):
                        session.send(reply)
                        await session.writer.drain()  # who reads no replies is not read either
                if session.user != protocol.STATION_USER:
                    limit.count()
                await asyncio.sleep(limit.wait)  # even with no wait, clients take turns
        except _Oversized:
            self._on_oversized()
        finally:
            self._sessions.remove(session)
            for topic_filter in list(session.filters):
                self._subscriptions.remove(session, topic_filter)

    async def _handle(self, session: _Session, packet: Any) -> Any:
        """Act on a packet, and return the reply, if it has one."""
        match packet:
            case mqtt.PublishPacket():
                if self._allows(session, packet.topic_name, protocol.frame_topic):
                    await self._deliver(packet.topic_name, packet.data or b"")
                receipt = {1: mqtt.PubackPacket, 2: mqtt.PubrecPacket}.get(packet.qos)
                return receipt and receipt.build(packet.packet_id)
            case mqtt.PubrelPacket():
                return mqtt.PubcompPacket.build(packet.packet_id)
            case mqtt.SubscribePacket():
                codes = [self._subscribe(session, topic) for topic, _ in packet.payload.topics]
                return mqtt.SubackPacket.build(packet.variable_header.packet_id, codes)
            case mqtt.UnsubscribePacket():
                for topic_filter in packet.payload.topics:
                    self._subscriptions.remove(session, topic_filter)
                return mqtt.UnsubackPacket.build(packet.variable_header.packet_id)
            case mqtt.PingReqPacket():
                return mqtt.PingRespPacket.build()
        raise EOFError  # DISCONNECT, or what a client may not send

    def _allows(self, session: _Session, topic: str, own_topic: Callable[[str], str]) -> bool:
        trusted = not self._hashes or session.user == protocol.STATION_USER
        return trusted or topic == own_topic(session.user)

    def _subscribe(self, session: _Session, topic_filter: str) -> int:
        allowed = self._allows(session, topic_filter, protocol.answer_topic)
        if not allowed or len(session.filters) >= MAX_SUBSCRIPTIONS:
            return _SUBSCRIPTION_FAILED
        self._subscriptions.add(session, topic_filter)
        return 0  # the QoS that is granted

    async def _deliver(self, topic: str, payload: bytes) -> None:
        message = mqtt.PublishPacket.build(topic, payload, None, False, 0, False).to_bytes()
        for receiver in self._subscriptions.receivers(topic):
            writer = receiver.writer
            if writer.is_closing():
                continue
            if receiver.user == protocol.STATION_USER:
                writer.write(message)
                with suppress(OSError):  # senders wait for a busy worker, and so lose nothing
                    await writer.drain()
            elif writer.transport.get_write_buffer_size() < MAX_UNREAD_BYTES:
                writer.write(message)


async def _read_packet(stream: asyncio.StreamReader, max_message_bytes: int) -> Any:
    header = await MQTTFixedHeader.from_stream(stream)
    if header is None:
        raise EOFError
    kind = mqtt.packet_class(header)
    limit = max_message_bytes if kind is mqtt.PublishPacket else _MAX_CONTROL_BYTES
    if header.remaining_length > limit:
        raise _Oversized
    body = await stream.readexactly(header.remaining_length)
    return await kind.from_stream(BufferReader(body), header)


@contextmanager
def embedded_broker(
    host: str,
    port: int,
    *,
    hashes: PasswordHashes | None,
    tls: Tls | None,
    on_oversized: Callable[[], None],
) -> Iterator[tuple[int, int]]:
    """Yield the robots' port, and a plain one on loopback for the station's own worker.

    Without `hashes`, any client may connect and use any topic.
    """
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it logs each lost connection
    context = None
    if tls:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(tls.certificate, tls.key)
    started: Future[tuple[int, int]] = Future()
    stopping = threading.Event()

    async def serve() -> None:
        broker = _Broker(hashes, on_oversized)
        outer = await asyncio.start_server(broker.serve, host, port, ssl=context)
        inner = await asyncio.start_server(broker.serve, LOOPBACK, 0)
        started.set_result((outer.sockets[0].getsockname()[1], inner.sockets[0].getsockname()[1]))
        while not await asyncio.to_thread(stopping.wait, _RECHECK_SECONDS):
            await broker.drop_revoked()
        outer.close()
        inner.close()

    def run() -> None:
        try:
            asyncio.run(serve())
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=run, name="broker", daemon=True)
    thread.start()
    try:
        ports = started.result()
    except OSError as error:
        raise Refusal(
            f"cannot start the broker on port {port} ({error.strerror}). Choose another with "
            f"--mqtt-port, or use the broker that is there: --broker mqtt://{LOOPBACK}:{port}"
        ) from None
    try:
        yield ports
    finally:
        stopping.set()
        thread.join(5)

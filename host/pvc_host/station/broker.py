"""The embedded broker: amqtt, behind a gate that checks who connects and how much they send."""

import asyncio
import logging
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from amqtt.adapters import BufferReader, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.mqtt.connack import NOT_AUTHORIZED, ConnackPacket
from amqtt.mqtt.connect import ConnectPacket
from amqtt.plugins.base import BaseTopicPlugin

from pvc.errors import Refusal
from pvc_host.robot import protocol
from pvc_host.web import LOOPBACK, Tls

_MAX_CONNECT_BYTES = 4096
_CONNECT_SECONDS = 10
_SILENT_KEEPALIVES = 3


class OwnTopicsOnly(BaseTopicPlugin):  # type: ignore[misc]
    async def topic_filtering(self, *, session: Any, topic: str, action: str) -> bool:
        if session.username == protocol.STATION_USER:
            return True
        own = protocol.frame_topic if action == "publish" else protocol.answer_topic
        return topic == own(session.username)


class _Reader:
    """amqtt's view of a connection: the CONNECT as the gate passed it, then the stream.

    amqtt would read a packet of any size, and wait for ever on a client that has vanished.
    """

    def __init__(
        self, stream: asyncio.StreamReader, connect: Any, on_oversized: Callable[[], None]
    ) -> None:
        self._stream, self._on_oversized = stream, on_oversized
        self._patience = _SILENT_KEEPALIVES * connect.keep_alive or None
        self._packet, self._place = bytes(connect.to_bytes()), 0
        self._next: asyncio.Task[bytes] | None = None

    async def read(self, count: int = -1) -> bytes:
        if count and self._place == len(self._packet):
            # amqtt cancels a read at each keep-alive, and must not cut a packet in two by that.
            self._next = self._next or asyncio.create_task(self._receive())
            self._packet, self._place = await asyncio.shield(self._next), 0
            self._next = None
            if not self._packet:
                raise ConnectionResetError
        data = self._packet[self._place : self._place + count]
        self._place += len(data)
        return data

    async def _receive(self) -> bytes:
        try:
            return await asyncio.wait_for(
                _packet(self._stream, protocol.MAX_PACKET_BYTES), self._patience
            )
        except OverflowError:
            self._on_oversized()
        except (OSError, EOFError):
            pass
        return b""

    def feed_eof(self) -> None:
        self._stream.feed_eof()


async def _packet(stream: asyncio.StreamReader, limit: int) -> bytes:
    head = await stream.readexactly(2)
    while head[-1] & 0x80 and len(head) < 5:
        head += await stream.readexactly(1)
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(head[1:]))
    if length > limit:
        raise OverflowError
    return head + await stream.readexactly(length)


class _Gate:
    def __init__(
        self, accepts: Callable[[str, str], bool] | None, on_oversized: Callable[[], None]
    ) -> None:
        self._accepts, self._on_oversized = accepts, on_oversized
        plugins: dict[str, Any] = {
            "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
        }
        if accepts:
            plugins[f"{__name__}.OwnTopicsOnly"] = {}
        self.broker = Broker({"listeners": {"default": {"type": "external"}}, "plugins": plugins})
        self.guests: set[asyncio.StreamWriter] = set()

    async def admit(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.guests.add(writer)
        try:
            with suppress(Exception):  # whatever a client gets wrong ends only its connection
                await self._serve(stream, writer)
        finally:
            self.guests.discard(writer)
            writer.close()

    async def _serve(self, stream: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        first = await asyncio.wait_for(_packet(stream, _MAX_CONNECT_BYTES), _CONNECT_SECONDS)
        connect = await ConnectPacket.from_stream(BufferReader(first))
        user = connect.username or ""
        if self._accepts and not await asyncio.to_thread(
            self._accepts, user, connect.password or ""
        ):
            writer.write(ConnackPacket.build(0, NOT_AUTHORIZED).to_bytes())
            return
        # amqtt publishes a will on any topic, and lets any client take another's session.
        connect.will_flag, connect.clean_session_flag = False, True
        connect.client_id = f"{user}/{connect.client_id}"
        reader = _Reader(stream, connect, self._on_oversized)
        await self.broker.external_connected(reader, StreamWriterAdapter(writer), "default")


@contextmanager
def embedded_broker(
    host: str,
    port: int,
    *,
    accepts: Callable[[str, str], bool] | None,
    tls: Tls | None,
    on_oversized: Callable[[], None],
) -> Iterator[tuple[int, int]]:
    """Yield the robots' port, and a plain one on loopback for the station's own worker."""
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # they log each lost connection
    context = None
    if tls:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(tls.certificate, tls.key)
    started: Future[tuple[int, int]] = Future()
    stopping = threading.Event()

    async def serve() -> None:
        gate = _Gate(accepts, on_oversized)
        await gate.broker.start()
        outer = await asyncio.start_server(gate.admit, host, port, ssl=context)
        inner = await asyncio.start_server(gate.admit, LOOPBACK, 0)
        started.set_result((outer.sockets[0].getsockname()[1], inner.sockets[0].getsockname()[1]))
        while not stopping.is_set():
            await asyncio.sleep(0.1)
        outer.close()
        inner.close()
        for guest in list(gate.guests):
            guest.close()
        await gate.broker.shutdown()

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

"""Puts a running station together: broker, worker, housekeeper and page."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pvc.errors import Refusal
from pvc_host import web
from pvc_host.robot import protocol
from pvc_host.robot.connection import DEFAULT_PORTS, Connection, connected
from pvc_host.station import fleet
from pvc_host.station.certificate import fingerprint, own_tls, read_certificates
from pvc_host.station.housekeeper import Housekeeper
from pvc_host.station.learner import VIEWS_FOR_A_CLASS
from pvc_host.station.page import create_page
from pvc_host.station.recognition import Pipeline
from pvc_host.station.store import accounts
from pvc_host.station.store.database import Database, setting
from pvc_host.station.store.frame_log import Retention
from pvc_host.station.tally import Tally
from pvc_host.station.worker import Worker


@dataclass(frozen=True)
class ServeOptions:
    lan: bool = False  # ask for passwords, and listen beyond loopback
    host: str | None = None  # the one address to listen on
    mqtt_port: int | None = None  # the usual one
    page_port: int | None = 8080
    broker: Connection | None = None  # in place of the embedded one
    tls: web.Tls | None = None  # in place of the station's own certificate
    no_tls: bool = False  # let `lan` go unencrypted
    rules: Path | None = None
    views: int = VIEWS_FOR_A_CLASS
    retention: Retention = field(default_factory=Retention)

    def __post_init__(self) -> None:
        if not self.lan and not web.is_loopback(self.address):
            raise Refusal(f"{self.address} is beyond this machine: add --lan, for passwords")
        broker = self.broker
        if broker and not broker.password and not web.is_loopback(broker.endpoint()[0]):
            raise Refusal(
                f"{broker.broker} is beyond this machine, so it needs credentials: give --broker "
                "the worker.toml that `pvc station mosquitto` writes"
            )

    @property
    def scheme(self) -> str:
        return "mqtts" if self.tls or (self.lan and not self.no_tls) else "mqtt"

    @property
    def address(self) -> str:
        return self.host or ("0.0.0.0" if self.lan else web.LOOPBACK)

    @property
    def shown_address(self) -> str:
        """The address by which others reach this machine."""
        return fleet.lan_address() if self.address == "0.0.0.0" else self.address


@dataclass(frozen=True)
class Addresses:
    broker: str
    page: str | None
    page_password: str | None  # only when it has just been made
    fingerprint: str | None  # of the TLS certificate

    def __str__(self) -> str:
        lines = {
            "Robots": self.broker,
            "Page": self.page,
            "The page's password, shown only now (with any user name)": self.page_password,
            "The certificate's SHA-256, to compare if a browser asks": self.fingerprint,
        }
        return "\n".join(f"{what}: {value}" for what, value in lines.items() if value)


@contextmanager
def running(pipeline: Pipeline, options: ServeOptions) -> Iterator[Addresses]:
    """Serve robots in the background until the block ends."""
    database, tally, stopping = pipeline.database, Tally(), threading.Event()
    worker = Worker(pipeline, tally)
    keeper = Housekeeper(worker, tally, options.rules, options.retention, options.views)
    pipeline.knowledge.prepared()
    with ExitStack() as stack:
        with _tls(database, options) as tls:
            url, own = stack.enter_context(_broker(database, options, tls, tally))
            page = stack.enter_context(_page(database, options, tls))
            shown = fingerprint(tls) if tls else None
        with database.reading() as link:
            # Mosquitto lets anyone who knows a group's name join it and swallow its frames.
            frames = f"$share/{setting(link, 'worker_group')}/{protocol.frame_topic('+')}"
        stack.enter_context(connected(own, frames, worker.receive))
        for part in (worker, keeper):
            thread = threading.Thread(target=part.work, args=[stopping], daemon=True)
            thread.start()
            stack.callback(thread.join)
        stack.callback(stopping.set)
        password = _first_page_password(database) if page and options.lan else None
        yield Addresses(url, page, password, shown)


def _tls(database: Database, options: ServeOptions) -> AbstractContextManager[web.Tls | None]:
    if options.scheme == "mqtts" and not options.tls:
        return own_tls(database, options.shown_address)
    return nullcontext(options.tls)


@contextmanager
def _broker(
    database: Database, options: ServeOptions, tls: web.Tls | None, tally: Tally
) -> Iterator[tuple[str, Connection]]:
    """Yield the broker's URL for robots, and the worker's own way in."""
    if options.broker:
        yield options.broker.broker, options.broker
        return
    from pvc_host.station.broker import embedded_broker

    secret, secret_hash = accounts.random_password()

    def hashes() -> dict[str, str]:
        with database.reading() as link:
            stored = accounts.password_hashes(link)
        stored.pop(accounts.PAGE_USER, None)
        return stored | {protocol.STATION_USER: secret_hash}

    with embedded_broker(
        options.address,
        DEFAULT_PORTS[options.scheme] if options.mqtt_port is None else options.mqtt_port,
        hashes=hashes if options.lan else None,
        tls=tls,
        on_oversized=lambda: tally.add(protocol.Status.REFUSED),
    ) as (port, inner_port):
        url = f"{options.scheme}://{options.shown_address}:{port}"
        if options.lan:
            with database.editing() as link:
                fleet.announce(link, url, read_certificates(tls.certificate) if tls else None)
        inner = f"mqtt://{web.LOOPBACK}:{inner_port}"
        yield url, Connection(id=protocol.STATION_USER, broker=inner, password=secret)


@contextmanager
def _page(database: Database, options: ServeOptions, tls: web.Tls | None) -> Iterator[str | None]:
    if options.page_port is None:
        yield None
        return
    app = create_page(database, partial(_opens_page, database) if options.lan else None)
    with web.serving(app, options.address, options.page_port, tls) as url:
        yield url.replace(options.address, options.shown_address, 1)


def _opens_page(database: Database, _user: str, password: str) -> bool:
    with database.reading() as link:
        return accounts.accepts(link, accounts.PAGE_USER, password)


def _first_page_password(database: Database) -> str | None:
    with database.editing() as link:
        made = accounts.PAGE_USER in accounts.password_hashes(link)
        return None if made else accounts.new_password(link, accounts.PAGE_USER)

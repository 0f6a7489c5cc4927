"""Puts a running station together: broker, worker, housekeeper and page."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pvc.errors import Refusal
from pvc_host import web
from pvc_host.robot import protocol
from pvc_host.robot.connection import DEFAULT_PORTS, Connection, connected
from pvc_host.station import fleet
from pvc_host.station.housekeeper import Housekeeper
from pvc_host.station.learner import VIEWS_FOR_A_CLASS
from pvc_host.station.page import create_page
from pvc_host.station.pipeline import Pipeline
from pvc_host.station.store import accounts
from pvc_host.station.store.database import Database, setting
from pvc_host.station.store.frames import Retention
from pvc_host.station.worker import Tally, Worker


@dataclass(frozen=True)
class Options:
    lan: bool = False  # ask for passwords, and listen beyond loopback
    host: str | None = None  # the one address to listen on
    mqtt_port: int | None = None  # the usual one
    page_port: int | None = 8080
    broker: Connection | None = None  # in place of the embedded one
    tls: web.Tls | None = None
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
        return "mqtts" if self.tls else "mqtt"

    @property
    def address(self) -> str:
        return self.host or ("0.0.0.0" if self.lan else web.LOOPBACK)


@dataclass(frozen=True)
class Addresses:
    broker: str
    page: str | None
    page_password: str | None  # only when it has just been made

    def __str__(self) -> str:
        lines = {
            "Robots": self.broker,
            "Page": self.page,
            "The page's password, shown only now (with any user name)": self.page_password,
        }
        return "\n".join(f"{what}: {value}" for what, value in lines.items() if value)


@contextmanager
def running(pipeline: Pipeline, options: Options) -> Iterator[Addresses]:
    """Serve robots in the background until the block ends."""
    database, tally, stopping = pipeline.database, Tally(), threading.Event()
    worker = Worker(pipeline, tally)
    keeper = Housekeeper(worker, tally, options.rules, options.retention, options.views)
    pipeline.knowledge.prepared()
    host = fleet.lan_address() if options.address == "0.0.0.0" else options.address
    with ExitStack() as stack:
        frames = protocol.frame_topic("+")
        if own := options.broker:
            with database.reading() as link:
                # Mosquitto lets anyone who knows a group's name join it and swallow its frames.
                frames, url = f"$share/{setting(link, 'worker_group')}/{frames}", own.broker
        else:
            port, own = stack.enter_context(_broker(database, options, tally))
            url = f"{options.scheme}://{host}:{port}"
            if options.lan:
                fleet.announce(database, url, options.tls)
        stack.enter_context(connected(own, frames, worker.receive))
        page = password = None
        if options.page_port is not None:
            app = create_page(database, partial(_opens_page, database) if options.lan else None)
            served = web.serving(app, options.address, options.page_port, options.tls)
            page = stack.enter_context(served).replace(options.address, host, 1)
            password = _first_page_password(database) if options.lan else None
        for part in (worker, keeper):
            thread = threading.Thread(target=part.work, args=[stopping], daemon=True)
            thread.start()
            stack.callback(thread.join)
        stack.callback(stopping.set)
        yield Addresses(url, page, password)


@contextmanager
def _broker(database: Database, options: Options, tally: Tally) -> Iterator[tuple[int, Connection]]:
    from pvc_host.station.broker import embedded_broker

    secret = secrets.token_hex(16)

    def accepts(user: str, password: str) -> bool:
        if user.startswith("@"):
            own = secrets.compare_digest(password.encode(), secret.encode())
            return own and user == protocol.STATION_USER
        with database.reading() as link:
            return accounts.accepts(link, user, password)

    with embedded_broker(
        options.address,
        DEFAULT_PORTS[options.scheme] if options.mqtt_port is None else options.mqtt_port,
        accepts=accepts if options.lan else None,
        tls=options.tls,
        on_oversized=lambda: tally.add(protocol.Status.REFUSED),
    ) as (port, inner):
        url = f"mqtt://{web.LOOPBACK}:{inner}"
        yield port, Connection(id=protocol.STATION_USER, broker=url, password=secret)


def _opens_page(database: Database, _user: str, password: str) -> bool:
    with database.reading() as link:
        return accounts.accepts(link, accounts.PAGE_USER, password)


def _first_page_password(database: Database) -> str | None:
    with database.editing() as link:
        made = accounts.PAGE_USER in accounts.password_hashes(link)
        return None if made else accounts.new_password(link, accounts.PAGE_USER)

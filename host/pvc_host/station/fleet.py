"""Writes the files that let robots and workers in: their settings, and Mosquitto's."""

import ipaddress
import json
import os
import re
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import psutil
import sqlalchemy as sa

from pvc.errors import Refusal
from pvc.files import read_text, write_atomically
from pvc.templating import render
from pvc_host import web
from pvc_host.robot import protocol
from pvc_host.robot.connection import DEFAULT_PORTS, Connection
from pvc_host.station.store import accounts
from pvc_host.station.store.database import Database, put, setting
from pvc_host.station.store.tables import settings

_VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vbox", "tun", "utun", "vEthernet")


def lan_address() -> str:
    """This machine's likeliest address on the local network."""
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        (name.startswith(_VIRTUAL), not ip.is_private, entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up and entry.family == socket.AF_INET
        if not ((ip := ipaddress.ip_address(entry.address)).is_loopback or ip.is_link_local)
    ]
    return min(found, key=lambda choice: choice[:2])[2] if found else web.LOOPBACK


def read_certificates(path: Path) -> str:
    """The certificates in a PEM file, and never a key that shares it."""
    pattern = r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----"
    if found := re.findall(pattern, read_text(path)):
        return "\n".join([*found, ""])
    raise Refusal(f"{path}: there is no PEM certificate in it")


def _record(link: sa.Connection, url: str, tls: web.Tls | None) -> dict[str, str | None]:
    entry = {"broker": url, "certificate": read_certificates(tls.certificate) if tls else None}
    put(link, settings, "broker", value=json.dumps(entry))
    return entry


def announce(database: Database, url: str, tls: web.Tls | None) -> None:
    """Note where the broker is, for the robots that are added later."""
    with database.editing() as link:
        _record(link, url, tls)


def add_robot(
    database: Database,
    robot: str,
    path: Path,
    *,
    broker: str | None = None,
    certificate: Path | None = None,
    replace: bool = False,
) -> Connection:
    """Make a robot's password, and write its settings. If either fails, neither is done."""
    protocol.check_robot_id(robot)
    with database.editing() as link:
        if not replace and (robot in accounts.password_hashes(link) or path.exists()):
            taken = f"{path} exists" if path.exists() else f"there is already a robot {robot}"
            raise Refusal(f"{taken}; add --replace to end its password and write a new one")
        known = json.loads(setting(link, "broker") or "{}")
        connection = Connection(
            id=robot,
            broker=broker or known.get("broker") or f"mqtt://{lan_address()}:1883",
            certificate=read_certificates(certificate) if certificate else known.get("certificate"),
            password=accounts.new_password(link, robot),
        )
        connection.endpoint()
        connection.save(path)
    return connection


def write_mosquitto(
    database: Database, folder: Path, host: str | None, port: int | None, tls: web.Tls | None
) -> None:
    """Write a broker's configuration into a new folder, and the passwords into any."""
    folder = folder.resolve()
    configuration = folder / "mosquitto.conf"
    if not all(str(path).isprintable() for path in (folder, host, tls)):
        raise Refusal("Mosquitto cannot read a path or an address that holds a line break")
    if configuration.exists() and (host or port or tls):
        raise Refusal(f"{configuration} exists; edit it, or remove it to start again")
    with database.editing() as link:
        if not configuration.exists():
            scheme = "mqtts" if tls else "mqtt"
            port = port or DEFAULT_PORTS[scheme]
            entry = _record(link, f"{scheme}://{host or lan_address()}:{port}", tls)
            password = accounts.new_password(link, protocol.STATION_USER)
            worker = {"id": protocol.STATION_USER, "password": password, **entry}
            Connection.model_validate(worker).save(folder / "worker.toml")
            _write_for_broker(folder / "acl", render("station/acl.j2", protocol=protocol))
            values = {"folder": folder, "host": host, "port": port, "tls": tls}
            text = render("station/mosquitto.conf.j2", values, protocol=protocol)
            write_atomically(configuration, text)
        hashes = accounts.password_hashes(link)
        lines = [f"{name}:{hashes[name]}\n" for name in hashes if name != accounts.PAGE_USER]
        _write_for_broker(folder / "passwords", "".join(lines))


def _write_for_broker(path: Path, text: str) -> None:
    write_atomically(path, text, mode=0o600)
    # Started by root, Mosquitto reads its files as its own user.
    if os.name == "posix" and os.geteuid() == 0:
        with suppress(LookupError):
            shutil.chown(path, "mosquitto", "mosquitto")

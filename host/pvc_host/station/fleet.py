"""Lets robots in: makes their passwords, and writes the settings that lead them to the broker."""

import ipaddress
import json
import socket
from pathlib import Path

import psutil
import sqlalchemy as sa

from pvc.errors import Refusal
from pvc_host import web
from pvc_host.robot import protocol
from pvc_host.robot.connection import DEFAULT_PORTS, Connection
from pvc_host.station.certificate import SERVER_NAME, own_certificate, read_certificates
from pvc_host.station.store import accounts
from pvc_host.station.store.database import Database, put, setting
from pvc_host.station.store.schema import settings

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


def announce(link: sa.Connection, url: str, certificate: str | None) -> None:
    """Note where the broker is and what it shows, for the robots that are added later."""
    put(link, settings, "broker", value=json.dumps({"broker": url, "certificate": certificate}))


def announced(link: sa.Connection) -> tuple[str, str | None]:
    """The broker's URL and certificate: the last ones, or those that `serve --lan` would have."""
    if known := json.loads(setting(link, "broker") or "{}"):
        return known["broker"], known["certificate"]
    address = lan_address()
    return f"mqtts://{address}:{DEFAULT_PORTS['mqtts']}", own_certificate(link, address)


def new_connection(link: sa.Connection, user: str, url: str, certificate: str | None) -> Connection:
    """The settings of a robot or a worker, with a password that replaces any old one."""
    is_own = certificate is not None and certificate == setting(link, "certificate")
    return Connection(
        id=user,
        broker=url,
        password=accounts.new_password(link, user),
        certificate=certificate,
        server_name=SERVER_NAME if is_own else None,
    )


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
        url, trusted = announced(link)
        if certificate:
            trusted = read_certificates(certificate)
        connection = new_connection(link, robot, broker or url, trusted)
        connection.endpoint()
        connection.save(path)
    return connection

"""Writes Mosquitto's configuration, and keeps its passwords in step with the station's."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import sqlalchemy as sa

from pvc.common.files import write_atomically
from pvc.common.templating import render
from pvc.errors import Refusal
from pvc_host import web
from pvc_host.robot import protocol
from pvc_host.robot.connection import DEFAULT_PORTS
from pvc_host.station import fleet
from pvc_host.station.certificate import certificate_with_key, read_certificates
from pvc_host.station.store import accounts
from pvc_host.station.store.database import Database, put, setting
from pvc_host.station.store.schema import settings

CONFIGURATION = "mosquitto.conf"
_FOLDER = "mosquitto folder"


def write_configuration(
    database: Database,
    folder: Path,
    host: str | None = None,
    port: int | None = None,
    tls: web.Tls | None = None,
    *,
    no_tls: bool = False,
) -> None:
    """Write a broker's configuration into a new folder, and the passwords into any."""
    folder = folder.resolve()
    configuration = folder / CONFIGURATION
    if not all(str(path).isprintable() for path in (folder, host, tls)):
        raise Refusal("Mosquitto cannot read a path or an address that holds a line break")
    if configuration.exists() and (host or port or tls or no_tls):
        raise Refusal(f"{configuration} exists; edit it, or remove it to start again")
    with database.editing() as link:
        if not configuration.exists():
            address, scheme = host or fleet.lan_address(), "mqtt" if no_tls else "mqtts"
            port = port or DEFAULT_PORTS[scheme]
            if not (tls or no_tls):
                own = folder / "station.pem"
                _write_private(own, certificate_with_key(link, address))
                tls = web.Tls(own, own)
            certificate = read_certificates(tls.certificate) if tls else None
            url = f"{scheme}://{address}:{port}"
            fleet.announce(link, url, certificate)
            worker = fleet.new_connection(link, protocol.STATION_USER, url, certificate)
            worker.save(folder / "worker.toml")
            _write_private(folder / "acl", render("station/acl.j2", protocol=protocol))
            values = {"folder": folder, "host": host, "port": port, "tls": tls}
            text = render("station/mosquitto.conf.j2", values, protocol=protocol)
            write_atomically(configuration, text)
        put(link, settings, _FOLDER, value=str(folder))
        _write_passwords(link, folder)


def update_passwords(database: Database) -> bool:
    """Give the passwords to the station's Mosquitto. Return whether it runs here and took them.

    On reloading, Mosquitto disconnects each client whose password no longer holds.
    """
    with database.editing() as link:
        folder = setting(link, _FOLDER)
        if folder is None or not Path(folder, CONFIGURATION).is_file():
            return False
        _write_passwords(link, Path(folder))
    reloaded = False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _is_mosquitto_of(process, Path(folder, CONFIGURATION)):
                process.send_signal(signal.SIGHUP)
                reloaded = True
    return reloaded


def _is_mosquitto_of(process: psutil.Process, configuration: Path) -> bool:
    if process.name() != "mosquitto":
        return False
    paths = [Path(word) for word in process.cmdline()[1:] if word.endswith(CONFIGURATION)]
    absolute = [path if path.is_absolute() else process.cwd() / path for path in paths]
    return any(path.resolve() == configuration for path in absolute)


def _write_passwords(link: sa.Connection, folder: Path) -> None:
    hashes = accounts.password_hashes(link)
    lines = [f"{name}:{hashes[name]}\n" for name in hashes if name != accounts.PAGE_USER]
    _write_private(folder / "passwords", "".join(lines))


def _write_private(path: Path, text: str) -> None:
    write_atomically(path, text, mode=0o600)
    # Started by root, Mosquitto reads its files as its own user.
    if os.name == "posix" and os.geteuid() == 0:
        with suppress(LookupError):
            shutil.chown(path, "mosquitto", "mosquitto")

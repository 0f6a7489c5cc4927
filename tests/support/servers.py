"""Real Mosquitto, PostgreSQL and station processes, on loopback."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from pvc.tomlfile import load_toml
from pvc_host.robot.connection import Connection
from pvc_host.station import fleet, mosquitto

PVC = [sys.executable, "-c", "from pvc.cli.main import main; main()"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


@contextmanager
def open_folder():
    """A scratch folder that a server can still read after it has given up root."""
    with tempfile.TemporaryDirectory(prefix="pvc servér ") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def make_certificate(folder):
    certificate, key = folder / "cert.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pvc"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    key.chmod(0o644)
    return certificate, key


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self, command, port, **options):
        self.command, self.port, self.options = command, port, options

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, **quiet, **self.options)
        eventually(self.answers)

    def answers(self):
        assert self.process.poll() is None, f"{self.command} has stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # no clean shutdown, so each restart is a recovery

    def __init__(self, folder, durable=False):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        programs = Path(shutil.which("initdb") or installed[-1]).resolve().parent
        options = {"cwd": folder}
        if os.geteuid() == 0:
            shutil.chown(folder, "postgres")
            options["user"] = "postgres"
        setup = ["-D", "data", "-U", "pvc", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([programs / "initdb", *setup], check=True, capture_output=True, **options)
        port = free_port()
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        super().__init__([programs / "postgres", *flags, *["-F"] * (not durable)], port, **options)

    def url(self, name="postgres"):
        return f"postgresql://pvc@127.0.0.1:{self.port}/{name}"

    def answers(self):
        try:
            return super().answers() and not psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False

    def new_database(self):
        name = f"station_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as link:
            link.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Mosquitto(Server):
    """With the configuration that pvc writes, and these robots."""

    stop_signal = signal.SIGKILL

    def __init__(self, folder, database, robots, tls=None):
        port = free_port()
        mosquitto.write_configuration(database, folder, "127.0.0.1", port, tls)
        self.robots = [fleet.add_robot(database, name, folder / f"{name}.toml") for name in robots]
        mosquitto.write_configuration(database, folder)
        self.worker_file = folder / "worker.toml"
        self.worker = load_toml(self.worker_file, Connection)
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        super().__init__([program, "-c", folder / "mosquitto.conf"], port)


@contextmanager
def station_process(*arguments, cwd=None):
    """`pvc station serve`, once it is ready. The process has `.addresses`."""
    command = [*PVC, "station", "serve", "--json", "--threads", "1", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            process.addresses = json.loads("".join(_until_closed(process.stdout)))
            yield process
        finally:
            process.terminate()


def _until_closed(lines):
    for line in lines:
        yield line
        if line.startswith("}"):
            return

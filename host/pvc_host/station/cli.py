"""`pvc station`."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pvc.cli.output import json_option, print_json, print_table
from pvc.common.resources import require_extra
from pvc.common.units import parse_range, parse_size
from pvc.errors import Refusal

if TYPE_CHECKING:
    from pvc_host.web import Tls

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PORT = click.IntRange(0, 65535)
_DAYS = click.FloatRange(0, 100_000, min_open=True)
_RELOADED = "Mosquitto has reloaded its passwords."
_NOT_RELOADED = "If you use Mosquitto, run `pvc station mosquitto FOLDER` on its machine."


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_db = click.option(
    "--db",
    "url",
    default="sqlite:///station.db",
    envvar="PVC_STATION_DB",
    metavar="URL",
    help="sqlite:///FILE or postgresql://USER@HOST/NAME. Default: sqlite:///station.db.",
)
_pipeline_options = _together(
    _db,
    click.option("--backbone", help="A name on Hugging Face, a folder or an ONNX file."),
    click.option(
        "--pixel-range", type=parse_range, metavar="LOW:HIGH", help="For a float ONNX backbone."
    ),
    click.option("--recogniser", type=click.Choice(["ridge", "svdd"]), help="Default: ridge."),
    click.option("--threads", type=click.IntRange(0, 256), default=0, help="Default: all cores."),
)
_detector = click.option(
    "--detector", type=Path, metavar="BUILD", help="Find objects in clutter with this pvc build."
)
_tls_options = _together(
    click.option("--tls-cert", type=_FILE, help="A PEM certificate. Default: the station's own."),
    click.option("--tls-key", type=_FILE, help="The certificate's key, if it has its own file."),
    click.option("--no-tls", is_flag=True, help="Send passwords and frames unencrypted."),
)


def _tls(certificate: Path | None, key: Path | None, no_tls: bool) -> "Tls | None":
    from pvc_host.web import Tls

    if no_tls and certificate:
        raise Refusal("give --tls-cert or --no-tls, not both")
    if key and not certificate:
        raise Refusal("--tls-key needs --tls-cert")
    return Tls(certificate, key or certificate) if certificate else None


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(self.format(record), err=True)


@click.group()
def station() -> None:
    """Recognise and learn objects for a fleet of robots."""
    require_extra(
        "station", "the station", "alembic", "amqtt", "cryptography", "flask", "paho", "sklearn"
    )
    log = logging.getLogger("pvc_host.station")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)


@station.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@_pipeline_options
@json_option
def learn(data: Path, as_json: bool, **choices: Any) -> None:
    """Add the classes in DATA, which has one subfolder of images for each."""
    from pvc_host.station.recognition import open_pipeline, read_classes

    classes = read_classes(data)
    with open_pipeline(**choices) as pipeline:
        added = pipeline.learn(classes)
    if as_json:
        print_json({"added": added, "classes": pipeline.knowledge.names})
    else:
        print_table(["Class", "New images"], added.items())


@station.command()
@click.argument("sources", metavar="IMAGE...", nargs=-1, required=True, type=Path)
@click.option("--whole", is_flag=True, help="Take each image as one object.")
@_detector
@_pipeline_options
@json_option
def recognize(sources: tuple[Path, ...], whole: bool, as_json: bool, **choices: Any) -> None:
    """Find and name the objects in images, folders or videos. Nothing is learned from them."""
    from pvc.common.progress import progress
    from pvc.data.frames import read_frames
    from pvc_host.station.recognition import open_pipeline

    streams = [read_frames(source) for source in sources]
    with open_pipeline(create=False, **choices) as pipeline:
        found = [
            (frame.source, pipeline.recognize(frame.pixels, whole=whole).objects)
            for stream in progress(streams, "Recognising")
            for frame in stream
        ]
    if as_json:
        listed = [
            {"image": name, "objects": [o.model_dump() for o in seen]} for name, seen in found
        ]
        print_json({"frames": listed})
        return
    rows: list[tuple[object, ...]] = []
    for name, seen in found:
        own = [(name, o.label or "(unknown)", list(o.box), f"{o.score:+.2f}") for o in seen]
        rows += own or [(name, "(nothing)", "", "")]
    print_table(["Image", "Object", "Box", "Score"], rows, left=3)


@station.command()
@click.option("--lan", is_flag=True, help="Open to the local network, with passwords and TLS.")
@click.option("--host", metavar="ADDRESS", help="With --lan, listen on this address alone.")
@click.option("--rules", type=_FILE, help="A TOML file that maps what is seen to actions.")
@click.option("--mqtt-port", type=_PORT, help="Default: 1883, or 8883 with TLS.")
@click.option("--port", type=_PORT, default=8080, show_default=True, help="The page's port.")
@click.option("--no-page", is_flag=True, help="Be one more worker, and serve no page.")
@click.option("--broker", metavar="FILE|URL", help="Use this broker, not the embedded one.")
@_tls_options
@click.option(
    "--views",
    type=click.IntRange(0),
    default=8,
    show_default=True,
    help="How many views make an unknown object a class; 0 leaves that to people.",
)
@click.option("--image-limit", type=parse_size, default="1GB", metavar="SIZE", show_default=True)
@click.option("--image-days", type=_DAYS, default=7, show_default=True, metavar="DAYS")
@click.option("--record-limit", type=parse_size, default="1GB", metavar="SIZE", show_default=True)
@click.option("--record-days", type=_DAYS, metavar="DAYS", help="Delete older records of frames.")
@_detector
@_pipeline_options
@json_option
def serve(as_json: bool, **choices: Any) -> None:
    """Answer robots, learn what they keep seeing, and serve the page, until Ctrl-C."""
    from pvc.tomlfile import load_toml
    from pvc_host.robot.connection import Connection
    from pvc_host.robot.protocol import STATION_USER
    from pvc_host.station.recognition import open_pipeline
    from pvc_host.station.service import ServeOptions, running
    from pvc_host.station.store.frame_log import Retention

    take = choices.pop
    broker, page_port = take("broker"), take("port")
    if broker and "://" in broker:
        broker = Connection(id=STATION_USER, broker=broker)
    elif broker:
        broker = load_toml(Path(broker), Connection)
    options = ServeOptions(
        broker=broker,
        page_port=None if take("no_page") else page_port,
        tls=_tls(take("tls_cert"), take("tls_key"), choices["no_tls"]),
        retention=Retention(
            *map(take, ("image_limit", "image_days", "record_days", "record_limit"))
        ),
        **{key: take(key) for key in ("lan", "no_tls", "host", "mqtt_port", "rules", "views")},
    )
    with open_pipeline(**choices) as pipeline, running(pipeline, options) as addresses:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            if as_json:
                print_json(vars(addresses))
            else:
                click.echo(addresses)
            while True:
                time.sleep(3600)


@station.command("add-robot")
@click.argument("robot", metavar="ID")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Default: ID.toml.")
@click.option("--broker", metavar="URL", help="Default: where this station's broker last was.")
@click.option("--certificate", type=_FILE, help="The PEM certificate for the robot to trust.")
@click.option("--replace", is_flag=True, help="End the robot's old password.")
@_db
@json_option
def add_robot(robot: str, out: Path | None, url: str, as_json: bool, **choices: Any) -> None:
    """Write a robot's password and settings, for `pvc robot --settings`."""
    from pvc_host.robot.protocol import check_robot_id
    from pvc_host.station import fleet
    from pvc_host.station.mosquitto import update_passwords
    from pvc_host.station.store.database import open_database

    path = out or Path(f"{check_robot_id(robot)}.toml")
    with open_database(url) as database:
        connection = fleet.add_robot(database, robot, path, **choices)
        reloaded = update_passwords(database)
    if as_json:
        print_json({"id": robot, "broker": connection.broker, "settings": str(path)})
    else:
        click.echo(f"Wrote {path}, for the broker at {connection.broker}. It holds a password.")
        click.echo(
            f"Copy it to the robot, and there run: pvc robot picamera --settings {path.name}"
        )
        click.echo(_RELOADED if reloaded else f"The station needs --lan. {_NOT_RELOADED}")


@station.command("remove-robot")
@click.argument("robot", metavar="ID")
@_db
def remove_robot(robot: str, url: str) -> None:
    """Disconnect a robot and end its password. Its frames are kept."""
    from pvc_host.robot.protocol import check_robot_id
    from pvc_host.station.mosquitto import update_passwords
    from pvc_host.station.store.accounts import remove_account
    from pvc_host.station.store.database import open_database
    from pvc_host.station.store.whereabouts import forget_robot

    with open_database(url, create=False) as database:
        with database.editing() as link:
            remove_account(link, check_robot_id(robot))
            forget_robot(link, robot)
        reloaded = update_passwords(database)
    click.echo(f"{robot} is no longer answered. {_RELOADED if reloaded else _NOT_RELOADED}")


@station.command()
@_db
def certificate(url: str) -> None:
    """Print the PEM certificate that a robot or another client must trust."""
    from pvc_host.station import fleet
    from pvc_host.station.store.database import open_database

    with open_database(url, create=False) as database, database.editing() as link:
        broker, text = fleet.announced(link)
    if text is None:
        raise Refusal(f"{broker} was last started without TLS, so it has no certificate")
    click.echo(text, nl=False)


@station.command("page-password")
@_db
def page_password(url: str) -> None:
    """Replace the page's password, and print the new one."""
    from pvc_host.station.store.accounts import PAGE_USER, new_password

    click.echo(_edit(url, new_password, PAGE_USER))


@station.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--host", metavar="ADDRESS", help="Listen on this address alone.")
@click.option("--port", type=_PORT, help="Default: 8883, or 1883 with --no-tls.")
@_tls_options
@_db
def mosquitto(
    folder: Path,
    host: str | None,
    port: int | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    no_tls: bool,
    url: str,
) -> None:
    """Write Mosquitto's configuration into FOLDER, or bring its passwords up to date."""
    from pvc_host.station.mosquitto import CONFIGURATION, update_passwords, write_configuration
    from pvc_host.station.store.database import open_database

    tls = _tls(tls_cert, tls_key, no_tls)
    with open_database(url) as database:
        write_configuration(database, folder, host, port, tls, no_tls=no_tls)
        reloaded = update_passwords(database)
    start = f"Start Mosquitto with -c {folder / CONFIGURATION}, or send it SIGHUP."
    click.echo(_RELOADED if reloaded else start)
    click.echo(f"Start each worker with --broker {folder / 'worker.toml'}.")


@station.command()
@_db
@json_option
def status(url: str, as_json: bool) -> None:
    """Show the classes, the robots and the counts."""
    from pvc_host.station.store.database import open_database
    from pvc_host.station.store.overview import overview

    with open_database(url, create=False) as database, database.reading() as link:
        state = overview(link)
    if as_json:
        print_json(state)
        return
    listed = [*state["classes"], *state["rejected"]]
    classes = [(entry["name"], entry["state"], entry["samples"]) for entry in listed]
    print_table(["Class", "State", "Images"], classes, left=2)
    robots = [
        (
            robot["id"],
            robot["action"]["name"] if robot["action"] else "",
            robot["trouble"] or ("gone" if robot["gone"] else ""),
            robot["frames"],
        )
        for robot in state["robots"]
    ]
    print_table(["Robot", "Last action", "Trouble", "Frames"], robots, left=3)
    click.echo("Frames: " + ", ".join(f"{n} {kind}" for kind, n in state["counts"].items()))


def _edit(url: str, change: Callable[..., object], *arguments: str) -> object:
    from pvc_host.station.store.database import open_database

    with open_database(url, create=False) as database, database.editing() as link:
        return change(link, *arguments)


def _add_change(name: str, summary: str, done: str, *arguments: str) -> None:
    @station.command(name, help=summary, params=[click.Argument([word]) for word in arguments])
    @_db
    def command(url: str, **names: str) -> None:
        from pvc_host.station.store import edits

        change = _edit(url, getattr(edits, name), *(names[word] for word in arguments))
        click.echo(f"{done}: {change}")


_add_change("rename", "Give a class another name.", "Done", "old", "new")
_add_change("merge", "Move the class NAME into the class INTO.", "Done", "name", "into")
_add_change("reject", "Stop naming a class, and do not learn it again.", "Done", "name")
_add_change("restore", "Name a rejected class's objects again.", "Done", "name")
_add_change("undo", "Take back the last change that a person made.", "Undone")
_add_change("redo", "Make the change that was last undone again.", "Redone")

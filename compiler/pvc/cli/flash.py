"""`pvc flash`."""

from pathlib import Path
from typing import Any

import click

from pvc.cli.output import json_option, print_json
from pvc.errors import CheckFailed

_FRAMES_IN_JSON = 10
_BOOT_SECONDS = 15


@click.command("flash")
@click.argument("folder", metavar="BUILD", type=Path)
@click.option("--port", metavar="URL", help="The board's port. Default: the only USB one.")
@click.option(
    "--frames",
    type=click.IntRange(0),
    metavar="N",
    help=f"Stop after N results; 0 only uploads. Default: Ctrl-C, or {_FRAMES_IN_JSON} in JSON.",
)
@click.option(
    "--upload/--no-upload", "uploads", default=True, help="Without the upload, it only shows."
)
@json_option
def command(
    folder: Path, port: str | None, frames: int | None, uploads: bool, as_json: bool
) -> None:
    """Compile a build, upload it to its board, and show the board's results."""
    from contextlib import suppress

    from pvc.hil import monitor, ports
    from pvc.hil.upload import require_uploadable, unwritten_inputs, upload
    from pvc.platforms.registry import platform_for
    from pvc.project.folder import open_build

    build = open_build(folder)
    require_uploadable(build)
    serial = platform_for(build.report.target).serial
    port = port or ports.only_usb_port()
    if uploads:
        upload(build, port)
    wanted = _FRAMES_IN_JSON if frames is None and as_json else frames
    document: dict[str, Any] = {"port": port, "uploaded": uploads, "boot": None, "frames": []}
    latency, last, shown = build.report.latency, {}, 0
    timeout = _BOOT_SECONDS + (
        6 * latency.ms / 1000 if latency else 0
    )  # the self-test, and a frame
    if wanted != 0:
        patience = _BOOT_SECONDS if uploads else 0
        with ports.open_port(port, serial, patience=patience) as line, suppress(KeyboardInterrupt):
            for record in monitor.read_lines(line, timeout, serial.if_silent):
                text = record if isinstance(record, str) else monitor.describe(record)
                click.echo("".join(filter(str.isprintable, text)), err=as_json)
                if isinstance(record, str) or record.get("status") == "starting":
                    continue
                if "status" not in record:
                    document["boot"] = record
                    if "error" not in record and (unwritten := unwritten_inputs(build)):
                        raise CheckFailed(
                            "the model has no camera, and gives no result until your code "
                            f"in {folder / unwritten} supplies its inputs"
                        )
                    continue
                last, shown = record, shown + 1
                document["frames"] += [record] * as_json
                if shown == wanted or record["status"] == "failed":
                    break
    if as_json:
        print_json(document)
    if "error" in last:
        raise CheckFailed(f"the board reports: {last['error']!r}")

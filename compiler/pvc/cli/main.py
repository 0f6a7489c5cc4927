"""The `pvc` command. Subcommands load when called, and import their libraries inside."""

import io
import sys
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import click

from pvc.errors import PvcError, Refusal

OWN_COMMANDS = (
    "build", "run", "eval", "profile", "check", "hil", "flash", "inspect", "targets", "doctor",
    "init",
)  # fmt: skip
_STOPPED = 130  # as a shell reports Ctrl-C


class LazyGroup(click.Group):
    """Its own commands, each in `pvc.cli.<name>`, and those of an entry-point group."""

    def __init__(self, *args: Any, plugins: str, own: tuple[str, ...] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lazy = {name: EntryPoint(name, f"pvc.cli.{name}:command", plugins) for name in own}
        self.lazy |= {point.name: point for point in entry_points(group=plugins)}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.lazy, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.lazy:
            return self.commands.get(cmd_name)
        command: click.Command = self.lazy[cmd_name].load()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, which here is a failed check
            click.echo("\npvc: stopped", err=True)
            sys.exit(_STOPPED)


@click.group(
    cls=LazyGroup,
    plugins="pvc.commands",
    own=OWN_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="pvc-compiler")
def pvc() -> None:
    """Turn a trained vision model into firmware for a small robot."""


@pvc.group(cls=LazyGroup, plugins="pvc.commands.pipe")
def pipe() -> None:
    """Simulate pipes, and measure their defects from single frames."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn pvc's errors into a message and an exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # labels in any script, on any console
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        pvc(arguments, prog_name="pvc")
    except PvcError as error:
        click.echo(f"pvc: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        click.echo(f"pvc: {place}{error.strerror or error}", err=True)
        sys.exit(Refusal.exit_code)
    except MemoryError as error:
        click.echo(f"pvc: this computer has too little memory for the job. {error}", err=True)
        sys.exit(Refusal.exit_code)

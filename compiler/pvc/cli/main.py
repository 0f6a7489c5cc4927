"""The `pvc` command. Subcommands load when called, and import their libraries inside."""

import io
import sys
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import click

from pvc.cli.output import print_error_json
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
        for listed in (command, *getattr(command, "commands", {}).values()):
            listed.short_help = (listed.help or "").partition("\n\n")[0]  # click would cut it off
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Turns errors into a message and an exit code."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            print_error_json(ctx, error.format_message())
            raise
        except PvcError as error:
            message, code = str(error), error.exit_code
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            message, code = f"{place}{error.strerror or error}", Refusal.exit_code
        except MemoryError as error:
            message = f"this computer has too little memory for the job. {error}"
            code = Refusal.exit_code
        except KeyboardInterrupt:  # click would exit with 1, which here is a failed check
            click.echo(err=True)
            message, code = "stopped", _STOPPED
        click.echo(f"pvc: {message}", err=True)
        print_error_json(ctx, message)
        sys.exit(code)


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
    if isinstance(sys.stdout, io.TextIOWrapper):  # labels in any script, on any console
        sys.stdout.reconfigure(errors="backslashreplace")
    pvc(arguments, prog_name="pvc")

"""The steering commands that a camera sends to a servo controller."""

from collections.abc import Mapping, Sequence

from pvc.errors import Refusal
from pvc.tasks.class_names import class_key
from pvc.tomlfile import nearest
from pvc.vision.sources import runtime_files

STOP = "S"
_BY_MEANING = {"straight": "F", "left": "L", "right": "R", "none": STOP}


def command_files() -> dict[str, str]:
    """The encoder and the parser, which both ends of the wire compile."""
    return runtime_files("pvc_command.h", "pvc_command.c", folder="controller")


def command_letters(labels: Sequence[str], chosen: Mapping[str, str]) -> str:
    """Each label's command: the chosen one, or that of its name's meaning, or else stop."""
    for label in sorted(chosen.keys() - set(labels)):
        raise Refusal(f"uart.commands: {label!r} is no label; {nearest(label, labels)}")

    def letter(label: str) -> str:
        command = chosen.get(label)
        if command is None:
            return _BY_MEANING.get(class_key(label), STOP)
        if len(command) == 1 and command.isascii() and command.isalnum():
            return command
        if class_key(command) not in _BY_MEANING:
            raise Refusal(
                f"uart.commands: {command!r}, for {label!r}, is no command: "
                "give forward, left, right, stop, or one letter or digit of your own"
            )
        return _BY_MEANING[class_key(command)]

    return "".join(map(letter, labels))

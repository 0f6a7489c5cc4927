"""The two ways in which a command stops short. Anything else is a fault in pvc."""


class PvcError(Exception):
    """An error whose message is for the user: it names the place, the cause and what to do."""

    exit_code: int


class CheckFailed(PvcError):
    """The input was understood, and a budget or a check failed."""

    exit_code = 1


class Refusal(PvcError):
    """The input or the call was refused."""

    exit_code = 2

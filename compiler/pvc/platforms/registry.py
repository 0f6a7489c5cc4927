"""The list of platforms, and the boards that each one takes."""

from pathlib import Path

from pvc.errors import Refusal
from pvc.platforms.base import Platform
from pvc.platforms.esp32.platform import Esp32
from pvc.platforms.host.platform import Host
from pvc.platforms.openmv.platform import OpenMv
from pvc.platforms.pi.platform import Pi
from pvc.project.boards import Board, built_in_boards, read_board, read_board_as

PLATFORMS: tuple[Platform, ...] = (Esp32(), OpenMv(), Pi(), Host())  # the first is the default
# Those of all platforms, so that a model has the same name on each.
RESERVED_NAMES = {name for platform in PLATFORMS for name in platform.reserved_names.split()}
ONNX_TARGETS = tuple(platform.target for platform in PLATFORMS if platform.runs_onnx)
ONNX_FLAGS = f"--target {ONNX_TARGETS[0]} --runtime onnx"


def platform_for(target: str) -> Platform:
    return next(platform for platform in PLATFORMS if platform.target == target)


def load_board(board: str | Path) -> Board:
    """A built-in board by its name, or a board file by its path."""
    return read_board_as(board, platform_for(read_board(board).target).board_type)


def is_default(board: Board) -> bool:
    return board.name == platform_for(board.target).default_board


def all_boards() -> list[Board]:
    """The built-in boards by target, each target's default first."""
    boards = map(load_board, built_in_boards().values())
    return sorted(
        boards, key=lambda b: (PLATFORMS.index(platform_for(b.target)), not is_default(b))
    )


def choose_board(target: str | None, board: str | Path | None) -> Board:
    """The board that was named or, failing that, the target's default."""
    chosen = load_board(board or (platform_for(target) if target else PLATFORMS[0]).default_board)
    if target and chosen.target != target:
        names = ", ".join(other.name for other in all_boards() if other.target == target)
        raise Refusal(
            f"the board {chosen.name} is for --target {chosen.target}; those for {target} are "
            f"{names}"
        )
    return chosen

"""The list of platforms, and the boards that each one takes."""

from pathlib import Path

from pvc.errors import Refusal
from pvc.platforms.base import Platform
from pvc.platforms.c_library.platform import Library
from pvc.platforms.esp32.platform import Esp32, EspIdf
from pvc.platforms.host.platform import Host
from pvc.platforms.openmv.platform import OpenMv
from pvc.platforms.pi.platform import Pi
from pvc.project.boards import Board, built_in_boards, read_board, read_board_as
from pvc.tomlfile import nearest, plain_key

# The first is the default, of all and of each target.
PLATFORMS: tuple[Platform, ...] = (Esp32(), EspIdf(), OpenMv(), Pi(), Host(), Library())
# Those of all platforms, so that a model has the same name on each.
RESERVED_NAMES = {name for platform in PLATFORMS for name in platform.reserved_names.split()}
ONNX_TARGETS = tuple(platform.target for platform in PLATFORMS if platform.runs_onnx)
ONNX_FLAGS = f"--target {ONNX_TARGETS[0]} --runtime onnx"


def platform_for(target: str) -> Platform:
    return next(platform for platform in PLATFORMS if platform.target == target)


def platform_named(name: str) -> Platform:
    named = {platform.name: platform for platform in PLATFORMS if platform.name}
    for known, platform in named.items():
        if plain_key(known).replace("_", "") == plain_key(name.strip()).replace("_", ""):
            return platform
    raise Refusal(f"platform: {name!r} is unknown; {nearest(name, named)}")


def platform_of(board: Board) -> Platform:
    platform = platform_named(board.platform) if board.platform else platform_for(board.target)
    if platform.target != board.target:
        raise Refusal(
            f"the platform {platform.name} is for --target {platform.target}, and the board "
            f"{board.name} is for {board.target}; leave the platform out"
        )
    return platform


def typed_board(board: Board) -> Board:
    """A report's board, with its platform's table."""
    return platform_for(board.target).board_type.model_validate(board.model_dump())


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


def choose_board(
    target: str | None, board: str | Path | None, platform: str | None = None
) -> Board:
    """The board that was named or, failing that, the target's default."""
    chosen = load_board(board or (platform_for(target) if target else PLATFORMS[0]).default_board)
    if target and chosen.target != target:
        names = ", ".join(other.name for other in all_boards() if other.target == target)
        raise Refusal(
            f"the board {chosen.name} is for --target {chosen.target}; those for {target} are "
            f"{names}"
        )
    chosen = chosen.model_copy(update={"platform": platform or chosen.platform})
    return chosen.model_copy(update={"platform": platform_of(chosen).name})

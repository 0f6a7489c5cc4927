"""Puts a build on its board, where its platform can."""

from pvc.errors import Refusal
from pvc.platforms.registry import platform_of, typed_board
from pvc.project.folder import Build, open_build
from pvc.project.manifest import digest_of, read_manifest, require_unaltered
from pvc.project.writer import locked


def require_uploadable(build: Build) -> None:
    if way := platform_of(build.board).installing:
        raise Refusal(
            f"{build.folder}: pvc does not flash a build for {build.report.target}; {way}"
        )


def unwritten_inputs(build: Build) -> str | None:
    """The file that should feed a model with no camera, if the user has yet to edit it."""
    name = platform_of(build.board).inputs_file(build.report, typed_board(build.board))
    listed = read_manifest(build.folder)
    if not name or not listed:
        return None
    return name if listed.starters.get(name) == digest_of(build.folder / name) else None


def upload(build: Build, port: str) -> None:
    """Upload this very build: no other may replace its files while they are compiled."""
    require_uploadable(build)
    with locked(build.folder):
        require_unaltered(build.folder)
        if open_build(build.folder).report.build_id != build.report.build_id:
            raise Refusal(f"{build.folder}: another build has just replaced this one; try again")
        platform_of(build.board).upload(build, port)

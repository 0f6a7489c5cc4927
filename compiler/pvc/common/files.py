"""Reading the small files that users type, and writing files that are never seen half done."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pvc.common.units import format_size
from pvc.errors import Refusal

TEXT_LIMIT = 4 * 1024 * 1024


def read_text(path: Path, limit: int = TEXT_LIMIT) -> str:
    """A UTF-8 file's text, with or without a byte-order mark, and with any line endings."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise Refusal(f"{path}: this is not UTF-8 text; save it with the encoding UTF-8") from None
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None
    if len(text) > limit:
        raise Refusal(f"{path}: over the limit of {format_size(limit)}; is it the right file?")
    if "\0" in text:
        raise Refusal(f"{path}: this is not UTF-8 text; save it with the encoding UTF-8")
    return text


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_atomically(path: Path, content: str | bytes, mode: int = 0o666) -> None:
    with replacing(path, mode) as file:
        file.write(as_bytes(content))


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Give `path` to any OSError: that of a full disk has none, and a draft's means nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Write a file and its folders. On any failure, what was there before is still there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with blaming(path):
            draft.touch(mode)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def relative_path(path: Path, folder: Path) -> str:
    """`path` as seen from `folder`, with forward slashes; absolute across Windows drives."""
    path, folder = path.resolve(), folder.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()

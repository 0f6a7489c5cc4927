"""The server's half of saving with a version check. The browser's half is `static/saving.js`.

A document has one URL. GET answers `{"value": ..., "version": ...}`. PUT takes the new value, with
the version that it was made from in `If-Match`, and answers like GET.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import flask

_writing = threading.Lock()


def fingerprint(*parts: object) -> str:
    """A short name that changes when the `repr` of any part does."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def file_version(path: Path, *context: object) -> str:
    """Changes with the file's content, whoever wrote it, and with what else a page shows of it."""
    return fingerprint(path.read_bytes() if path.exists() else None, *context)


@contextmanager
def if_unchanged(version: Callable[[], str]) -> Iterator[None]:
    """Write inside this. It refuses a request that was not made from the present `version`."""
    sent = flask.request.if_match
    if not sent:
        flask.abort(428, "the request names no version; reload the page")
    with _writing:
        if not sent.is_strong(version()):
            flask.abort(412, "it was changed elsewhere")
        yield

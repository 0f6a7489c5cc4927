"""Pictures that are set aside for later, where they take no memory."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

Kept = Callable[[], bytes]


@contextmanager
def spool() -> Iterator[Callable[[bytes], Kept]]:
    """Give a function that keeps bytes, and returns the function that reads them back.

    The file has no name, so nothing is left behind even if the process is killed.
    """
    lock = threading.Lock()
    with TemporaryFile() as file:

        def keep(data: bytes) -> Kept:
            with lock:
                start, size = file.seek(0, os.SEEK_END), file.write(data)

            def read() -> bytes:
                with lock:
                    file.seek(start)
                    return file.read(size)

            return read

        yield keep

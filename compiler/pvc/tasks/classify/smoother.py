"""The majority vote over the last frames."""

import ctypes

from pvc.errors import Refusal
from pvc.tasks.scores import MOST_LABELS, smoother_words
from pvc.vision import native

LONGEST_WINDOW = 0xFFFF


class Smoother:
    """A tie keeps the current answer. None is "unknown", as a vote and as an answer."""

    def __init__(self, classes: int, window: int, library: ctypes.CDLL | None = None) -> None:
        if not (0 < window <= LONGEST_WINDOW and 0 < classes <= MOST_LABELS):
            raise Refusal(
                f"a smoother takes a window of 1 to {LONGEST_WINDOW} and 1 to "
                f"{MOST_LABELS} classes, not {window} and {classes}"
            )
        self.classes = classes
        self.window = window
        self._library = library or native.runtime_library()
        self._state = (ctypes.c_uint16 * smoother_words(classes, window))()
        self.reset()

    def reset(self) -> None:
        self._library.pvc_smoother_start(self._state, self.classes, self.window)

    def vote(self, label: int | None) -> int | None:
        """Count one frame's vote, and give the answer."""
        vote = native.UNKNOWN if label is None else int(label)
        answer: int = self._library.pvc_smoother_vote(self._state, vote)
        return None if answer == native.UNKNOWN else answer

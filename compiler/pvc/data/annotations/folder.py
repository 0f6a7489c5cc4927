"""A data set's files, and the image that an annotation means."""

import re
import unicodedata
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from pvc.data.images import is_image, list_files
from pvc.errors import Refusal

MOST_IMAGES = 200_000
_MASK_FOLDERS = re.compile(r"(segmentation_?(class|object)|masks?)$", re.IGNORECASE)


def spelling(name: str) -> str:
    """The same for two names that differ only as file systems and typists make them differ."""
    return unicodedata.normalize("NFC", name).strip().casefold()


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root, self.files = root, list_files(root)
        pictures = [path for path in self.files if is_image(path)]
        self.masks = [path for path in pictures if self._is_mask(path)]
        self.images = [path for path in pictures if not self._is_mask(path)]
        if len(self.images) > MOST_IMAGES:
            raise Refusal(f"{root} holds {len(self.images):,} images; the limit is {MOST_IMAGES:,}")
        self._by_stem: dict[str, list[tuple[Path, tuple[str, ...]]]] = {}
        for path in self.images:
            self._by_stem.setdefault(spelling(path.stem), []).append((path, self.parts(path)))

    def _is_mask(self, path: Path) -> bool:
        in_masks = any(map(_MASK_FOLDERS.match, self.parts(path)[:-1]))
        is_png = path.suffix.lower() == ".png"
        return is_png and (in_masks or path.stem.lower().endswith("_mask"))

    def parts(self, path: Path) -> tuple[str, ...]:
        return tuple(map(spelling, path.parts[len(self.root.parts) :]))

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def image(self, name: str, source: Path) -> Path | None:
        """The image that the file `source` calls `name`, with or without its suffix.

        Exports hold the paths of the computer that made them. So of the images with that name,
        it is the one whose path ends most like `name`, and then the one nearest to `source`.
        """
        for written in dict.fromkeys((name, unquote(name))):
            wanted = PurePosixPath(spelling(written.replace("\\", "/")))
            if found := self._by_stem.get(wanted.stem if is_image(wanted) else wanted.name):
                break
        else:
            return None
        if len(found) == 1:
            return found[0][0]
        near = self.parts(source)[:-1]
        words = {*near, *re.split(r"[\W_]+", spelling(source.stem))}
        ranks = {
            path: (_shared_ending(parts, wanted), parts[:-1] == near, len(words & {*parts[:-1]}))
            for path, parts in found
        }
        best, second, *_ = sorted(ranks, key=ranks.__getitem__, reverse=True)
        if ranks[best] == ranks[second]:
            raise Refusal(f"{source}: {name!r} could be {best} or {second}: rename one of them")
        return best


def _shared_ending(parts: tuple[str, ...], wanted: PurePath) -> int:
    if not is_image(wanted):
        parts = (*parts[:-1], PurePath(parts[-1]).stem)
    pairs = zip(reversed(parts), reversed(wanted.parts), strict=False)
    same = [ours == theirs for ours, theirs in pairs]
    return [*same, False].index(False)

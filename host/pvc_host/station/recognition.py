"""From pixels to named objects, and from a folder of images to classes."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import pvc
from pvc.common.progress import progress
from pvc.data.images import Pixels, class_folders, read_image
from pvc.errors import Refusal
from pvc.runtime.model import Model
from pvc.tasks.detect import Detections
from pvc_host.robot.protocol import Sighting
from pvc_host.station import pictures
from pvc_host.station.backbone import DEFAULT_BACKBONE, SMALL_BACKBONE
from pvc_host.station.backbone.session import Backbone
from pvc_host.station.duplicates import sketch
from pvc_host.station.finder import find_objects
from pvc_host.station.knowledge import Knowledge
from pvc_host.station.name_keys import check_name, name_key
from pvc_host.station.rules import ObservedObject, geometry_of
from pvc_host.station.segment import Box, segment, why_unusable
from pvc_host.station.store import catalogue, edits
from pvc_host.station.store.catalogue import Sample, State
from pvc_host.station.store.database import Database, count, open_database, put, setting
from pvc_host.station.store.schema import samples, settings

MAX_OBJECTS = 16  # that are recognised in one frame
# Where a cluttered frame has more objects than this, each is looked at in a third of the time.
_MOST_AT_FULL_SIZE = 2
_COARSE_SHARE = 4 / 7  # of the backbone's side
_COARSE_LEEWAY = 0.06  # known objects then score about this much less
_log = logging.getLogger(__name__)


@dataclass
class Recognition:
    """What was found in one frame."""

    objects: list[Sighting] = field(default_factory=list)  # as the robot is told of them
    observed: list[ObservedObject] = field(default_factory=list)  # as the rules meet them
    unknown: list[Sample] = field(default_factory=list)  # worth learning from
    portraits: dict[int, pictures.Picture] = field(default_factory=dict)  # for classes with none
    unusable: str | None = None  # why the frame shows nothing


class Pipeline:
    """A database and its backbone. Threads may share one."""

    def __init__(
        self, database: Database, backbone: Backbone, detector: Model | None = None
    ) -> None:
        self.database, self.backbone, self._detector = database, backbone, detector
        with database.reading() as link:
            self.knowledge = Knowledge(link)

    def recognize(self, pixels: Pixels, *, whole: bool = False) -> Recognition:
        height, width = pixels.shape[:2]
        frame = (0, 0, width, height)
        result, knowledge, boxes = Recognition(), self.knowledge, [frame]
        grid, leeway = None, 0.0
        if not whole:
            found = segment(pixels)
            if reason := why_unusable(pixels, found):
                return Recognition(unusable=reason)
            in_clutter = self._find_in_clutter(pixels) if found.cluttered else []
            # With nothing found, what fills the view may still be an obstacle.
            boxes = in_clutter or found.boxes
            if len(in_clutter) > _MOST_AT_FULL_SIZE and self.backbone.grid > 1:
                grid, leeway = round(self.backbone.grid * _COARSE_SHARE), _COARSE_LEEWAY
        for box in boxes[:MAX_OBJECTS]:
            part = pictures.crop(pixels, box)
            features = self.backbone.features(part, grid)
            [(match, margin)] = knowledge.match(features[None], whole=box == frame, leeway=leeway)
            label = match.name if match and match.state != State.REJECTED else None
            result.objects.append(Sighting(label=label, box=box, score=round(margin, 3)))
            result.observed.append(
                ObservedObject(knowledge.identity(match), geometry_of(box, frame))
            )
            if match is None:
                sample = Sample(features, pictures.thumbnail(part), sketch=sketch(pixels, box))
                result.unknown.append(sample)
            elif unpictured := knowledge.sample_to_picture(match):
                result.portraits[unpictured] = pictures.thumbnail(part)
        result.observed += [
            ObservedObject(None, geometry_of(box, frame)) for box in boxes[MAX_OBJECTS:]
        ]
        return result

    def _find_in_clutter(self, pixels: Pixels) -> list[Box]:
        height, width = pixels.shape[:2]
        boxes: list[Box] = []
        if self._detector:
            answer = self._detector.predict(pixels)
            assert isinstance(answer, Detections)
            boxes = [found.box for found in answer.boxes if min(found.box[2:]) > 0]
        elif self.backbone.grid > 1:
            known = self.backbone.source == DEFAULT_BACKBONE
            boxes = find_objects(self.backbone.patches(pixels), width, height, with_features=known)
        return sorted(boxes, key=lambda box: -box[2] * box[3])

    def learn(self, classes: Mapping[str, Sequence[Path]]) -> dict[str, int]:
        """Add all the images or none. Return how many of each class's were new."""
        files = {name: {_digest(path): path for path in paths} for name, paths in classes.items()}
        with self.database.reading() as link:
            learned, known = catalogue.sources(link), catalogue.class_ids(link)
            homes = {name: edits.class_for_folder(link, name, own) for name, own in files.items()}
            catalogue.check_room(link, len(set(map(name_key, homes.values())) - known.keys()))
        offered = {(name_key(homes[name]), source) for name in files for source in files[name]}
        taught = {key for key, _ in offered}
        for source, name in list(learned.items()):
            if name_key(name) in taught and (name_key(name), source) not in offered:
                del learned[source]  # if another folder has it now, a person has moved it there
        new: dict[str, tuple[str, Path]] = {}
        for name, own in files.items():
            for source, path in own.items():
                first = learned.get(source) or homes[new.setdefault(source, (name, path))[0]]
                if name_key(first) != name_key(homes[name]):
                    _log.warning("%s is left out: the same image is in the class %s", path, first)
        examples: dict[str, list[Sample]] = {home: [] for home in homes.values()}
        for source, (name, path) in progress(new.items(), "Learning", len(new)):
            examples[homes[name]].append(self._example(read_image(path), source))
        with self.database.editing() as link:
            edits.learn(link, examples)
            self.knowledge = Knowledge(link)
        return {name: len(own) for name, own in examples.items()}

    def _example(self, pixels: Pixels, source: str) -> Sample:
        """Robots will meet the object on other floors, so its own backdrop counts for half."""
        whole, cut, found = self.backbone.features(pixels), None, segment(pixels)
        if _has_one_subject(found.boxes) and not found.mask.all():
            part = pictures.crop(pixels, found.boxes[0])
            cut = self.backbone.features(part) if part.size < 0.7 * pixels.size else whole
            cut = cut + self.backbone.features(pictures.alone(pixels, found.mask, found.boxes[0]))
            cut /= np.linalg.norm(cut) + np.float32(1e-12)
        return Sample(whole, pictures.thumbnail(pixels), cut, source)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _has_one_subject(boxes: list[Box]) -> bool:
    areas = [width * height for _, _, width, height in boxes]
    return bool(areas) and areas[0] > 3 * sum(areas[1:])


def read_classes(folder: Path) -> dict[str, list[Path]]:
    """A folder's classes. One that cannot be learned is refused before any work is done."""
    classes = class_folders(folder)
    if not classes:
        raise Refusal(f"{folder}: put each class's images in a subfolder that has its name")
    for name, paths in classes.items():
        check_name(name)
        if not paths:
            raise Refusal(f"{folder / name}: there are no images here; add some, or remove it")
    return classes


@contextmanager
def open_pipeline(
    url: str,
    *,
    create: bool = True,
    backbone: str | None = None,
    pixel_range: tuple[float, float] | None = None,
    recogniser: str | None = None,
    detector: Path | None = None,
    threads: int = 0,
) -> Iterator[Pipeline]:
    """The database remembers the backbone and the recogniser. Threads 0 means one for each core."""
    with (
        pvc.load(detector) if detector else nullcontext() as model,
        open_database(url, create=create) as database,
    ):
        if model and model.description.task.kind != "detect":
            raise Refusal(f"{detector}: --detector takes the build of a model that finds boxes")
        network = _backbone_of(database, backbone, pixel_range, threads)
        if recogniser:
            with database.editing() as link:
                put(link, settings, "recogniser", value=recogniser)
                count(link, catalogue.VERSION)
        yield Pipeline(database, network, model)


def _backbone_of(
    database: Database, source: str | None, pixel_range: tuple[float, float] | None, threads: int
) -> Backbone:
    """Features of two backbones cannot be compared, so each must see one test card alike."""
    with database.reading() as link:
        stored = json.loads(setting(link, "backbone") or "{}")
    source = str(Path(source).resolve()) if source and Path(source).exists() else source
    if source in (None, stored.get("source")):
        source, pixel_range = stored.get("source"), pixel_range or stored.get("pixel_range")
    backbone = Backbone(source, pixel_range, threads) if source else _default_backbone(threads)
    y, x = np.mgrid[:224, :224]
    card = backbone.features(np.stack([x, y, (x // 32 + y // 32) % 2 * 255], -1).astype(np.uint8))
    entry = {"source": backbone.source, "pixel_range": pixel_range and list(pixel_range)}
    if stored and entry.items() <= stored.items() and _alike(card.tolist(), stored["card"]):
        return backbone
    with database.editing() as link:
        stored = json.loads(setting(link, "backbone") or "{}")
        if link.scalar(samples.select().limit(1)) and not _alike(card.tolist(), stored["card"]):
            raise Refusal(
                f"{database.name} was learned with {stored['source']}, and {backbone.source} "
                "gives other features than that did; use that backbone, or a new database"
            )
        put(link, settings, "backbone", value=json.dumps(entry | {"card": card.tolist()}))
    return backbone


def _alike(one: list[float], other: list[float]) -> bool:
    return len(one) == len(other) and bool(np.linalg.norm(np.subtract(one, other)) < 0.15)


def _default_backbone(threads: int) -> Backbone:
    try:
        return Backbone(DEFAULT_BACKBONE, threads=threads)
    except Refusal as refusal:
        raise Refusal(
            f"{refusal}.\nA database keeps its first backbone for life, so pvc does not choose "
            f"another for you. For a smaller, less accurate one, give --backbone {SMALL_BACKBONE}"
        ) from None

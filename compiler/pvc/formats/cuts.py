"""Which of a file's layers are built: `--start-at`, `--stop-at`, and all but the post-processing.

It works on the file's own wiring, before anything is translated, so the layers that are left out
may be ones that pvc lacks.
"""

import re
import shlex
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

from pvc.common.units import short_name
from pvc.errors import Refusal
from pvc.formats.loaded import LoadedModel, Metadata
from pvc.formats.unsupported import LayerRefusal
from pvc.ir import tail
from pvc.tomlfile import nearest

Key = TypeVar("Key", bound=Hashable)

# These go by a layer's kind, in lower case and without underscores, to fit every format.
_POST_PROCESSING = {
    r"argmax": tail.ARG_MAX,
    r"topk(v2)?": tail.TOP_K,
    r"nonmaxsuppression(v\d)?|combinednonmaxsuppression": tail.NON_MAX_SUPPRESSION,
    r"tflitedetectionpostprocess": tail.DETECTION_POST_PROCESS,
}
_WEIGHTED = r".*(conv(?!ert)|dense|fullyconnected|gemm|matmul).*"
_SHAPE_ONLY = r"shape|size|rank"
_MOST_NAMES = 12
_LONGEST_LIST = 400  # characters


@dataclass(frozen=True)
class Cuts:
    start_at: str | None = None
    stop_at: str | None = None
    keeps_tail: bool = False  # the post-processing is compiled too, or else refused


WITHOUT_TAIL, WHOLE = Cuts(), Cuts(keeps_tail=True)


@dataclass(frozen=True, eq=False)
class FileLayer(Generic[Key]):
    """`Key` is whatever a format knows its tensors by."""

    index: int
    kind: str
    name: str
    inputs: tuple[Key, ...]
    outputs: tuple[Key, ...]

    def is_of(self, kinds: str) -> bool:
        return bool(re.fullmatch(kinds, self.kind[:99].lower().replace("_", "")))

    @property
    def post_processing(self) -> str | None:
        return next((kind for kinds, kind in _POST_PROCESSING.items() if self.is_of(kinds)), None)


@dataclass(frozen=True)
class Wiring(Generic[Key]):
    layers: tuple[FileLayer[Key], ...]  # each after those that it reads
    inputs: tuple[Key, ...]
    outputs: tuple[Key, ...]
    tail: tuple[FileLayer[Key], ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def computed(self) -> set[Key]:
        """The tensors whose values depend on the inputs' values."""
        found = set(self.inputs)
        for layer in self.layers:
            if not found.isdisjoint(layer.inputs) and not layer.is_of(_SHAPE_ONLY):
                found.update(layer.outputs)
        return found

    def cut(self, cuts: Cuts) -> "Wiring[Key]":
        part = self
        if cuts.stop_at is not None:
            last = self._named("--stop-at", cuts.stop_at)
            note = f"The model stops at {_listed(last)}."
            outputs = tuple(tensor for layer in last for tensor in layer.outputs)
            part = replace(part, outputs=outputs, notes=(note,))._pruned()
        if cuts.start_at is not None:
            part = part._starting_at(part._named("--start-at", cuts.start_at))
        if cuts.keeps_tail or cuts.stop_at is not None:
            return part
        ends = part._after(
            layer
            for layer in part.layers
            if layer.post_processing and not part.computed.isdisjoint(layer.inputs)
        )
        if not ends:
            return part
        return replace(part, outputs=part._read_by(ends), tail=tuple(ends))._pruned()

    def annotated(self, loaded: LoadedModel, metadata: Metadata, cuts: Cuts) -> LoadedModel:
        """What a file tells of its pixels does not hold for a later layer's input."""
        if cuts.start_at is not None:
            metadata = metadata._replace(preprocessing={})
        return replace(loaded.told(metadata), notes=(*loaded.notes, *self.notes))

    def leading_to(self, tensors: Iterable[Key]) -> list[FileLayer[Key]]:
        wanted, found = set(tensors) - set(self.inputs), []
        for layer in reversed(self.layers):
            if not wanted.isdisjoint(layer.outputs):
                wanted.update(tensor for tensor in layer.inputs if tensor not in self.inputs)
                found.append(layer)
        return found[::-1]

    @contextmanager
    def advising(self, whole: "Wiring[Key]") -> Iterator[None]:
        """Where the refused layers are at this part's ends, adds the flags that cut them off."""
        try:
            yield
        except LayerRefusal as refusal:
            refused = [layer for layer in self.layers if layer.name in refusal.layers]
            if refused and (advice := self._way_round(refused, whole)):
                refusal.args = (f"{refusal}\n  {advice}",)
            elif self.inputs != whole.inputs:
                advice = "If the layers that are left out resize the image, give --input-size."
                refusal.args = (f"{refusal}\n  {advice}",)
            raise

    def _pruned(self) -> "Wiring[Key]":
        return replace(self, layers=tuple(self.leading_to(self.outputs)))

    def _after(self, first: Iterable[FileLayer[Key]]) -> list[FileLayer[Key]]:
        """These layers, and all that depend on them."""
        given, made, found = set(first), set[Key](), []
        for layer in self.layers:
            if layer in given or not made.isdisjoint(layer.inputs):
                made.update(layer.outputs)
                found.append(layer)
        return found

    def _read_by(self, ends: Sequence[FileLayer[Key]]) -> tuple[Key, ...]:
        """The outputs that a model has without these last layers."""
        made = {tensor for layer in ends for tensor in layer.outputs}
        read = (*(tensor for layer in ends for tensor in layer.inputs), *self.outputs)
        return tuple(t for t in dict.fromkeys(read) if t in self.computed and t not in made)

    def _starting_at(self, first: Sequence[FileLayer[Key]]) -> "Wiring[Key]":
        made = {tensor for layer in self._after(first) for tensor in layer.outputs}
        read = dict.fromkeys(tensor for layer in first for tensor in layer.inputs)
        inputs = tuple(tensor for tensor in read if tensor in self.computed and tensor not in made)
        part = replace(self, inputs=inputs)._pruned()
        still_read = {tensor for layer in part.layers for tensor in layer.inputs}
        others = tuple(t for t in self.inputs if t in still_read and t not in inputs)
        kept = set(part.layers)
        skipped = [
            layer
            for layer in self.layers
            if layer not in kept and not self.computed.isdisjoint(layer.outputs)
        ]
        note = f"The model starts at {_listed(first)}."
        if skipped:
            note += f" Its input must be prepared as by {_listed(skipped)}, which pvc leaves out."
        return replace(part, inputs=inputs + others, notes=(note, *self.notes))

    def _named(self, flag: str, text: str) -> list[FileLayer[Key]]:
        """Several names are separated by commas."""
        found = []
        for name in [text] if self._called(text) else map(str.strip, text.split(",")):
            layers = self._called(name)
            if len(layers) > 1:
                choices = " or ".join(f"@{layer.index}" for layer in layers[:_MOST_NAMES])
                raise Refusal(f"{flag}: {len(layers)} layers are named {name!r}; give {choices}")
            if not layers:
                names = [short_name(layer.name) for layer in self.layers]
                hint = nearest(name, names)[:_LONGEST_LIST]
                raise Refusal(f"{flag}: no layer is named {name!r}; {hint}")
            found += layers
        return list(dict.fromkeys(found))

    def _called(self, name: str) -> list[FileLayer[Key]]:
        return [layer for layer in self.layers if layer.name == name] or [
            layer
            for layer in self.layers
            if name in (*layer.outputs, short_name(layer.name), f"@{layer.index}")
        ]

    def _way_round(self, refused: Sequence[FileLayer[Key]], whole: "Wiring[Key]") -> str | None:
        weighted = [layer for layer in self.layers if layer.is_of(_WEIGHTED)]
        late = set(self._after(weighted))
        front = set(
            self.leading_to(t for layer in refused if layer not in late for t in layer.outputs)
        )
        ends = self._after(layer for layer in refused if layer in late)
        if not weighted or 4 * len(set(ends).intersection(weighted)) > len(weighted):
            return None
        gone = front.union(ends)
        middle = [layer for layer in self.layers if layer not in gone]
        flags, advice = [], ""
        if front:
            given = {t for layer in front for t in layer.outputs if t in self.computed}
            first = [layer for layer in middle if not given.isdisjoint(layer.inputs)]
            flags.append(whole._flag("--start-at", first))
            advice = " If they scale pixels, add --pixel-range; if they resize, --input-size."
        if ends:
            outputs = self._read_by(ends)
            last = [next((x for x in middle if t in x.outputs), None) for t in outputs]
            flags.append(whole._flag("--stop-at", list(filter(None, dict.fromkeys(last)))))
        if not all(flags):
            return None
        return f"To build the model without those layers, give {' '.join(flags)}.{advice}"

    def _flag(self, flag: str, layers: Sequence[FileLayer[Key]]) -> str:
        counts = Counter(short_name(layer.name) for layer in self.layers)

        def spelt(layer: FileLayer[Key]) -> str:
            name = short_name(layer.name)
            # A number would be taken for a place in `pvc inspect`.
            is_plain = re.fullmatch(r"(?!\d+$|-|\.\.\.)[\w/.:-]+", name) and counts[name] == 1
            return name if is_plain else f"@{layer.index}"

        if not 0 < len(layers) <= _MOST_NAMES:
            return ""
        return f"{flag} {shlex.quote(','.join(map(spelt, layers)))}"


def _listed(layers: Sequence[FileLayer[Key]]) -> str:
    names = ", ".join(repr(short_name(layer.name)) for layer in layers[:_MOST_NAMES])
    return f"the layer{'s' * (len(layers) > 1)} {names}{' and more' * (len(layers) > _MOST_NAMES)}"

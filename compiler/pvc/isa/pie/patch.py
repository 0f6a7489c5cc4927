"""How the bytes under a convolution's window are brought into vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pvc.backend.kernels.conv import Conv
from pvc.ir.graph import Array

from .body import INPUT, VECTOR_BYTES, Body, Vector, alignment_of
from .window import Strip

_HALF = VECTOR_BYTES // 2


@dataclass(frozen=True, eq=False)
class Patch:
    conv: Conv
    strip: Strip

    @cached_property
    def positions(self) -> list[int]:
        """The offset of each window of a pool, from the first."""
        rows, columns = (self.conv.taps(axis)[:, 0] for axis in (0, 1))
        offsets = self.strip.offsets(rows, columns).ravel()
        return list(map(int, offsets - offsets[0]))

    @cached_property
    def alignment(self) -> int:
        """Of a window's address."""
        group = self.conv.inputs if self.conv.groups > 1 else 0
        return alignment_of(self.strip.pixel_step, self.strip.pitch, group, *self.positions)

    @cached_property
    def _bytes(self) -> Array:
        """The offset of the input for each weight of a filter. They rise."""
        taps = self.strip.offsets(self.conv.taps(0)[0], self.conv.taps(1)[0])
        return np.asarray(taps[..., None] + np.arange(self.conv.inputs)).ravel()

    @cached_property
    def parts(self) -> list[tuple[int, ...]]:
        """For each vector, its offset or, where loads must be aligned, those of its halves."""
        if self.alignment >= _HALF:
            halves = (np.unique(self._bytes // _HALF) * _HALF).tolist()
            return [tuple(halves[at : at + 2]) for at in range(0, len(halves), 2)]
        parts: list[tuple[int, ...]] = []
        at = 0
        while at < len(self._bytes):
            parts.append((int(self._bytes[at]),))
            at = int(np.searchsorted(self._bytes, self._bytes[at] + VECTOR_BYTES))
        return parts

    @cached_property
    def lanes(self) -> Array:
        """For each byte of each vector, the index of its weight, or -1."""
        size = _HALF if self.alignment >= _HALF else VECTOR_BYTES
        offsets = (np.concatenate(self.parts)[:, None] + np.arange(size)).ravel()
        found = np.searchsorted(self._bytes, offsets).clip(0, len(self._bytes) - 1)
        lanes = np.where(self._bytes[found] == offsets, found, -1)
        padded = np.pad(lanes, (0, -len(lanes) % VECTOR_BYTES), constant_values=-1)
        return padded.reshape(-1, VECTOR_BYTES)

    @cached_property
    def _is_whole_vectors(self) -> bool:
        whole = (part[0] % VECTOR_BYTES == 0 and part[-1] - part[0] <= _HALF for part in self.parts)
        return self.alignment == VECTOR_BYTES and all(whole)

    def accesses(self, vector: int) -> list[tuple[str, int]]:
        """The loads of one vector, with their offsets."""
        part = self.parts[vector]
        if self._is_whole_vectors:
            return [("ee.vld.128.ip", part[0])]
        if self.alignment >= _HALF:
            return list(zip(("ee.vld.l.64.ip", "ee.vld.h.64.ip"), part, strict=False))
        return [("ee.ld.128.usar.ip", part[0] + offset) for offset in (0, VECTOR_BYTES)]

    def load(self, body: Body, vector: int, position: int) -> Vector:
        offsets = [offset + position for offset in self.parts[vector]]
        if self._is_whole_vectors or self.alignment < _HALF:
            return body.load(INPUT, offsets[0], self.alignment)
        return body.load_halves(INPUT, *offsets)

"""A tensor drawn as a grid of cells, and the cell in which each pointer of an access falls."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from triton_measured.trace.tracer import Access, Buffer

Cell = tuple[int, int]  # row, column
Integers = NDArray[np.int64]

MOST_CELLS = 64  # along one side; beyond that, a cell stands for several elements
MARGIN = 32  # cells; a pointer further than this from its tensor is counted but not drawn


@dataclass(frozen=True)
class Panel:
    """A matrix, or a vector as a matrix of one row that is folded into lines of `fold` cells."""

    buffer: Buffer
    shape: tuple[int, int]
    strides: tuple[int, int]
    scale: tuple[int, int]  # the elements in one cell
    fold: int = 0
    is_memory: bool = False

    @classmethod
    def of(cls, buffer: Buffer, tile: int = 1) -> "Panel":
        """The tensor in its own shape, if each address can be only one element of it."""
        shape, strides = buffer.shape, buffer.strides
        if len(shape) == 1 and strides[0] > 0:
            return cls._vector(buffer, shape[0], strides[0], is_memory=False)
        if len(shape) == 2:
            (small, count), (large, _) = sorted(zip(strides, shape, strict=True))
            if small > 0 and small * (count - 1) < large:
                scale = max(tile, _scale(shape[0])), max(tile, _scale(shape[1]))
                return cls(buffer, (shape[0], shape[1]), (strides[0], strides[1]), scale)
        return cls.of_memory(buffer)

    @classmethod
    def of_memory(cls, buffer: Buffer) -> "Panel":
        """Everything from the tensor's first element to its last, in the order of addresses."""
        return cls._vector(buffer, buffer.span, 1, is_memory=True)

    @classmethod
    def _vector(cls, buffer: Buffer, length: int, stride: int, is_memory: bool) -> "Panel":
        fold = 16 if length <= 128 else MOST_CELLS
        scale = 1, _scale(-(-length // 16))
        return cls(buffer, (1, length), (0, stride), scale, fold, is_memory)

    def body(self) -> set[Cell]:
        rows, columns = self._size()
        return {self._folded(row, column) for row in range(rows) for column in range(columns)}

    def offset(self, cell: Cell) -> int:
        """What a kernel adds to the tensor's pointer to reach the cell."""
        row, column = (0, cell[0] * self.fold + cell[1]) if self.fold else cell
        return row * self.scale[0] * self.strides[0] + column * self.scale[1] * self.strides[1]

    def locate(self, access: Access) -> tuple[Integers, NDArray[np.bool_]]:
        """Each pointer's row and column, and whether it is switched on and points at an element."""
        offsets = (access.addresses - self.buffer.address) // self.buffer.itemsize
        places = self._places(offsets)
        inside = ((places >= 0) & (places < self.shape)).all(-1)
        hits = access.mask & inside & (places @ self.strides == offsets)
        if not self.fold and (continued := self._continued(offsets, places, hits)) is not None:
            places = np.where(hits[..., None], places, continued)
        return places, hits

    def cells(self, places: Integers) -> set[Cell]:
        scaled = places // self.scale
        near = ((scaled >= -MARGIN) & (scaled < np.add(self._size(), MARGIN))).all(-1)
        return {self._folded(*cell) for cell in set(map(tuple, scaled[near].tolist()))}

    def _size(self) -> tuple[int, int]:
        return -(-self.shape[0] // self.scale[0]), -(-self.shape[1] // self.scale[1])

    def _folded(self, row: int, column: int) -> Cell:
        return divmod(column, self.fold) if self.fold else (row, column)

    def _places(self, offsets: Integers) -> Integers:
        if self.fold:
            return np.stack([np.zeros_like(offsets), offsets // self.strides[1]], -1)
        minor, major = sorted((0, 1), key=lambda axis: (self.strides[axis], self.shape[axis]))
        outer, rest = np.divmod(offsets, self.strides[major])
        by_axis = {major: outer, minor: rest // self.strides[minor]}
        return np.stack([by_axis[0], by_axis[1]], -1)

    def _continued(
        self, offsets: Integers, places: Integers, hits: NDArray[np.bool_]
    ) -> Integers | None:
        """Where the pointers would be if the matrix went on past its edges; None for a scatter.

        By its address, a masked pointer past the end of a row is an element of the next row.
        """
        if offsets.ndim == 0 or not hits.any():
            return None
        anchor = np.unravel_index(hits.argmax(), hits.shape)
        continued = np.broadcast_to(places[anchor], places.shape).copy()
        for axis, index in enumerate(np.indices(offsets.shape)):
            if offsets.shape[axis] > 1:
                steps = np.unique(np.diff(offsets, axis=axis)).tolist()
                if len(steps) > 1 or steps[0] not in self.strides:
                    return None
                continued[..., self.strides.index(steps[0])] += index - anchor[axis]
        return continued


def _scale(length: int) -> int:
    """The smallest power of two that brings the length within MOST_CELLS."""
    return 1 << (max(length - 1, 0) // MOST_CELLS).bit_length()


def outline(cells: set[Cell]) -> str:
    """SVG path data that covers the cells with few rectangles, at one unit a cell."""
    rows_of_run: dict[tuple[int, int], list[int]] = defaultdict(list)
    columns_of_row: dict[int, list[int]] = defaultdict(list)
    for row, column in sorted(cells):
        columns_of_row[row].append(column)
    for row, columns in columns_of_row.items():
        for run in _runs(columns):
            rows_of_run[run].append(row)
    return "".join(
        f"M{left} {top}h{width}v{height}h-{width}z"
        for (left, width), rows in rows_of_run.items()
        for top, height in _runs(rows)
    )


def _runs(ascending: list[int]) -> list[tuple[int, int]]:
    """The start and length of each stretch of consecutive numbers."""
    present = set(ascending)
    starts = [number for number in ascending if number - 1 not in present]
    ends = [number for number in ascending if number + 1 not in present]
    return [(start, end - start + 1) for start, end in zip(starts, ends, strict=True)]

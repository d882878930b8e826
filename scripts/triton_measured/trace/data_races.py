"""Finding two programs, or two threads of one, that touch an address with nothing to order them."""

import itertools
from collections.abc import Iterator

import numpy as np

from triton_measured.trace.accesses import Access, Integers, Launch

Race = tuple[Access, Access, int]

_RIVALS = {
    "load": ("store", "atomic"),
    "store": ("store", "load", "atomic"),
    "atomic": ("store", "load"),
}


def races(launch: Launch) -> Iterator[Race]:
    """An earlier access, a later one, and an address that they race for."""
    written = [_live(access) for access in launch.accesses if access.kind != "load"]
    addresses = np.unique(np.concatenate([np.empty(0, np.int64), *written]))
    if addresses.size:
        slots = [_slots(addresses, _live(access)) for access in launch.accesses]
        yield from _between_programs(launch, addresses, slots)
        if launch.warps > 1:  # The threads of one warp keep in step.
            yield from _between_threads(launch, addresses, slots)


def _between_threads(launch: Launch, addresses: Integers, slots: list[Integers]) -> Iterator[Race]:
    """A store, and then a load or another store, from another place in the block. Or a load of a
    scalar, which every thread makes, and then a block's store.

    Which thread has which element is the compiler's choice, so this errs towards silence. The same
    place in two blocks counts as the same thread, and whatever may hold a barrier counts as one. A
    block's load and then a store are let pass, as the values often change threads in between.
    """
    stored_by, scalar_read_by = np.full((2, addresses.size), -1, np.int32)  # the latest access
    stored_from, stored_bits = np.zeros(addresses.size, np.int32), np.zeros(addresses.size, "u8")
    start = 0  # the first access since the latest barrier
    for position, (access, mine) in enumerate(zip(launch.accesses, slots, strict=True)):
        if position in launch.barriers or access.program != launch.accesses[position - 1].program:
            start = position
        if access.kind == "atomic" or access.through_descriptor:
            start = position + 1
        if start > position or not mine.size:
            continue
        places = _places(access)[access.mask & ~access.stray]
        if access.kind == "load":
            places = places[np.isin(_live(access), addresses[mine])]
        rivals = np.where(stored_from[mine] != places, stored_by[mine], -1)
        if access.kind == "store":
            bits = _bits(access)
            rivals[stored_bits[mine] == bits] = -1
            if access.mask.size > 1:
                rivals = np.maximum(rivals, scalar_read_by[mine])
            stored_by[mine], stored_from[mine], stored_bits[mine] = position, places, bits
        elif access.mask.size == 1:
            scalar_read_by[mine] = position
        if (racing := np.flatnonzero(rivals >= start)).size:
            yield launch.accesses[rivals[racing[0]]], access, int(addresses[mine[racing[0]]])


def _places(access: Access) -> Integers:
    """Each element's place in its block, counted fastest along the axis that is closest in memory.

    The compiler deals elements out to threads in that order, so transposing changes no thread.
    """
    block = access.addresses
    steps = [np.ptp(np.moveaxis(block, axis, -1)[..., :2], -1).max() for axis in range(block.ndim)]
    order = np.argsort(-np.array(steps), kind="stable")
    places = np.arange(block.size, dtype=np.int64).reshape(block.transpose(order).shape)
    return places.transpose(np.argsort(order))


def _between_programs(launch: Launch, addresses: Integers, slots: list[Integers]) -> Iterator[Race]:
    """It is no race if both only read, if both use atomics, if every store there writes the same
    value, or if the first program released a lock that the second then acquired.
    """
    accesses = launch.accesses
    disputed = _disputed(accesses, slots, addresses.size)
    runs = itertools.groupby(range(len(accesses)), lambda position: accesses[position].program)
    programs = [list(positions) for _, positions in runs]
    locks = _Locks(launch, programs)

    # By kind, the first access of an earlier program to each written address.
    firsts = {kind: np.full(addresses.size, -1, np.int32) for kind in _RIVALS}
    kinds = np.array([access.kind for access in accesses])
    low, high = np.array([(s.min(initial=addresses.size), s.max(initial=-1)) for s in slots]).T

    def rivals(kind: str, shared: Integers) -> Iterator[int]:
        """Earlier accesses of this kind that may touch these slots, and were not waited for."""
        first = firsts[kind][shared]
        if not (first := first[first >= 0]).size:
            return
        yield from first[locks.is_unordered(first)][:1]
        # A lock may have put the first ones in order, but not some that came after them.
        near = np.flatnonzero((low <= shared.max()) & (high >= shared.min()))
        yield from near[(kinds[near] == kind) & locks.is_unordered(near)]

    for positions in programs:
        for position in positions:
            access, mine = accesses[position], slots[position]
            locks.acquire(position)
            for kind in _RIVALS[access.kind] if mine.size else ():
                shared = mine[disputed[mine]] if kind == access.kind else mine
                for rival in rivals(kind, shared):
                    if (common := shared[np.isin(shared, slots[rival])]).size:
                        yield accesses[rival], access, int(addresses[common[0]])
                        break
            locks.release(position)
        for position in positions:
            first, mine = firsts[accesses[position].kind], slots[position]
            first[mine[first[mine] < 0]] = position


class _Locks:
    """Vector clocks. A lock, a flag or a counter is an atomic on one address.

    An atomic whose result is ignored waits for nothing, so it acquires nothing.
    """

    def __init__(self, launch: Launch, programs: list[list[int]]) -> None:
        self.launch = launch
        self.program_of = np.repeat(np.arange(len(programs)), [len(p) for p in programs])
        self.awaited = {self._lock(position, "acquire") for position in launch.heeded} - {None}
        self.nothing = np.full(len(programs), -1)
        # For each program, the last of its accesses that is known to be over.
        self.of_lock: dict[int | None, Integers] = {}
        self.known, self.program = self.nothing, 0

    def acquire(self, position: int) -> None:
        if self.program != self.program_of[position]:
            self.known, self.program = self.nothing, self.program_of[position]
        if position in self.launch.heeded:
            released = self.of_lock.get(self._lock(position, "acquire"), self.nothing)
            self.known = np.maximum(self.known, released)

    def release(self, position: int) -> None:
        if (lock := self._lock(position, "release")) in self.awaited:
            self.of_lock[lock] = np.maximum(self.of_lock.get(lock, self.nothing), self.known)
            self.of_lock[lock][self.program] = position

    def is_unordered(self, positions: np.ndarray) -> np.ndarray:
        """Which accesses are an earlier program's, and not known to be over."""
        programs = self.program_of[positions]
        return np.asarray((programs < self.program) & (positions > self.known[programs]))

    def _lock(self, position: int, ordering: str) -> int | None:
        access = self.launch.accesses[position]
        if ordering not in access.ordering or len(addresses := _live(access)) != 1:
            return None
        return int(addresses[0])


def _live(access: Access) -> Integers:
    return access.addresses[access.mask & ~access.stray]


def _bits(store: Access) -> np.ndarray:
    values = np.asarray(store.values)[store.mask & ~store.stray]
    return np.asarray(values.view(f"u{values.itemsize}"), np.uint64)


def _slots(addresses: Integers, wanted: Integers) -> Integers:
    """The positions of those wanted that are among the sorted addresses."""
    found = np.searchsorted(addresses, wanted).clip(max=addresses.size - 1)
    return np.asarray(found[addresses[found] == wanted], np.int64)


def _disputed(accesses: list[Access], slots: list[Integers], count: int) -> np.ndarray:
    """Which written addresses are given more than one value by stores."""
    low, high = np.full(count, 2**64 - 1, np.uint64), np.zeros(count, np.uint64)
    for access, mine in zip(accesses, slots, strict=True):
        if access.values is not None:
            bits = _bits(access)
            np.minimum.at(low, mine, bits)
            np.maximum.at(high, mine, bits)
    return low < high

"""Branches, loops, procedures and memory for code in which each lane follows its own path.

A branch or loop runs while any lane needs it, and stores leave the other lanes as they were.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from scm_cli.estimator.kernel.assembler import Function, Module
from scm_cli.estimator.kernel.vectors import FRAMES, Frame, Index, Mask, Vector, code, where

Position = Index | int

_TAPE_BYTES = 2**28
"""Reserved but mostly untouched. It also limits the solver's steps for one subject."""


class Build:
    """One kernel. Objects that own memory are made, and entry points written, inside `with Build(...)`."""

    def __init__(self, lanes: int) -> None:
        self.module = Module(lanes)
        self.scratch_size = 0
        self.arguments = ["tape"]
        self.procedures: dict[tuple[object, str], str] = {}
        self.tape_length = _TAPE_BYTES // (8 * lanes)

    def __enter__(self) -> "Build":
        FRAMES.append(Frame(Function(self.module), Mask("%active"), self))
        self.tape = Tape()
        return self

    def __exit__(self, *_: object) -> None:
        FRAMES.clear()

    def define(self, name: str, body: Callable[[Index], None]) -> None:
        FRAMES.append(Frame(Function(self.module), Mask("%active"), self))
        body(Index("%index"))
        FRAMES.pop().function.finish(name)

    def export(self, name: str, body: Callable[[], None]) -> None:
        self.define(name, lambda _: body())
        self.module.export(name)


class Compiled:
    def __init__(self, build: Build) -> None:
        self._code = build.module.compile()
        self._arguments = build.arguments
        self._functions: dict[str, Callable[[int, int], None]] = {}
        lanes = build.module.lanes
        memory = np.zeros((build.scratch_size + 1) * lanes + 8)
        self._scratch = memory[-memory.ctypes.data % 64 // 8 :]
        self._tape = np.empty((build.tape_length + 1, lanes))

    def __call__(self, name: str, **arrays: Any) -> None:
        """Run an entry point on contiguous arrays of float64 or int64, given by the names of their buffers."""
        arrays["tape"] = self._tape
        assert all(array.flags.c_contiguous and array.itemsize == 8 for array in arrays.values())
        table = np.array([arrays[each].ctypes.data if each in arrays else 0 for each in self._arguments], np.uint64)
        if name not in self._functions:
            self._functions[name] = self._code.function(name)
        self._functions[name](self._scratch.ctypes.data, table.ctypes.data)


def _build() -> Build:
    return FRAMES[-1].build


def active() -> Mask:
    return FRAMES[-1].active


@contextmanager
def _narrowed(mask: Mask) -> Iterator[None]:
    frame = FRAMES[-1]
    outer, frame.active = frame.active, mask
    yield
    frame.active = outer


@contextmanager
def when_any(mask: Mask) -> Iterator[None]:
    """Run the block, for all active lanes, if the mask holds in one of them."""
    with code().block(repeat=False) as proceed:
        proceed(code().any((active() & mask).text))
        yield


@contextmanager
def when(mask: Mask) -> Iterator[None]:
    with when_any(mask), _narrowed(active() & mask):
        yield


@contextmanager
def loop() -> Iterator[Callable[[Mask], None]]:
    """Repeat the block. Lanes for which the mask given to the yielded function fails have left for good."""
    running = code().local("mask", active().text)
    with code().block(repeat=True) as proceed, _narrowed(Mask(code().load("mask", running))):

        def keep(mask: Mask) -> None:
            FRAMES[-1].active &= mask
            code().store("mask", running, active().text)
            proceed(code().any(active().text))

        yield keep


def span(stop: Position, start: Position = 0) -> Iterator[Index]:
    """As `range`, but at run time: the body of the `for` is written once."""
    counter = code().local("integer", Index(start).text)
    with code().block(repeat=True) as proceed:
        index = Index(code().load("integer", counter))
        proceed(code().below(index.text, Index(stop).text))
        yield index
        code().store("integer", counter, (index + 1).text)


def procedure(method: Callable[..., None]) -> Callable[..., None]:
    """Make a method a function of the kernel, written at its first call. It may take one integer."""

    def call(owner: object, *index: Position) -> None:
        build = _build()
        key = (owner, method.__name__)
        if key not in build.procedures:
            build.procedures[key] = f"{method.__name__}{len(build.procedures)}"
            build.define(build.procedures[key], lambda given: method(owner, *[given][: len(index)]))
        code().call(build.procedures[key], active().text, Index(index[0] if index else 0).text)

    return call


class Array:
    """Vectors in memory: in the kernel's own, which lasts between calls, or in a buffer that Python passes."""

    def __init__(self, size: int = 0, buffer: str = "", offset: Position = 0) -> None:
        self.size, self._buffer, self._offset = size, buffer, offset
        build = _build()
        if not buffer:
            self._buffer, self._offset = "%memory", build.scratch_size
            build.scratch_size += size
        elif buffer not in ("%memory", *build.arguments):
            build.arguments.append(buffer)

    def view(self, offset: Position, size: int = 0) -> "Array":
        return Array(size, self._buffer, self._offset + offset)

    def _address(self, index: Position, kind: str = "vector") -> str:
        base = self._buffer if self._buffer == "%memory" else code().argument(_build().arguments.index(self._buffer))
        if kind == "vector" and isinstance(index, int) and isinstance(self._offset, int):
            index += self._offset
        else:
            base = code().address("vector", base, Index(self._offset).text)
        return code().address(kind, base, Index(index).text)

    def __getitem__(self, index: Position) -> Vector:
        return Vector(code().load("vector", self._address(index)))

    def __setitem__(self, index: Position, value: Vector | float) -> None:
        self.put(index, where(active(), value, self[index]))

    def put(self, index: Position, value: Vector | float) -> None:
        """Store in all lanes, which is quicker where the inactive ones have nothing to keep."""
        code().store("vector", self._address(index), Vector.lift(value).text)

    def fill(self, value: float) -> None:
        for index in span(self.size):
            self[index] = value

    def copy(self, source: "Array") -> None:
        for index in span(self.size or source.size):
            self[index] = source[index]

    def scalar(self, index: Position) -> Vector:
        """From a buffer of plain doubles."""
        return Vector(code().broadcast(code().load("float", self._address(index, "float"))))

    def integer(self, index: Position = 0) -> Index:
        return Index(code().load("integer", self._address(index, "integer")))

    def put_integer(self, value: Position) -> None:
        code().store("integer", self._address(0), Index(value).text)


class Cell(Array):
    """One vector, or one integer."""

    def __init__(self) -> None:
        super().__init__(1)

    @property
    def value(self) -> Vector:
        return self[0]

    @value.setter
    def value(self, value: Vector | float) -> None:
        self[0] = value


class Tape:
    """Lets a second pass take every decision as the first did: which event came first, each solver step.

    A difference between two such passes is then a derivative, with no jump in it to be divided by a tiny step.
    """

    def __init__(self) -> None:
        self._entries = Array(buffer="tape")
        self.cursor, self._replaying = Cell(), Cell()

    def start(self, replay: bool, at: Position = 0) -> None:
        self.cursor.put_integer(at)
        self._replaying.put(0, float(replay))

    def remember(self, value: Vector) -> Vector:
        if value.known is not None:
            return value
        cursor = self.cursor.integer()
        value = where(self._replaying.value.nonzero, self._entries[cursor], value)
        self._entries.put(cursor, value)
        self.cursor.put_integer((cursor + 1).at_most(_build().tape_length))
        return value

    @property
    def full(self) -> Mask:
        return self.cursor.integer().vector >= _build().tape_length


def tape() -> Tape:
    return _build().tape


def decide(mask: Mask) -> Mask:
    """The mask, or on a replay what it was in the first pass."""
    return tape().remember(where(mask, 1, 0)).nonzero

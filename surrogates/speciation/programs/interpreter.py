"""Runs a program's instructions, each on all lanes."""

import numpy as np

from surrogates.speciation.programs import lanes
from surrogates.speciation.programs.assembly import END
from surrogates.speciation.programs.elementary import exp, log
from surrogates.speciation.programs.expressions import Kind
from surrogates.speciation.programs.lanes import LANES, compiled, load

_CACHE_LINE = 64


def workspace(rows: int) -> np.ndarray:
    """Zeros shaped (rows, LANES), starting on a cache line."""
    memory = np.zeros(rows * LANES + _CACHE_LINE)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + rows * LANES].reshape(rows, LANES)


@compiled()
def run(code: np.ndarray, numbers: np.ndarray, entries: np.ndarray, program: int, work: np.ndarray) -> None:
    # Unsigned indices spare the test for negative ones.
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    at, end, number = (
        np.uint64(entries[program, 0]),
        np.uint64(entries[program, 1]),
        np.uint64(entries[program, 2]),
    )
    while at < end:
        kind, target, b, c = code[at], code[at + one], code[at + two], code[at + three]
        at += four
        a = lanes.spread(numbers[number])
        number += one
        while code[at] != END:
            a = lanes.multiply_add(numbers[number], load(work, code[at]), a)
            at, number = at + one, number + one
        at += one
        while code[at] != END:
            a = lanes.multiply_add(
                lanes.multiply(numbers[number], load(work, code[at])), load(work, code[at + one]), a
            )
            at, number = at + two, number + one
        at += one
        if kind == Kind.SUM:
            pass
        elif kind == Kind.PRODUCT:
            a = lanes.multiply(a, load(work, b))
        elif kind == Kind.EXP:
            a = exp(a)
        elif kind == Kind.LOG:
            a = log(a)
        elif kind == Kind.QUOTIENT:
            a = lanes.divide(load(work, b), a)
        elif kind == Kind.MAXIMUM:
            other = load(work, b)
            a = lanes.if_equal(other, other, lanes.if_less(a, other, other, a), other)
        elif kind == Kind.IF_NEGATIVE:
            a = lanes.if_less(a, 0.0, load(work, b), load(work, c))
        elif kind == Kind.IF_ZERO:
            a = lanes.if_equal(a, 0.0, load(work, b), load(work, c))
        elif kind == Kind.ABS:
            a = lanes.absolute(a)
        elif kind == Kind.SQRT:
            a = lanes.square_root(a)
        else:
            a = lanes.round_down(a)
        lanes.store(work, target, a)

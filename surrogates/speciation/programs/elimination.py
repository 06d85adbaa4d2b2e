"""Sparse Gaussian elimination of a matrix of expressions, in an order that is fixed beforehand.

There is no pivoting, since every cell runs the same instructions. Eliminating k takes

    A_ij <- A_ij - A_ik A_kj / A_kk

for the rows and columns that are left. An inverse pivot of 0 holds that unknown at 0 and drops its equation.
"""

from collections.abc import Callable, Iterable, Mapping

from surrogates.speciation.programs.expressions import Expression, Value, held, is_zero, total

Vector = dict[int, Value]
Matrix = dict[int, Vector]


class Elimination:
    """Eliminates group after group, and within a group first the unknown that causes the least fill."""

    def __init__(
        self, matrix: Matrix, groups: Iterable[Iterable[int]], invert: Callable[[int, Value], Value]
    ) -> None:
        self._terms = {i: {j: [entry] for j, entry in row.items()} for i, row in matrix.items()}
        self._rows_of: dict[int, set[int]] = {i: set() for i in matrix}
        for i, row in matrix.items():
            for j in row:
                self._rows_of[j].add(i)
        self.inverses: Vector = {}
        self._lower: Matrix = {}
        self._upper: Matrix = {}
        for group in groups:
            left = list(group)
            while left:
                left.remove(k := min(left, key=lambda k: len(self._terms[k]) * len(self._rows_of[k])))
                self._eliminate(k, invert)
        self.remainder = {i: {j: _entry(t) for j, t in row.items()} for i, row in self._terms.items()}
        """The Schur complement: the matrix of the unknowns that are in no group."""

    @property
    def factors(self) -> list[Value]:
        """All that `forward` and `backward` use, and the remainder."""
        rows = [self.inverses, *self._lower.values(), *self._upper.values(), *self.remainder.values()]
        return [entry for row in rows for entry in row.values()]

    def forward(
        self, right: Mapping[int, Value], screen: Callable[[int, Value], Value] | None = None
    ) -> Vector:
        """The right-hand side after elimination. `screen` may change each entry before it is used."""
        terms = {i: [right.get(i, 0.0)] for i in (*self.inverses, *self.remainder)}
        reduced: Vector = {}
        for k in terms:
            reduced[k] = screen(k, _entry(terms[k])) if screen else _entry(terms[k])
            for i, multiplier in self._lower.get(k, {}).items():
                terms[i].append(-multiplier * reduced[k])
        return reduced

    def backward(self, reduced: Vector, remaining: Vector) -> Vector:
        """All unknowns, given those of the remainder."""
        solution = dict(remaining)
        for k in reversed(self.inverses):
            known = total(entry * solution[j] for j, entry in self._upper[k].items())
            solution[k] = self.inverses[k] * (reduced[k] - known)
        return solution

    def solve(self, right: Mapping[int, Value]) -> Vector:
        return self.backward(self.forward(right), {})

    def _eliminate(self, k: int, invert: Callable[[int, Value], Value]) -> None:
        row = {j: _entry(terms) for j, terms in self._terms.pop(k).items()}
        column = {i: _entry(self._terms[i].pop(k)) for i in sorted(self._rows_of.pop(k) - {k})}
        inverse = self.inverses[k] = invert(k, row.pop(k, 0.0))
        lower = self._lower[k] = {i: entry * inverse for i, entry in column.items()}
        self._upper[k] = row
        mirrored = {i for i in column if i in row and _is_same(column[i], row[i])}
        for j in row:
            self._rows_of[j] = self._rows_of[j] - {k} | column.keys()
            for i in column:
                # Written alike on both sides of the diagonal, a symmetric part is worked out once.
                a, b = (j, i) if j < i and i in mirrored and j in mirrored else (i, j)
                self._terms[i].setdefault(j, []).append(-lower[a] * row[b])


def _entry(terms: list[Value]) -> Value:
    return held(total(terms))


def _is_same(a: Value, b: Value) -> bool:
    return isinstance(a, Expression) and is_zero(a - b)

"""The interpreter against numpy, derivatives against differences, and elimination against LAPACK."""

import numpy as np
import pytest
from scipy.linalg import expm

from surrogates.speciation.phi_functions import PhiFunctions
from surrogates.speciation.programs import expressions as ex
from surrogates.speciation.programs.assembly import Assembly, Program
from surrogates.speciation.programs.derivatives import gradients
from surrogates.speciation.programs.elimination import Elimination
from surrogates.speciation.programs.interpreter import run, workspace
from surrogates.speciation.programs.lanes import LANES

OPERATIONS = [
    (lambda a, b, c: a + 2 * b - c,) * 2,
    (lambda a, b, c: a * b - 0.5 * c,) * 2,
    (lambda a, b, c: a / (1 + b * b),) * 2,
    (lambda a, b, c: 3 / (2 + abs(a)),) * 2,
    (lambda a, b, c: ex.exp(-a * a), lambda a, b, c: np.exp(-a * a)),
    (lambda a, b, c: ex.log(1 + a * a), lambda a, b, c: np.log(1 + a * a)),
    (lambda a, b, c: ex.sqrt(1 + a * a), lambda a, b, c: np.sqrt(1 + a * a)),
    (lambda a, b, c: ex.maximum(a, b + 0.1), lambda a, b, c: np.maximum(a, b + 0.1)),
    (lambda a, b, c: ex.clip(a, -0.51, 0.49), lambda a, b, c: np.clip(a, -0.51, 0.49)),
    (lambda a, b, c: ex.where(ex.less(a, b + 0.3), b, c), lambda a, b, c: np.where(a < b + 0.3, b, c)),
    (lambda a, b, c: ex.held(a - b) + ex.floor(c + 0.3), lambda a, b, c: a - b + np.floor(c + 0.3)),
]


def evaluated(function, inputs):
    """`function` takes a variable for each row of inputs, and gives a list of values."""
    graph = ex.Graph()
    variables = [graph.variable() for _ in inputs]
    values = function(variables)
    program, outputs = Program(), [graph.variable() for _ in values]
    program.assign(outputs, values)
    assembly = Assembly(graph, [program])
    work = workspace(assembly.rows)
    work[assembly.rows_of(variables)] = inputs
    run(*assembly.code, 0, work)
    return work[assembly.rows_of(outputs)]


def random_values(seed, inputs, side):
    rng, values = np.random.default_rng(seed), list(inputs)
    for _ in range(25):
        operands = (values[place] for place in rng.integers(len(values), size=3))
        values.append(OPERATIONS[rng.integers(len(OPERATIONS))][side](*operands))
    return values[-6:]


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_and_their_derivatives(seed):
    inputs, step = np.random.default_rng(seed).normal(size=(3, LANES)), np.array([[1e-6], [0], [0]])

    def with_slopes(variables):
        values = random_values(seed, variables, 0)
        return values + [row.get(0, 0.0) for row in gradients(values, {variables[0].node: {0: 1.0}})]

    values, slopes = np.split(evaluated(with_slopes, inputs), 2)
    low, middle, high = (np.array(random_values(seed, inputs + sign * step, 1)) for sign in (-1, 0, 1))
    np.testing.assert_allclose(values, middle, rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(slopes, (high - low) / 2e-6, rtol=1e-5, atol=1e-6)


def test_exp_and_log_over_the_whole_range():
    special = [
        0,
        -1,
        1,
        np.inf,
        -np.inf,
        np.nan,
        1e-300,
        1e300,
        708,
        -708,
        800,
        -800,
        2**0.5,
        1 + 1e-9,
        0.5,
        2,
    ]
    rng = np.random.default_rng(0)
    for row in [special, *rng.uniform(-700, 700, (5, LANES)), *np.exp(rng.uniform(-700, 700, (5, LANES)))]:
        x = np.resize(row, LANES)
        with np.errstate(all="ignore"):
            expected = [np.exp(x), np.log(x)]
        np.testing.assert_allclose(
            evaluated(lambda v: [ex.exp(v[0]), ex.log(v[0])], [x]), expected, rtol=2e-14
        )


def test_assignments_take_effect_together_and_later_programs_see_earlier_values():
    graph = ex.Graph()
    a, b, c, d = (graph.variable() for _ in range(4))
    first = Program(keeps=[ex.exp(a)])
    first.assign([a, b, c], [b, a, a * b + c])
    second = Program(follows=[first])
    second.assign([d], [ex.exp(a) + a])
    assembly = Assembly(graph, [first, second])
    work = workspace(assembly.rows)
    work[:3] = [[1.0], [2.0], [3.0]]
    for program in (0, 1):
        run(*assembly.code, program, work)
    np.testing.assert_allclose(work[:4, 0], [2, 1, 5, np.e + 2])


@pytest.mark.parametrize("symmetric", [False, True])
def test_sparse_elimination(symmetric):
    rng, size = np.random.default_rng(1), 9
    pattern = (rng.random((size, size)) < 0.3) | np.eye(size, dtype=bool)
    entries = rng.normal(size=(size, size, LANES)) + 6 * np.eye(size)[..., np.newaxis]
    places = np.arange(size * size).reshape(size, size)
    if symmetric:
        pattern, places = pattern | pattern.T, np.minimum(places, places.T)

    def solve(variables):
        matrix = {i: {j: variables[places[i, j]] for j in np.flatnonzero(pattern[i])} for i in range(size)}
        solution = Elimination(matrix, [range(4), range(4, size)], lambda _, pivot: 1 / pivot).solve(
            {0: 1, 5: 2}
        )
        return [solution[i] for i in range(size)]

    inputs = entries.reshape(-1, LANES)
    dense = (inputs[places] * pattern[..., np.newaxis]).transpose(2, 0, 1)
    expected = np.linalg.solve(dense, np.eye(size)[0] + 2 * np.eye(size)[5]).T
    np.testing.assert_allclose(evaluated(solve, inputs), expected, atol=1e-13)


def test_phi_functions_against_the_matrix_exponential():
    scales = np.geomspace(1e-4, 1e4, LANES)
    matrix = np.array([[-1.0, 0.3], [0.9, -0.5]])

    def phis(variables):
        phi = PhiFunctions({i: {j: matrix[i, j] * variables[0] for j in (0, 1)} for i in (0, 1)}, [1.0, -2.0])
        return [*phi(1), *phi(3), *phi(4)]

    for scale, ours in zip(scales, evaluated(phis, [scales]).T, strict=True):
        augmented = np.eye(6, k=1)  # Its exponential holds phi_k times the vector in column k + 1.
        augmented[:2, :3] = np.c_[scale * matrix, [1, -2]]
        expected = expm(augmented)[:2, [2, 4, 5]].T.ravel()
        np.testing.assert_allclose(ours, expected, atol=1e-7 * abs(expected).max())

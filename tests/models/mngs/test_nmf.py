from dataclasses import replace

import numpy as np
import pytest

from mngs_core.models.mngs import kernel, nmf
from mngs_core.settings import Settings

FAST, RULES = Settings(), Settings(solver="multiplicative")


def problem_of(n, seed=0, alpha=0.15, beta=0.325):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(6, 30))[np.arange(n) % 6] + rng.normal(size=(n, 30))).astype("f4")
    fitted = kernel.fit_kernel(X, (24, 6), 0)
    block = kernel.similarity_block(fitted, X)
    W = kernel.graph_block(fitted, kernel.graph_weights(fitted, block.row_sums), X)
    squares = np.square(block.values, dtype="f8").sum()
    return nmf.Problem(block.values, W, W.sum(1), alpha, beta, squares)


def in_float64(problem):
    W = problem.graph.astype("f8")
    return replace(problem, similarity=problem.similarity.astype("f8"), graph=W, degrees=W.sum(1))


def equation_13(problem, B, G):
    B, G = B.astype("f8"), G.astype("f8")
    L = np.diag(problem.degrees) - problem.graph
    return (
        np.linalg.norm(problem.similarity - B @ G.T) ** 2
        + problem.alpha * np.trace(G.T @ L @ G)
        + problem.beta * np.linalg.norm(B.T @ B - np.eye(B.shape[1])) ** 2
    )


def solve(problem, rank, settings, **options):
    graph = problem.graph if nmf.needs_graph(settings) else None
    options |= {"graph": graph, "squared_norm": problem.squared_norm}
    return nmf.factorize(problem.similarity, problem.degrees, rank, settings, **options)


def descent(step, problem, steps=40):
    B, G = (x.astype("f8") for x in nmf.start(problem.similarity, 5, np.random.default_rng(0)))
    B /= np.linalg.norm(B, axis=0)
    history = [equation_13(problem, B, G)]
    for _ in range(steps):
        B, G, _ = step(problem, B, G, problem.graph @ G)
        history.append(equation_13(problem, B, G))
    return np.array(history)


def test_a_step_is_algorithm_1():
    problem = in_float64(problem_of(40, alpha=20, beta=3))
    S, W = problem.similarity, problem.graph
    B, G = np.random.default_rng(0).random((2, 40, 4))
    assert nmf.objective(problem, B, G) == pytest.approx(equation_13(problem, B, G))
    next_B = B * (S @ G + 6 * B) / (B @ G.T @ G + 6 * B @ B.T @ B)
    next_B /= np.linalg.norm(next_B, axis=0)
    next_G = G * (S.T @ next_B + 20 * W @ G) / (G @ next_B.T @ next_B + 20 * np.diag(W.sum(1)) @ G)
    found = nmf.multiplicative_step(problem, B, G, W @ G)
    np.testing.assert_allclose(found[:2], [next_B, next_G])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("alpha", "beta"), [(0, 0), (0.15, 0.325), (500, 0), (0, 500), (500, 500)])
def test_coordinate_steps_never_raise_the_objective(seed, alpha, beta):
    history = descent(nmf.coordinate_step, in_float64(problem_of(50, seed, alpha, beta)))
    assert np.diff(history).max() <= 1e-9 * history[0]
    assert history[-1] < 0.9 * history[0]


@pytest.mark.parametrize(("alpha", "beta"), [(0, 0), (0.15, 0.325)])
def test_the_rules_descend_under_the_papers_penalties(alpha, beta):
    history = descent(nmf.multiplicative_step, in_float64(problem_of(50, 0, alpha, beta)))
    assert np.diff(history).max() < 0


def test_theorem_1_fails_under_a_strong_penalty():
    """Its proof leaves out that B is normalised, which tells only once progress has stalled."""
    problem = in_float64(problem_of(8, alpha=50, beta=0))
    history = descent(nmf.multiplicative_step, problem, 400)
    assert np.diff(history)[-20:].min() > 0
    assert history[-1] > 1.002 * history.min()
    assert np.diff(descent(nmf.coordinate_step, problem, 400)).max() <= 1e-12


def test_the_fast_solver_beats_the_rules_and_both_report_their_objective():
    problem = problem_of(400)
    fast, rules = solve(problem, 16, FAST), solve(problem, 16, RULES)
    exact = [equation_13(problem, f.basis, f.coefficients) for f in (fast, rules)]
    assert exact[0] < exact[1]
    assert [fast.history[-1], rules.history[-1]] == pytest.approx(exact, rel=0.02)
    for factors in fast, rules:
        assert min(factors.basis.min(), factors.coefficients.min()) >= 0
        np.testing.assert_allclose(np.linalg.norm(factors.basis, axis=0), 1, rtol=1e-5)


def test_the_stand_in_for_the_graph_serves_a_strong_penalty():
    problem = problem_of(300, alpha=100)
    settings = FAST.changed({"graph_weight": 100})
    fast, heedless = solve(problem, 12, settings), solve(problem, 12, FAST)
    exact = equation_13(problem, fast.basis, fast.coefficients)
    assert fast.history[-1] == pytest.approx(exact, rel=0.02)
    assert exact < 0.9 * equation_13(problem, heedless.basis, heedless.coefficients)


class Blockwise:
    def __init__(self, matrix):
        self.matrix, self.shape, self.passes = matrix, matrix.shape, 0

    def __matmul__(self, other):
        self.passes += 1
        return sum(self.matrix[:, i : i + 37] @ other[i : i + 37] for i in range(0, len(other), 37))


def test_a_blockwise_operator_is_read_twice_and_gives_the_same_factors():
    problem, events = problem_of(300), []
    operator = Blockwise(problem.similarity)
    blockwise = replace(problem, similarity=operator)
    found = solve(blockwise, 12, FAST, progress=lambda *event: events.append(event))
    assert operator.passes == 2
    assert events == [(done, len(events)) for done in range(1, len(events) + 1)]
    np.testing.assert_allclose(found.basis, solve(problem, 12, FAST).basis, atol=1e-3)


def test_the_projection_solves_least_squares_and_stays_bounded():
    B, s = np.random.default_rng(0).random((30, 4)), np.random.default_rng(1).random(30)
    np.testing.assert_allclose(nmf.projection(B) @ s, np.linalg.lstsq(B, s)[0], atol=1e-5)
    assert np.abs(nmf.projection(B[:, [0, 0, 1]])).max() < 1


def test_only_the_rules_need_the_graph():
    assert [nmf.needs_graph(s) for s in (FAST, RULES, Settings(paper=True))] == [False, True, True]
    with pytest.raises(TypeError, match="graph"):
        nmf.factorize(np.eye(3), np.ones(3), 2, RULES)

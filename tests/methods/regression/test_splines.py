import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from simstudy.methods.regression.splines import AdditiveBasis, thin_plate


def test_penalty_is_the_integrated_squared_second_derivative():
    rng = np.random.default_rng(0)
    x = rng.gamma(3, size=(300, 1))
    basis, _ = AdditiveBasis.of(x, 10)
    beta = rng.normal(size=9)
    grid = np.linspace(x.min() - 1, x.max() + 1, 20_001)[:, None]
    step = np.diff(basis.design(grid)[:, 0]).mean()
    second = np.diff(basis.combine(grid, beta), 2) / step**2
    # Second differences on this grid are good to about 1e-5.
    assert second @ second * step == pytest.approx(basis.roughness @ beta**2, rel=1e-4)


def test_a_full_basis_holds_the_natural_interpolating_spline():
    knots, values = np.array([0.0, 1, 1.5, 4, 5, 9]), np.array([1.0, -2, 0, 3, 3, -1])

    def columns(at):
        return np.vstack([np.ones(len(at)), at, thin_plate(knots, 10)(at)]).T

    grid = np.linspace(0, 9, 50)
    expected = CubicSpline(knots, values, bc_type="natural")(grid)
    assert columns(grid) @ np.linalg.solve(columns(knots), values) == pytest.approx(expected)


def test_splines_continue_as_straight_lines():
    splines = thin_plate(np.linspace(-1, 1, 200), 10)
    for side in (-1, 1):
        edge, near, far = splines(side * np.array([1.0, 2.0, 1e6 + 1])).T
        assert far - edge == pytest.approx(1e6 * (near - edge), abs=1e-3)  # rounding, times 1e6


def test_smoothing_gives_the_degrees_of_freedom_asked_for():
    x = np.random.default_rng(1).normal(size=(400, 1))
    basis, columns = AdditiveBasis.of(x, 10)
    gram, penalty = columns @ columns.T, np.diag(basis.penalty(basis.smoothing_for(3.5, 400)))
    # log λ is interpolated on a grid of spacing 0.1.
    assert np.trace(np.linalg.solve(gram + penalty, gram)) == pytest.approx(3.5, abs=1e-2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(2, 120), st.integers(3, 12))
def test_the_basis_reproduces_its_standardised_training_columns(seed, n, size):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(n, 4))
    x = np.column_stack([u[:, 0], u[:, 1] > 0, u[:, 2].round(), np.exp(u[:, 3]), np.ones(n)])
    basis, columns = AdditiveBasis.of(x, size)
    beta = rng.normal(size=len(columns))
    # Variances down to 1e-12 of the largest are kept, which leaves about four digits.
    assert basis(x) == pytest.approx(columns, abs=1e-4)
    assert basis.combine(x, beta) == pytest.approx(beta @ columns, abs=1e-4)
    assert columns.mean(axis=1) == pytest.approx(0, abs=1e-4)
    assert columns.std(axis=1) == pytest.approx(1, abs=1e-3)
    assert not {1, 4} & set(basis.design.kept[list(basis.smooths)])

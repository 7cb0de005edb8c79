import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from deltaks.screening import shipped
from deltaks.screening.energetics.hull import Hull, solve_any
from deltaks.screening.species import indices


@given(
    st.permutations(["Li", "K", "Cs", "Ba", "La", "Ti", "Mn", "Cu", "Ag", "In", "Sn", "Bi"]),
    st.sampled_from(["O", "F", "Br", "S"]),
)
def test_batched_simplex_agrees_with_scipy(cations, anion):
    hull, species = shipped.energetics().hull, indices(" ".join([*cations[:3], anion]))
    target = np.array([0.2, 0.1, 0.1, 0.6])
    inside = np.isin(hull.species, [0, *species]).all(axis=1)
    content = ((hull.species[inside, :, None] == species) * hull.fraction[inside, :, None]).sum(axis=1)
    expected = linprog(hull.energy[inside], A_ub=content.T, b_ub=target).fun
    assert solve_any(hull, species[None], target)[0][0] == pytest.approx(expected, abs=1e-3)


def test_a_compound_is_no_part_of_its_own_hull():
    fraction = np.array([[0, 0.5, 0.5], [0, 1 / 3, 2 / 3], [0.2, 0.2, 0.6]])
    hull = Hull(np.array([[0, 1, 3], [0, 2, 3], [1, 2, 3]]), fraction, np.array([-2.0, -1.0, -5.0]))
    energy, _ = solve_any(hull, np.array([[2, 1, 1, 2, 3]]), np.array([1, 1, 1, 1, 6.0]))
    assert energy[0] == pytest.approx(0.4 * -2 + 0.6 * -1, abs=1e-4)

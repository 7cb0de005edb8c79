"""Geometric criteria: Goldschmidt's t, the octahedral factor and Bartel's τ."""

import numpy as np

from deltaks.screening.chemistry.sites import A, B, Sites, X


def factors(r_a: np.ndarray, r_b: np.ndarray, r_x: np.ndarray, charge_a: np.ndarray) -> dict[str, np.ndarray]:
    """τ is that of Bartel et al., Sci. Adv. 5, eaav0693 (2019), and is undefined unless r_A > r_B."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(r_a > r_b, r_a / r_b, np.nan)
        return {
            "tolerance_factor": (r_a + r_x) / (np.sqrt(2) * (r_b + r_x)),
            "octahedral_factor": r_b / r_x,
            "tau": r_x / r_b - charge_a * (charge_a - ratio / np.log(ratio)),
        }


def site_factors(sites: Sites) -> dict[str, np.ndarray]:
    """The three factors from each site's mean radius. τ has no meaning for vacancy-ordered compounds."""
    r_a, r_b, r_x = (sites.mean(sites.radius, site) for site in (A, B, X))
    result = factors(r_a, r_b, r_x, sites.mean(sites.charge, A))
    result["tau"][sites.vacancy_ordered] = np.nan
    return result

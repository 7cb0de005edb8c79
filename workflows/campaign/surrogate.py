"""The regressors that a campaign refits, and the batch that they choose."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from deltaks.screening.descriptors import describe
from deltaks.screening.estimators import Prepare
from deltaks.screening.gaussian_process import GaussianProcess
from deltaks.screening.selection import Range
from deltaks.screening.sites import assign
from deltaks.workflows.campaign.ranking import most_promising, needed

FEWEST = 4  # results that a regressor needs; until then, batches are drawn by lot


class Surrogate:
    """Learns from the `prior`'s rows and from results, which replace those of the same formula."""

    def __init__(
        self, formulas: Sequence[str], prior: pd.DataFrame, aim: Mapping[str, Range], seed: int
    ) -> None:
        self.pool, self.prior, self.aim, self.seed = pd.Index(formulas), prior, aim, seed
        every = self.pool.append(prior.index).unique()
        self.x = Prepare().fit_transform(describe(assign(every), "halide")).set_axis(every)

    def known(self, results: pd.DataFrame, target: str) -> pd.Series:
        values = results[target].dropna()
        return values.combine_first(self.prior[target].dropna()) if target in self.prior else values

    def predict(self, results: pd.DataFrame, formulas: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """Means and standard deviations of what the aim needs."""
        known = {target: self.known(results, target) for target in needed(self.aim)}
        if min(map(len, known.values())) < FEWEST:
            return None
        found = {
            n: GaussianProcess().fit(self.x.loc[y.index], y).posterior(self.x.loc[formulas])
            for n, y in known.items()
        }
        mean, spread = (
            pd.DataFrame({name: pair[i] for name, pair in found.items()}, formulas) for i in (0, 1)
        )
        return mean, spread

    def choose(self, results: pd.DataFrame, count: int) -> pd.DataFrame:
        """The next formulas, with what is expected of them."""
        waiting = self.pool[~self.pool.isin(results.index)]
        if len(waiting) and (predicted := self.predict(results, waiting)):
            return predicted[0].loc[most_promising(*predicted, self.aim, count)]
        order = np.random.default_rng((self.seed, len(results))).permutation(len(waiting))
        return pd.DataFrame(index=waiting[order[:count]])

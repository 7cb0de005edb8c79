"""The regressors that a campaign refits, and the batch that they choose."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from deltaks.screening.chemistry.sites import assign
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.learning.gaussian_process import GaussianProcess
from deltaks.screening.learning.preparation import Prepare
from deltaks.screening.selection import Range
from deltaks.workflows.campaign.ranking import most_promising, needed, score, short_list

FEWEST = 4  # results that a regressor needs; until then, batches are drawn by lot
SHORT_LIST, DRAWS = 500, 1000  # the candidates that a batch is chosen from, and draws of their properties


class Surrogate:
    """Learns from the `prior`'s rows and from results, which replace those of the same formula."""

    def __init__(
        self, formulas: Sequence[str], prior: pd.DataFrame, aim: Mapping[str, Range], seed: int
    ) -> None:
        self.pool, self.prior, self.aim, self.seed = pd.Index(formulas), prior, aim, seed
        every = self.pool.append(prior.index).unique()
        self.x = pd.DataFrame(Prepare().fit_transform(describe(assign(every), "halide")), every)

    def known(self, results: pd.DataFrame, target: str) -> pd.Series:
        values = results[target].dropna()
        return values.combine_first(self.prior[target].dropna()) if target in self.prior else values

    def fit(self, results: pd.DataFrame) -> dict[str, GaussianProcess]:
        """For what the aim needs; empty while too little is known."""
        known = {target: self.known(results, target) for target in needed(self.aim)}
        if min(map(len, known.values())) < FEWEST:
            return {}
        return {name: GaussianProcess().fit(self.x.loc[y.index], y) for name, y in known.items()}

    def predict(
        self, models: Mapping[str, GaussianProcess], formulas: pd.Index
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Means and standard deviations."""
        found = {name: model.predict(self.x.loc[formulas], return_std=True) for name, model in models.items()}
        mean, spread = (
            pd.DataFrame({name: pair[i] for name, pair in found.items()}, formulas) for i in (0, 1)
        )
        return mean, spread

    def choose(self, results: pd.DataFrame, count: int) -> pd.DataFrame:
        """The next formulas, with what is expected of them."""
        waiting = self.pool[~self.pool.isin(results.index)]
        rng = np.random.default_rng((self.seed, len(results)))
        if not (len(waiting) and (models := self.fit(results))):
            return pd.DataFrame(index=waiting[rng.permutation(len(waiting))[:count]])
        mean, spread = self.predict(models, waiting)
        listed = short_list(mean, spread, self.aim, max(SHORT_LIST, count))
        drawn = {
            name: model.process_.draws(self.x.loc[listed].to_numpy(), DRAWS, rng)
            for name, model in models.items()
        }
        return mean.loc[listed[most_promising(score(drawn, self.aim), score(results, self.aim), count)]]

"""The regressors that a campaign refits, and the batch that they choose."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from deltaks.screening.descriptors import describe
from deltaks.screening.estimators import Prepare
from deltaks.screening.gaussian_process import GaussianProcess
from deltaks.screening.selection import Range
from deltaks.screening.sites import assign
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
        self.x = Prepare().fit_transform(describe(assign(every), "halide")).set_axis(every)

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
        found = {name: model.posterior(self.x.loc[formulas]) for name, model in models.items()}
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
        drawn = {name: model.draws(self.x.loc[listed], DRAWS, rng) for name, model in models.items()}
        return mean.loc[listed[most_promising(score(drawn, self.aim), score(results, self.aim), count)]]

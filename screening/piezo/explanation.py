"""`piezo explain`: SHAP values by descriptor and by group."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.learning.shapley import BACKGROUND, Explanation, Subject, attribute
from deltaks.screening.piezo.descriptors import group_of
from deltaks.screening.piezo.model import PiezoModel
from deltaks.screening.piezo.prediction import causes
from deltaks.screening.piezo.response import MEDIAN
from deltaks.screening.piezo.samples import read_samples
from deltaks.screening.tables.candidates import as_table


def explain(
    ceramics: pd.DataFrame | Iterable[str] | str,
    target: str = "d33",
    model: PiezoModel | str | Path | None = None,
    most: int = 60,
    formula_column: str | None = None,
) -> Explanation:
    """Explain the rows of the first usable row's family. Stage I's outputs count as structure."""
    loaded, target = PiezoModel.load(model), target.lower()
    samples = read_samples(as_table(ceramics), formula_column, targets=False)
    why, sources = causes(samples, loaded), loaded.sources(samples)
    if (why != "").all():
        raise InputError("no row can be explained" + "".join(f": {cause}" for cause in why[:1]))
    name = samples.family[why == ""][0]
    family = loaded.families[name]
    if target not in family.responses:
        raise InputError(f"the {name} model has no {target}: choose from {', '.join(family.responses)}")
    response = family.responses[target]
    if response.kind == MEDIAN:
        raise InputError(f"{target} is the {name} median, which no model beat: there is nothing to explain")
    why[(why == "") & (samples.family != name)] = f"not of the {name} family"
    why = np.where(why == "", family.refusals(samples, target), why)
    # One function is explained, so it has one source: the rows' own if they share it.
    source = sources[why == ""][:1] if len(set(sources[why == ""])) == 1 else np.array([""], dtype=object)
    reference = family.inputs(family.data.unlabelled())
    # A law reads its descriptors even where the data hold none of the ions behind them.
    explained = family.inputs(samples[why == ""]) if (why == "").any() else reference
    present = pd.concat([reference, explained]).abs().max() > 0
    reference = reference.reindex(columns=present.index[present], fill_value=0.0)
    fill = reference.median()
    if response.scaling:
        fill.update(pd.Series(response.scaling.fill, response.scaling.columns))

    def function(x: np.ndarray) -> np.ndarray:
        return response.predict(pd.DataFrame(x, columns=reference.columns), source.repeat(len(x)))[0]

    def inputs(rows: np.ndarray) -> tuple[np.ndarray, Callable]:
        x = family.inputs(samples[rows]).reindex(columns=reference.columns, fill_value=0.0)
        return x.fillna(fill).to_numpy(), np.asarray

    background = reference.fillna(fill).sample(frac=1, random_state=0).to_numpy()[:BACKGROUND]
    subject = Subject(function, list(reference), background, why, inputs)
    return attribute(
        target, subject, pd.DataFrame({"formula": samples.text("formula"), "cause": why}), most, group_of
    )

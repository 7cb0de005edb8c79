"""A table of ceramics, read into everything that the models use."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from deltaks.screening.learning.domain import joined
from deltaks.screening.learning.storage import part
from deltaks.screening.piezo.columns import CONDITIONS, QUANTITIES, read_quantities
from deltaks.screening.piezo.composition import families, occupy
from deltaks.screening.tables.columns import column, find, formula_name, is_blank, numbers

VARIABLES = ("x", "y", "z")
BEST_SAMPLES = "best samples with"  # starts the source of the compiled KNN rows, each its paper's best
LABELS = {
    "boundary": ("at_mpb", "mpb", "mpb_flag", "phase_boundary", "boundary"),
    "phase": ("phase", "phases", "phase_class", "phase_class_model", "symmetry"),
    "distortion": ("distortion", "distortion_score"),
}
_SOURCE_NAMES = ("doi", "publication", "paper", "reference", "references", "reference_no", "ref", "lab")
_PHASES = {
    "rhombohedral": "R", "r3c": "R", "r3m": "R", "orthorhombic": "O", "amm2": "O", "tetragonal": "T",
    "p4mm": "T", "p4bm": "T", "monoclinic": "M", "pseudocubic": "PC", "cubic": "C", "pm3m": "C",
}  # fmt: skip
_ORDER = {phase: place for place, phase in enumerate(dict.fromkeys(_PHASES.values()))}
_FLAGS = dict.fromkeys(("1", "yes", "y", "true"), "1") | dict.fromkeys(("0", "no", "n", "false"), "0")


@part("Samples")
@dataclass(frozen=True)
class Samples:
    sites: pd.DataFrame  # amount of each ion per B site
    values: pd.DataFrame  # conditions and targets, NaN where unknown
    texts: pd.DataFrame  # formula, source, the labels, error (no composition) and fault (unusable cells)

    def __post_init__(self) -> None:
        if "tc" not in self.values:  # as in a model file from before Tc was predicted
            object.__setattr__(self, "values", self.values.assign(tc=np.nan))

    def __len__(self) -> int:
        return len(self.sites)

    def __getitem__(self, rows: Any) -> Samples:
        parts = self.sites, self.values, self.texts
        return Samples(*(piece.iloc[rows].reset_index(drop=True) for piece in parts))

    def text(self, name: str) -> np.ndarray:
        return self.texts[name].to_numpy(object)

    @property
    def known(self) -> pd.DataFrame:
        """Whether each row has each quantity and each label."""
        return pd.concat([self.values.notna(), self.texts[list(LABELS)] != ""], axis=1)

    @cached_property
    def family(self) -> np.ndarray:
        return np.where(self.text("error") == "", families(self.sites), "")

    @property
    def composition(self) -> np.ndarray:
        """One number for each distinct composition."""
        return np.unique(self.sites.to_numpy().round(6), axis=0, return_inverse=True)[1]

    @property
    def elements(self) -> pd.DataFrame:
        """The amount of each element, on either site."""
        return self.sites.T.groupby(lambda ion: ion[2:]).sum().T

    def keys(self, quantities: Sequence[str]) -> np.ndarray:
        """One number for each distinct combination of composition and `quantities`."""
        keys = self.values[list(quantities)].round(6).assign(composition=self.composition)
        return keys.groupby(list(keys), dropna=False).ngroup().to_numpy()

    def with_texts(self, **texts: Any) -> Samples:
        return Samples(self.sites, self.values, self.texts.assign(**texts).astype(object))

    def unlabelled(self) -> Samples:
        """As the samples were before anyone measured their structure."""
        return self.with_texts(**dict.fromkeys(LABELS, ""))


def is_best_sample(source: str) -> bool:
    return source.startswith(BEST_SAMPLES)


def concatenate(parts: Sequence[Samples]) -> Samples:
    sites = pd.concat([piece.sites for piece in parts], ignore_index=True).fillna(0.0).sort_index(axis=1)
    values = pd.concat([piece.values for piece in parts], ignore_index=True)
    return Samples(sites, values, pd.concat([piece.texts for piece in parts], ignore_index=True))


def _label(name: str, text: str) -> str | None:
    """One spelling for each class, or None for a cell that is none."""
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip().lower())
    if name == "boundary":
        return _FLAGS.get(text)
    if name == "distortion":
        return text.replace(",", ".")
    words = re.findall(r"\w+", re.sub(r"(?<=pseudo)[-\s]|(?<=pm)-|\band\b", "", text))
    phases = {_PHASES.get(word, word.upper()) for word in words}
    return "+".join(sorted(phases, key=lambda phase: (_ORDER.get(phase, len(_ORDER)), phase)))


def _source(text: str) -> str:
    text = re.sub(r"^(\d+)\.0$", r"\1", " ".join(text.lower().split()))
    return re.sub(r"^(https?://(dx\.)?doi\.org/|doi:\s*)", "", text)


def _categories(table: pd.DataFrame, header: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    if header is None:
        return np.full(len(table), "", dtype=object), np.full(len(table), "", dtype=object)
    codes, unique = pd.factorize(table[header], use_na_sentinel=False)
    cells = pd.Series(unique, dtype=object)
    cells = cells.mask(is_blank(cells), "").map(str)
    read = [text and (_source(text) if name == "source" else _label(name, text)) for text in cells]
    faults = [
        f"{header} '{text}' is neither yes nor no" if value is None else ""
        for text, value in zip(cells, read, strict=True)
    ]
    return np.array([value or "" for value in read], object)[codes], np.array(faults, object)[codes]


def formula_header(table: pd.DataFrame, formula_column: str | None = None) -> Any:
    return column(table, formula_column).name if formula_column else formula_name(table.columns)


def _variables(table: pd.DataFrame) -> pd.DataFrame:
    found = {v: numbers(table[name]).to_numpy() for v in VARIABLES if (name := find(table.columns, [v]))}
    return pd.DataFrame(found, index=range(len(table)))


def series(table: pd.DataFrame) -> Iterator[dict[str, float]]:
    """Each row's values of x, y and z."""
    found = _variables(table)
    names = list(found)
    if not names:
        return repeat({}, len(table))
    rows = found.to_numpy().tolist()
    return ({name: x for name, x in zip(names, row, strict=True) if not isnan(x)} for row in rows)


def read_samples(
    table: pd.DataFrame, formula_column: str | None = None, group: str | None = None, targets: bool = True
) -> Samples:
    """Columns x, y and z give the values in a series. `group` names the column of publications or labs."""
    formulas = table[formula_header(table, formula_column)].astype(object).fillna("").map(str).to_numpy()
    keys = _variables(table).assign(formula=pd.Series(formulas, dtype=object))
    codes = keys.groupby(list(keys), dropna=False, sort=False).ngroup().to_numpy()
    distinct = keys.drop_duplicates()
    sites, errors = occupy(distinct.formula.tolist(), series(distinct))
    values, faults = read_quantities(table, QUANTITIES if targets else CONDITIONS)
    texts = {"formula": formulas, "error": errors[codes]}
    headers = {name: find(table.columns, names) for name, names in LABELS.items()}
    headers["source"] = column(table, group).name if group else find(table.columns, _SOURCE_NAMES)
    for name, header in headers.items():
        texts[name], fault = _categories(table, header, name)
        faults = joined(faults, fault)
    sites = sites.iloc[codes].reset_index(drop=True)
    return Samples(sites, values, pd.DataFrame(texts | {"fault": faults}, dtype=object))

"""A ceramicist's headers and cells, read into measured quantities in fixed units."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.learning.domain import joined
from deltaks.screening.tables.columns import is_blank, numbers

ROOM = 25.0  # °C
Units = Mapping[str, tuple[float, float]]  # spelling: factor and offset to the expected unit

_CELSIUS: Units = {
    **dict.fromkeys(("c", "oc", "degc", "degreesc", "celsius"), (1, 0)),
    **dict.fromkeys(("k", "kelvin"), (1, -273.15)),
    **dict.fromkeys(("f", "degf"), (5 / 9, -160 / 9)),
}
_HOURS: Units = {
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), (1, 0)),
    **dict.fromkeys(("min", "mins", "minutes"), (1 / 60, 0)),
    **dict.fromkeys(("s", "sec", "seconds"), (1 / 3600, 0)),
}
_MINUTES: Units = {unit: (60 * factor, 0) for unit, (factor, _) in _HOURS.items()}
_FIELD: Units = {
    "kvmm": (1, 0), "mvm": (1, 0), "vμm": (1, 0), "vum": (1, 0), "kvcm": (0.1, 0), "vmm": (1e-3, 0),
    "vcm": (1e-4, 0),
}  # fmt: skip
_HEAT, _TIME = "(?:temperature|temp|t)", "(?:time|duration|dwell(?:time)?|hold(?:time)?)"
_CALCINE, _SINTER, _POLE = "calcin(?:ation|ing|ed|e)", "sinter(?:ing|ed)?", "pol(?:ing|ed)"


@dataclass(frozen=True)
class Quantity:
    header: str  # pattern for the header's letters and digits, less its unit
    units: Units
    limits: tuple[float, float]  # a value outside them is a slip, such as one in another unit
    stem: str = "(?!)"  # names the quantity only together with a unit, as in sintering_h


TARGETS = {
    "d33": Quantity(
        "(?:piezoelectric(?:coefficient|constant))?d33", {"pcn": (1, 0), "pmv": (1, 0), "ncn": (1e3, 0)},
        (0, 5000),
    ),
    "td": Quantity(f"td|depolari[sz]ation{_HEAT}(?:td)?", _CELSIUS, (-273, 1000)),
    "tc": Quantity(f"tc|tcurie|curie(?:point|{_HEAT})?(?:tc)?", _CELSIUS, (-273, 1000)),
    "permittivity": Quantity(
        "(?:rt|roomtemperature)?(?:relative)?(?:(?:dielectric)?permittivity(?:εr)?|dielectricconstant"
        "|(?:ε|e|eps|epsilon)r|ε33t?(?:ε0)?)(?:(?:at)?(?:rt|roomtemperature))?(?:(?:at)?\\d+k?hz)?",
        {}, (1, 1e6),
    ),
}  # fmt: skip
CONDITIONS = {
    "calcination_C": Quantity(f"{_CALCINE}{_HEAT}?|tcalc?", _CELSIUS, (300, 1700)),
    "calcination_h": Quantity(_CALCINE + _TIME, _HOURS, (0.01, 100), _CALCINE),
    "sintering_C": Quantity(f"{_SINTER}{_HEAT}?|tsint(?:er)?", _CELSIUS, (500, 1800)),
    "sintering_h": Quantity(_SINTER + _TIME, _HOURS, (0.01, 100), _SINTER),
    "poling_kV_mm": Quantity(f"{_POLE}(?:electric)?field|epol", _FIELD, (0.01, 15), _POLE),
    "poling_C": Quantity(f"{_POLE}{_HEAT}|tpol", _CELSIUS, (-200, 400), _POLE),
    "poling_min": Quantity(_POLE + _TIME, _MINUTES, (0.01, 6000), _POLE),
}
QUANTITIES = TARGETS | CONDITIONS
_FIRING_TIME = {"calcination_C": "calcination_h", "sintering_C": "sintering_h"}

_NUMBER = r"\d+(?:\.\d+|,(?!\d{3}\b)\d+)?"
_CELL = re.compile(
    rf"(?:~|≈|ca\.?|about)?\(?(-?{_NUMBER})\)?(?:(?:-|to)({_NUMBER})|(?:±|\+/?-){_NUMBER})?([a-zμ°/]*)"
)
_BARE_TEMPERATURE = re.compile(r"\s*T\s*(?:[(\[/,]\s*[°º]?|[°º])\s*C[)\]]?\s*", re.IGNORECASE)  # not Tc
# Measured properties of a ceramic, as they stand in a header's words.
_WORDS = "[dgk]_?(?:33|31|15)|curie|depolari|permittiv|dielectric|piezo|coupling|coercive|reman|strain"
_SYMBOLS = "t[_ ]?(?:c|d|m|max|o-?t|r-?[ot]|f-?r)|k_?[pt]|q_?m|e_?c|p_?r|eps(?:ilon)?|loss"
_PROPERTY = re.compile(f"{_WORDS}|ε|tan ?[δd]|(?<![a-z])(?:{_SYMBOLS})(?![a-z])")
_GROUPED = re.compile(r"\s*[1-9]\d?\.\d{3}\s*")
_DWELL = re.compile(rf"(.*?\d.*?)(?:[-/;@x×]|for|(?<=[ck]),?)({_NUMBER}(?:{'|'.join(_HOURS)}))")


def _letters(text: object) -> str:
    return re.sub(r"[^\w*]|_", "", unicodedata.normalize("NFKC", str(text)).lower())


def identify(header: object) -> tuple[str, str] | None:
    """The quantity that a header names, and its unit there ("" if it gives none)."""
    if _BARE_TEMPERATURE.fullmatch(str(header)):
        return None
    letters = _letters(header)
    for name, quantity in QUANTITIES.items():
        unit = f"(?:in)?(?P<unit>{'|'.join(quantity.units)})"
        if match := re.fullmatch(f"(?:{quantity.header}|{quantity.stem}){unit}", letters):
            return name, match["unit"]
        if re.fullmatch(quantity.header, letters):
            return name, ""
    bracketed = re.fullmatch(r"(.+?)[(\[](.+)[)\]]\s*", str(header))
    if bracketed and (found := identify(bracketed[1])):
        name, unit = found
        if unit:
            return found
        # A target in an unknown unit is named as unused, but a condition must not be passed over.
        if name in CONDITIONS and not _letters(bracketed[2]).startswith("pred"):
            raise InputError(f"the unit '{bracketed[2]}' of the column '{header}' is not known")
    return None


def recognise(table: pd.DataFrame, wanted: Mapping[str, Quantity]) -> dict[str, tuple[object, str]]:
    """The header and unit of each wanted quantity that the table has."""
    found: dict[str, tuple[object, str]] = {}
    for header in table.columns:
        name, unit = identify(header) or ("", "")
        if name in found:
            raise InputError(f"the columns '{found[name][0]}' and '{header}' both give {name}: keep one")
        if name in wanted:
            found[name] = header, unit
    return found


def unused_properties(table: pd.DataFrame) -> list[str]:
    """The headers that look like a measured property, and name none of the targets."""
    found = []
    for header in map(str, table.columns):
        words = unicodedata.normalize("NFKC", header).lower()
        # Pr alone is likelier the amount of praseodymium than the remanent polarisation.
        if words != "pr" and _PROPERTY.search(words) and not identify(header):
            found.append(header)
    return found


def _converted(value: float | np.ndarray, unit: str, quantity: Quantity) -> float | np.ndarray:
    factor, offset = quantity.units.get(unit, (1, 0))
    return value * factor + offset


def _from_text(text: str, unit: str, name: str) -> tuple[float, float]:
    """The value in a cell such as "RT", "~25", "3-4 kV/mm" or "1150 °C/2 h", and the hours in the last."""
    quantity, hours = QUANTITIES[name], np.nan
    text = re.sub(r"\s", "", unicodedata.normalize("NFKC", text).lower()).translate(str.maketrans("−–", "--"))
    if quantity.units is _CELSIUS and _letters(text) in ("rt", "roomtemperature", "ambient"):
        return ROOM, hours
    if name in _FIRING_TIME and (dwell := _DWELL.fullmatch(text)):
        text, hours = dwell[1], _from_text(dwell[2], "", _FIRING_TIME[name])[0]
    match = _CELL.fullmatch(text)
    if not match or (match[3] and _letters(match[3]) not in quantity.units):
        return np.nan, hours
    middle = np.mean([float(number.replace(",", ".")) for number in match.groups()[:2] if number])
    return float(_converted(float(middle), _letters(match[3]) or unit, quantity)), hours


def read_quantities(table: pd.DataFrame, wanted: Mapping[str, Quantity]) -> tuple[pd.DataFrame, np.ndarray]:
    """A column per wanted quantity, NaN where unknown, and for each row the cells that could not be used."""
    values = {name: np.full(len(table), np.nan) for name in wanted}
    faults = np.full(len(table), "", dtype=object)
    for name, (header, unit) in recognise(table, wanted).items():
        below = [_letters(cell) for cell in table[header].iloc[:1]]
        unit = unit or next((cell for cell in below if cell in wanted[name].units), "")  # a row of units
        # A long list repeats its conditions, so each spelling is read once.
        codes, unique = pd.factorize(table[header], use_na_sentinel=False)
        cells = pd.Series(unique, name=header)
        value = np.array(_converted(numbers(cells).to_numpy(), unit, wanted[name]))
        hours, given = np.full(len(cells), np.nan), ~is_blank(cells).to_numpy()
        for i in np.flatnonzero(np.isnan(value) & given):
            value[i], hours[i] = _from_text(str(cells.iloc[i]), unit, name)
        low, high = wanted[name].limits
        bad = given & ~((low <= value) & (value <= high))
        fault = np.full(len(cells), "", dtype=object)
        if name == "permittivity":  # its range is too wide to give a thousandfold slip away
            for i in np.flatnonzero([isinstance(c, str) and bool(_GROUPED.fullmatch(c)) for c in cells]):
                fault[i] = f"{header} '{cells.iloc[i]}' may hold a decimal point or thousands"
        for i in np.flatnonzero(bad):
            why = "cannot be read" if np.isnan(value[i]) else "is out of range: name its unit in the header"
            fault[i] = f"{header} '{cells.iloc[i]}' {why}"
        faults = joined(faults, fault[codes])
        values[name] = _filled(np.where(fault != "", np.nan, value)[codes], values[name])
        if name in _FIRING_TIME:
            values[_FIRING_TIME[name]] = _filled(values[_FIRING_TIME[name]], hours[codes])
    return pd.DataFrame(values), faults


def _filled(values: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), otherwise, values)

"""Formulas as people write them, read into amounts of elements and organic cations."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice

from deltaks.errors import InputError
from deltaks.screening.chemistry.ions import ANIONS
from deltaks.screening.species import MASS, ORGANICS

Amounts = dict[str, float]

LONGEST = 400  # characters

ABBREVIATIONS = {
    "BNT": "Bi0.5Na0.5TiO3", "NBT": "Bi0.5Na0.5TiO3", "BKT": "Bi0.5K0.5TiO3", "KBT": "Bi0.5K0.5TiO3",
    "BT": "BaTiO3", "BTO": "BaTiO3", "ST": "SrTiO3", "STO": "SrTiO3", "CT": "CaTiO3", "PT": "PbTiO3",
    "BZ": "BaZrO3", "CZ": "CaZrO3", "PZ": "PbZrO3", "BF": "BiFeO3", "BFO": "BiFeO3", "KN": "KNbO3",
    "NN": "NaNbO3", "LN": "LiNbO3", "LT": "LiTaO3", "KNN": "K0.5Na0.5NbO3", "NKN": "K0.5Na0.5NbO3",
    "BZT": "BaZr0.2Ti0.8O3", "BCT": "Ba0.7Ca0.3TiO3", "BCZT": "Ba0.85Ca0.15Zr0.1Ti0.9O3",
    "PMN": "PbMg1/3Nb2/3O3", "MAPI": "MAPbI3", "FAPI": "FAPbI3",
    "LS": "LiSbO3", "NS": "NaSbO3", "AS": "AgSbO3", "KT": "KTaO3", "NT": "NaTaO3", "SZ": "SrZrO3",
    "BH": "BaHfO3",
    "BNZ": "Bi0.5Na0.5ZrO3", "NBZ": "Bi0.5Na0.5ZrO3", "BKZ": "Bi0.5K0.5ZrO3", "KBZ": "Bi0.5K0.5ZrO3",
    "BLZ": "Bi0.5Li0.5ZrO3", "BAZ": "Bi0.5Ag0.5ZrO3", "BNH": "Bi0.5Na0.5HfO3", "BKH": "Bi0.5K0.5HfO3",
    "BNKZ": "Bi0.5Na0.41K0.09ZrO3", "BNKLZ": "Bi0.5Na0.35K0.1Li0.05ZrO3",
    "BZCT": "Ba0.85Ca0.15Zr0.1Ti0.9O3", "LF4": "K0.44Na0.52Li0.04Nb0.86Ta0.1Sb0.04O3",
}  # fmt: skip

_NUMBER = r"(?:\d+/\d+|\d*\.\d+|\d+)"
_SPECIES = "|".join(sorted(MASS, key=len, reverse=True)).replace("NH4|", "NH4(?!\\d)|")
_TOKEN = re.compile(rf"({_SPECIES}|[()])({_NUMBER})?")
_ELEMENT_TOKEN = re.compile(rf"([A-Z][a-z]?|[()])({_NUMBER})?")
_PLAIN = re.compile(r"(?:[MF]A|[A-Z][a-z]?)[0-9.]*|.", re.DOTALL)
_TIDY = re.compile(r"(?:[MF]A|[A-DF-Z][a-z]|[FIKO]|[\d.()])+", re.ASCII)  # with nothing to normalise
_TERM = re.compile(rf"({_NUMBER})?(?:(mol|at|wt)?\.?(%))?[*·×]?(.+)", re.IGNORECASE)
_GROUPED_ABBREVIATION = re.compile(rf"\(({'|'.join(ABBREVIATIONS)})\)")
_SPELLINGS = {spelling: key for key, ion in ORGANICS.items() for spelling in ion.spellings}
_SPELLED = re.compile(f"(?:{'|'.join(map(re.escape, sorted(_SPELLINGS, key=len, reverse=True)))})")
_SPACER = re.compile(r"(?<![A-Z])(PEA|BA|PA|OA|AVA|BDA|PMA)(?=[\d)]|[A-Z][a-z]|[MF]A)")
_EXPONENT = re.compile(r"\d+(?:\.\d*)?[eE][-+]?\d+")  # as Python prints a small amount
_PLACEHOLDER = re.compile(r"(?:RE|TM|Ln|AE|[MAX])(?![a-z])")
_MOLECULE = re.compile("|".join(sorted(ORGANICS, key=len, reverse=True)))
_MARKUP = re.compile(r"</?sub>|\\(?:mathrm|text|ce)|[\s_$\u200b\ufeff]")
_PUNCTUATION = str.maketrans("‐‑‒–—−⁄[]{}", "------/()()")


def parse(text: str, variables: Mapping[str, float] | None = None) -> Amounts:
    """Amount of each species in a formula, with solid solutions and additives multiplied out.

    `variables` gives the values of x, y and z in a series such as `(1-x)BNT-xBT`.
    """
    if len(text) > LONGEST:
        raise InputError(f"a formula may have at most {LONGEST} characters")
    tokens = _PLAIN.findall(text)
    try:  # nearly every row of a long list is a plain formula, and needs none of the grammar
        amounts = dict(map(_plain_token, tokens))
        if len(amounts) == len(tokens) > 0 and "H" not in amounts and not text.isupper():
            return amounts
    except InputError:
        pass
    terms = _split(_substitute(_normalise(text), variables or {}))
    return gather_organics(_mix(terms))


@lru_cache(maxsize=2**16)
def _plain_token(token: str) -> tuple[str, float]:
    match = _TOKEN.fullmatch(token)
    if not match or match[1] not in MASS or not (amount := _number(match[2])):
        raise InputError(token)
    return match[1], amount


@lru_cache(maxsize=2**16)
def _number(text: str | None) -> float:
    if not text:
        return 1.0
    if re.match(r"0\d", text):
        raise InputError(f"'{text}' starts with a zero: was the letter O meant?")
    if len(text) > 24:
        raise InputError(f"'{text[:24]}…' has too many digits")
    numerator, _, denominator = text.partition("/")
    if denominator and not int(denominator):
        raise InputError(f"'{text}' divides by zero")
    return float(numerator) / float(denominator or 1)


def _normalise(text: str) -> str:
    if _TIDY.fullmatch(text):
        return text
    text = re.sub(r"_\{([^{}]*)\}", r"\1", unicodedata.normalize("NFKC", text))
    text = re.sub(r"(?<=\d),(?=\d)", ".", _MARKUP.sub("", text).translate(_PUNCTUATION))
    text = _EXPONENT.sub(lambda number: f"{min(float(number[0]), 1e30):.20f}".rstrip("0") + "0", text)
    if "%" in text:  # composites are also written "BST/10wt%MgO" and "BST-10%wt MgO"
        text = re.sub(r"%(wt|mol)\.?", r"\1%", text)
        text = re.sub(r"/(?=[\d.]+(?:wt|mol)\.?%)", "-", text)
    if text.startswith("δ-"):
        raise InputError("the δ phase is not a perovskite")
    text = re.sub(r"^[αβγ]-|(?<=\d)[-+±](?:δ|\\?delta|d(?![a-z]))", "", text)
    if not text:
        raise InputError("the formula is empty")
    if "," in text:
        raise InputError("a list such as (K,Na) gives no proportions: write (K0.5Na0.5)")
    return _SPELLED.sub(lambda match: f"({_SPELLINGS[match[0]]})", text)


def _substitute(text: str, variables: Mapping[str, float]) -> str:
    """Replace each linear expression in x, y and z by its value."""
    variable = r"(?:[xz]|(?<!D)y)"
    if not re.search(variable, text) or text.islower():
        return text
    multiple = rf"(?:\d*\.?\d+)?{variable}(?:/\d+)?"

    def evaluate(match: re.Match[str]) -> str:
        total = 0.0
        for sign, factor, name, divisor in re.findall(
            r"([-+]?)(?=[\d.xyz])(\d*\.?\d+)?([xyz]?)(/\d+)?", match[0]
        ):
            if name and name not in variables:
                raise InputError(f"the formula depends on {name}, and no value of {name} is given")
            total += (
                _number(factor) * variables.get(name, 1.0) * _number(f"1{divisor}") * (-1) ** (sign == "-")
            )
        if total < -1e-9:
            raise InputError(f"'{match[0]}' is negative")
        return f"{abs(total):.10f}"

    # In "BaTiO3-xBiFeO3" the dash starts a compound; in "MAPbI3-xClx" it is part of a subscript.
    ending = r"(?:[OFI]\d|Cl\d|Br\d|(?<![a-z])[A-Z]{2}|\)\d?)"
    text = re.sub(
        rf"({ending}[-+])({multiple})(?=(?:mol|wt|at|[A-Z(%])(?:Dy|[^-+xyz])*(?:[-+]|$))", r"\1(\2)", text
    )
    expression = rf"(?:\d*\.?\d+[-+])?{multiple}(?:[-+]{multiple})*"
    return re.sub(rf"\({expression}\)|{expression}", evaluate, text)


def _split(text: str) -> list[tuple[str, str]]:
    """(sign, term) for the parts between dashes and plus signs outside brackets."""
    if "-" not in text and "+" not in text:
        return [("-", text)]
    terms, depth, start, sign = [], 0, 0, "-"
    for match in re.finditer(r"[-+()]", text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if depth == 0 and match[0] in "-+":
            terms.append((sign, text[start : match.start()]))
            start, sign = match.end(), match[0]
    return [*terms, (sign, text[start:])]


def _mix(terms: list[tuple[str, str]]) -> Amounts:
    """Add up the end members of a solid solution, then its additives per mole or gram of it."""
    if len(terms) == 1 and terms[0][1][:1].isupper():  # one compound, with no share before it
        return _compound(terms[0][1])
    members: list[tuple[float | None, Amounts]] = []
    additives = []
    basis = ""  # in "40wt%A-60wt%B" the host has a unit too, and the parts are shares of the whole
    for sign, term in terms:
        match = _TERM.fullmatch(term)
        if not match:
            raise InputError("a dash or a plus sign has nothing beside it")
        share, amounts = _number(match[1]) if match[1] else None, _compound(match[4])
        unit = (match[2] or "").lower()
        basis = basis if members else unit
        cations = sum(symbol not in ANIONS for symbol in amounts)
        solute = not unit and cations > 1 and (sign == "-" or not members or members[0][0] is not None)
        room = bool(basis) and sum(part or 0 for part, _ in members) < 0.9999
        if not members or solute or (unit == basis and room):
            members.append((share / 100 if share and match[3] else share, amounts))
        elif share is None:
            raise InputError(f"no amount is given for {match[4]}")
        elif share >= 1 and not match[3]:
            raise InputError(f"'{term}' has no unit: write mol% or wt%")
        else:
            additives.append((share / 100 if match[3] else share, unit == "wt", amounts))
    shares = _shares([share for share, _ in members])
    if basis == "wt":
        moles = [share / _mass(amounts) for share, (_, amounts) in zip(shares, members, strict=True)]
        shares = [mole / (sum(moles) or 1) for mole in moles]
    elif len(members) == 1 and additives:  # 0.7BaTiO3-0.3MgO
        shares = [members[0][0] or 1.0]
    total: Amounts = {}
    for share, (_, amounts) in zip(shares, members, strict=True):
        _add(total, amounts, share)
    host_mass = _mass(total)
    for share, by_weight, amounts in additives:
        _add(total, amounts, share * (host_mass / _mass(amounts) if by_weight else 1))
    if not total:
        raise InputError("every amount is zero")
    return total


def _shares(written: list[float | None]) -> list[float]:
    """Mole fractions. One member may go without, as in NBT-6BT, and then takes what is left."""
    given = [share for share in written if share is not None]
    if len(written) == 1:
        return [1.0]
    if len(given) < len(written) - 1:
        raise InputError("the solid solution gives no proportions")
    whole = 100 if max(given) > 1 or (max(given) == 1 and None in written) else 1
    rest = whole - sum(given)
    if rest < -0.05 * whole or (rest > 0.05 * whole and None not in written):
        raise InputError(f"the proportions add up to {sum(given):g}, not to {whole}")
    return [(max(rest, 0) if share is None else share) / whole for share in written]


def _compound(text: str) -> Amounts:
    if text[0] == "(" and re.fullmatch(r"\(.*[-+].*\)", text) and len(terms := _split(text[1:-1])) > 1:
        return _mix(terms)  # a solid solution inside another
    text = ABBREVIATIONS.get(text.upper() if text.islower() else text, text)
    text = _GROUPED_ABBREVIATION.sub(lambda match: f"({ABBREVIATIONS[match[1]]})", text)
    if not text.isupper() and (spacer := _SPACER.search(text)):
        raise InputError(f"{spacer[1]} is too large for a perovskite cage, and makes layered phases")
    try:
        amounts = _nested(text)
    except InputError as error:
        # In CsMI3 and RENiO3 the capitals are meant: they must not turn into Sm and Re.
        if not text.isupper() and (placeholder := _PLACEHOLDER.search(_MOLECULE.sub("", text))):
            raise InputError(f"{placeholder[0]} in '{text}' is no element: put one in its place") from None
        if re.search("zero|bracket|digits", str(error)) or not (readings := list(islice(_readings(text), 4))):
            raise
    else:
        # Capitals alone are right for KVO3 and K2YVF6, but CSPBI3 has lost its case.
        if not text.isupper() or len(amounts) <= 3 + text.endswith("6"):
            return amounts
        readings = list(islice(_readings(text), 4))
    if len(readings) > 1:
        raise InputError(f"'{text}' has more than one reading ({', '.join(readings)}): fix its letter case")
    return _nested(readings[0])


def _readings(text: str) -> Iterator[str]:
    """Each way of spelling `text` with the symbols of species, if letter case is ignored."""
    lower = text.lower()
    # A symbol that is spelled right in a text of mixed case was meant.
    meant = {match.start() + 1 for match in re.finditer("[A-Z][a-z]", text) if match[0] in MASS}
    pieces = {symbol.lower(): symbol for symbol in reversed(MASS)} | {c: c for c in "0123456789./()"}
    # Found from the end, so that a dead end costs one step and not a search.
    onward: dict[int, list[str]] = {len(lower): []}
    for start in reversed(range(len(lower))):
        fits = (lower[start : start + n] for n in (2, 1, 3) if start + n in onward)
        if start not in meant and (found := [pieces[piece] for piece in fits if piece in pieces]):
            onward[start] = found
    stack = [""] if 0 in onward else []
    while stack:
        spelled = stack.pop()
        if len(spelled) == len(lower):
            yield spelled
        stack += [spelled + piece for piece in reversed(onward[len(spelled)])]


def plain_atoms(text: str) -> Amounts:
    """Atoms in a formula that a database wrote: elements, numbers and brackets, taken at their word."""
    return _nested(text, _ELEMENT_TOKEN)


def _nested(text: str, token: re.Pattern[str] = _TOKEN) -> Amounts:
    stack: list[Amounts] = [{}]
    position = 0
    while position < len(text):
        match = token.match(text, position)
        if not match or (match[1] == "(" and match[2]):
            raise InputError(f"cannot read '{text[position:]}' in '{text}'")
        position = match.end()
        if match[1] == "(":
            stack.append({})
        elif match[1] != ")":
            if amount := _number(match[2]):
                stack[-1][match[1]] = stack[-1].get(match[1], 0.0) + amount
        elif len(stack) > 1:
            group = stack.pop()
            _add(stack[-1], group, _number(match[2]))
        else:
            raise InputError(f"a bracket in '{text}' was never opened")
    if len(stack) > 1:
        raise InputError(f"a bracket in '{text}' is never closed")
    if not stack[0]:
        raise InputError(f"'{text}' holds no atoms")
    return stack[0]


def _add(total: Amounts, amounts: Amounts, share: float) -> None:
    for symbol, amount in amounts.items():
        if amount * share > 0:
            total[symbol] = total.get(symbol, 0.0) + amount * share


def _mass(amounts: Amounts) -> float:
    return sum(MASS[symbol] * amount for symbol, amount in amounts.items())


def gather_organics(amounts: Amounts) -> Amounts:
    """Turn loose C, H and N, as in CH6I3NPb or a structure file, into the cations that they add up to."""
    c, h, n = (amounts.get(symbol, 0.0) for symbol in "CHN")
    if not (h and n):
        return amounts
    total = {symbol: amount for symbol, amount in amounts.items() if symbol not in ("C", "H", "N")}
    if c <= n <= 2 * c and abs(7 * c - n - h) < 1e-3 * h:
        _add(total, {"MA": 2 * c - n, "FA": n - c}, 1)
        return total
    fits = [
        key
        for key, ion in ORGANICS.items()
        if "O" not in ion.atoms
        and abs(ion.atoms.get("C", 0) * n - ion.atoms["N"] * c) + abs(ion.atoms["H"] * n - ion.atoms["N"] * h)
        < 1e-3 * h
    ]
    if len(fits) > 1:
        raise InputError(f"its C, H and N could be {' or '.join(fits)}: write the cation's abbreviation")
    if not fits:
        return amounts
    _add(total, {fits[0]: n / ORGANICS[fits[0]].atoms["N"]}, 1)
    return total

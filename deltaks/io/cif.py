"""CIF files. gemmi parses them and knows the space groups; here the sites are read and the cell is filled."""

import re
from collections import defaultdict
from collections.abc import Iterator

import gemmi
import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.geometry import cellpar_to_cell

from deltaks.errors import InputError, TruncatedError
from deltaks.io.asymmetric_unit import MOST_ATOMS, Shares, Site, filled_cell

MOST_BLOCKS = 10_000
ELEMENTS = {symbol: symbol for symbol in chemical_symbols[1:97]} | {"D": "H"}
USED = re.compile(
    r"_(cell|symmetry|space_group|chemical_formula[_.]sum|atom_site[_.](?!aniso))", re.IGNORECASE
)
CELL = "length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"
FORMULA_TOLERANCE = 0.03  # of an element's share, relative


def read_cif(text: str) -> list[Atoms]:
    """A structure for each block that lists atoms."""
    statements = list(_statements(text))
    if sum(lines[0].lower().startswith("data_") for lines in statements) > MOST_BLOCKS:
        raise InputError(f"it has over {MOST_BLOCKS:,} blocks, which is the limit for a CIF")
    used = "\n".join(filter(None, map(_if_used, statements)))
    try:
        document = gemmi.cif.read_string(
            used if used.startswith("data_") else f"data_\n{used}", check_level=0
        )
    except (ValueError, RuntimeError) as error:
        last = statements[-1]
        if _if_used(last) and _is_unfinished(last):
            raise TruncatedError from error
        raise InputError(f"it is no valid CIF: {re.sub(r'^[^ ]*:[0-9():]* ', '', str(error))}") from error
    blocks = [block for block in document if _column(block, "atom_site_fract_x", "atom_site_cartn_x")]
    if not blocks and statements and _is_unfinished(statements[-1]):
        raise TruncatedError
    if not blocks:
        raise InputError("it lists no atoms (_atom_site_fract_x)")
    return [_structure(block) for block in blocks]


def _statements(text: str) -> Iterator[list[str]]:
    """The lines of each block's name, item and loop, without comments and free text."""
    lines: list[str] = []
    in_text = False
    for line in text.split("\n"):
        if line.startswith(";"):
            in_text = not in_text
            lines += ["?"] if in_text and lines else []
        elif in_text or not (line := line.strip()) or line.startswith("#"):
            continue
        elif line.startswith("_") and lines and lines[0].lower().startswith("loop_") and _is_tags(lines[-1]):
            lines.append(line)
        elif line.lower().startswith(("_", "loop_", "data_")):
            if lines:
                yield lines
            lines = [line]
        elif lines:
            lines.append(line)
    if lines:
        yield lines


def _is_tags(line: str) -> bool:
    return all(word.lower().startswith(("_", "loop_")) for word in line.partition("#")[0].split())


def _if_used(lines: list[str]) -> str:
    """A statement about the crystal, with plain tags. Slips in the others then do not matter."""
    if lines[0].lower().startswith("data_"):
        return "data_"
    text = "\n".join(lines).translate(str.maketrans("−–‘’", "--''"))
    text = re.sub(r"(?<!\S)_\S+", lambda tag: tag[0].lower().replace(".", "_"), text)
    if text.lower().startswith("loop_"):
        return text if USED.match(text[5:].lstrip()) else ""
    tag, *value = text.split(maxsplit=1)
    bare = re.split(r"\s#|\n", value[0])[0].strip().strip("'\"") if value else ""
    return f'{tag} "{bare}"' if USED.match(tag) and bare not in ("", "?", ".") else ""


def _is_unfinished(lines: list[str]) -> bool:
    """Whether a loop stops before its rows or inside its last, or an item before its value."""
    rows = [line for line in lines if not _is_tags(line)]
    tags = sum(word.startswith("_") for line in lines if _is_tags(line) for word in line.split())
    return not rows or len(rows[-1].split()) < tags


def _column(block: gemmi.cif.Block, *tags: str) -> list[str]:
    """The values of the first of these tags that the block has; "" for one that is unknown."""
    found = (list(block.find_values(f"_{tag}")) for tag in tags)
    return [gemmi.cif.as_string(value) for value in next(filter(None, found), [])]


def _item(block: gemmi.cif.Block, *tags: str) -> str:
    return next(iter(_column(block, *tags)), "")


def _number(text: str, what: str) -> float:
    if not np.isfinite(value := gemmi.cif.as_number(text.strip())):
        raise InputError(f"its {what} is {f'{text!r}, which is not a number' if text else 'not given'}")
    return value


def _structure(block: gemmi.cif.Block) -> Atoms:
    parameters = [_number(_item(block, f"cell_{name}"), f"_cell_{name}") for name in CELL]
    cosines = np.cos(np.radians(parameters[3:]))
    if min(parameters) <= 0 or 1 - cosines @ cosines + 2 * cosines.prod() < 1e-8:
        raise InputError("its lengths and angles make no cell")
    cell, stated = cellpar_to_cell(parameters), _item(block, "chemical_formula_sum")
    formula, found, faults = _formula(stated), [], []
    sites = _sites(block, cell, formula)
    for name, operations in _symmetries(block, gemmi.UnitCell(*parameters)).items():
        atoms, amounts = filled_cell(sites, operations, cell)
        if _agree(amounts, formula):
            found.append((name, atoms))
        else:
            faults.append(" ".join(f"{symbol}{amount:.4g}" for symbol, amount in sorted(amounts.items())))
    if not found:
        raise InputError(
            f"it states the formula {stated} but lists {faults[0]}: atoms such as hydrogens are missing, or "
            "the symmetry is wrong"
        )
    if len(found) > 1:
        raise InputError(
            f"its space group may be {found[0][0]} or {found[1][0]}: name it in full, or list its operators"
        )
    return found[0][1]


def _formula(text: str) -> Shares:
    """Empty for free text, which says nothing."""
    amounts: Shares = defaultdict(float)
    words = (
        word.capitalize() if re.fullmatch(r"[A-Z]{2}[\d.]*", word) and " " in text else word
        for word in text.split()
    )
    plain, token = "".join(words), r"([A-Z][a-z]?)(\d*\.\d+|\d*)"
    if re.fullmatch(f"(?:{token})+", plain):
        for symbol, amount in re.findall(token, plain):
            if symbol not in ELEMENTS:
                return {}
            amounts[ELEMENTS[symbol]] += float(amount or 1)
    return {symbol: amount for symbol, amount in amounts.items() if amount}


def _agree(amounts: Shares, formula: Shares) -> bool:
    """A formula with fractions is often the nominal one: only its main elements have to be listed."""
    if not formula:
        return True
    if any(amount % 1 for amount in formula.values()) or any(round(n, 6) % 1 for n in amounts.values()):
        return all(symbol in amounts for symbol, n in formula.items() if n >= 0.5 and symbol not in "CHN")
    scale = sum(amounts.values()) / sum(formula.values())
    return amounts.keys() == formula.keys() and all(
        abs(amounts[symbol] / (scale * n) - 1) < FORMULA_TOLERANCE for symbol, n in formula.items()
    )


def _sites(block: gemmi.cif.Block, cell: np.ndarray, formula: Shares) -> list[Site]:
    fractional = bool(_column(block, "atom_site_fract_x"))
    axes = [_column(block, f"atom_site_{'fract' if fractional else 'cartn'}_{axis}") for axis in "xyz"]
    if len(axes[0]) > MOST_ATOMS:
        raise InputError(f"it lists over {MOST_ATOMS:,} atoms, which is the limit for a structure")
    types, labels, occupancies, flags = (
        _column(block, f"atom_site_{name}") or [""] * len(axes[0])
        for name in ("type_symbol", "label", "occupancy", "calc_flag")
    )
    if len({len(column) for column in (*axes, types, labels, occupancies, flags)}) > 1:
        raise InputError("its atoms do not each have three coordinates")
    names = [kind or label for kind, label in zip(types, labels, strict=True)]
    in_capitals, sites = not any(re.match("[A-Z][a-z]", name) for name in names), []
    for name, kind, occupancy, flag, *place in zip(names, types, occupancies, flags, *axes, strict=True):
        full = _number(occupancy, f"occupancy of {name}") if occupancy else 1.0
        if full == 0 or flag.lower() == "dum":
            continue
        position = np.array([_number(text, f"coordinate of {name}") for text in place])
        shares = _shares(name, bool(kind), in_capitals, formula)
        position = position if fractional else np.linalg.solve(cell.T, position)
        sites.append(Site(position, {symbol: full * share for symbol, share in shares.items()}))
    if not sites:
        raise InputError("it lists no atom with an occupancy above zero")
    return sites


def _shares(name: str, is_type: bool, in_capitals: bool, formula: Shares) -> Shares:
    """The elements of a type symbol such as "Pb2+" or "0.6Br + 0.4Cl", or of a label such as "BR1A"."""
    if parts := re.findall(r"(?:^|[\s+,])(\d*\.\d+)\s*([A-Za-z]{1,2})(?![A-Za-z])", name):
        return {_element(letters, True, True, formula): float(share) for share, letters in parts}
    if re.fullmatch(r"([A-Z][a-z]?\d*\.\d+\s*){2,}", name):
        return {
            _element(s, True, True, formula): float(n) for s, n in re.findall(r"([A-Z][a-z]?)([\d.]+)", name)
        }
    if re.search(r"[A-Za-z]\d*[,/+]\s*[A-Za-z]", name):
        raise InputError(f"the site '{name}' names several elements and not their shares")
    letters = re.search("[A-Za-z]+", name)
    return {_element(letters[0] if letters else name, is_type, in_capitals, formula): 1.0}


def _element(letters: str, is_type: bool, in_capitals: bool, formula: Shares) -> str:
    """A type is all symbol. A label starts with one: CA1 is calcium among capitals, and carbon beside Pb1."""
    choices = [letters.capitalize()]
    if not is_type and letters.upper() not in ("MA", "FA"):
        choices = [letters[:2].capitalize(), letters[:1].upper()]
        if letters[:2].isupper() and not in_capitals:
            choices.reverse()
    known = [ELEMENTS[choice] for choice in choices if choice in ELEMENTS]
    if not known:
        raise InputError(f"the site '{letters}' names no element")
    return next((symbol for symbol in known if symbol in formula), known[0])


def _symmetries(block: gemmi.cif.Block, cell: gemmi.UnitCell) -> dict[str, np.ndarray]:
    """By name, each set of operations (operation, 4, 4) that the block may mean."""
    listed = _column(block, "space_group_symop_operation_xyz", "symmetry_equiv_pos_as_xyz")
    hall = _item(block, "space_group_name_hall", "symmetry_space_group_name_hall")
    try:
        if listed:
            groups = {"its list": [gemmi.Op(text.lower().replace(" ", "")) for text in listed]}
        elif hall:
            groups = {hall: list(gemmi.symops_from_hall(hall))}
        else:
            groups = {group.xhm(): list(group.operations()) for group in _named_groups(block, cell)}
    except (RuntimeError, ValueError) as error:
        raise InputError(f"its symmetry cannot be read: {error}") from error
    return {name: np.array([op.float_seitz() for op in operations]) for name, operations in groups.items()}


def _named_groups(block: gemmi.cif.Block, cell: gemmi.UnitCell) -> list[gemmi.SpaceGroup]:
    """A name decides the setting. The cell decides between axes, and two origins may be left."""
    name = _item(
        block, "space_group_name_h-m_alt", "symmetry_space_group_name_h-m", "space_group_name_h-m_ref"
    )
    number = _item(block, "space_group_it_number", "symmetry_int_tables_number")
    name = re.sub(r"\(origin\D*(\d).*", r":\1", name, flags=re.IGNORECASE)
    name = re.sub(r"\s+S$", ":1", re.sub(r"\s+Z$", ":2", re.sub(r"[_()\\$]|\{.*", "", name).strip()))
    if (group := gemmi.find_spacegroup_by_name(name or number or "P 1", cell.alpha, cell.gamma)) is None:
        raise InputError(f"its space group '{name or number}' is not known: list its operators")
    if number.isdecimal() and int(number) != group.number:
        raise InputError(f"its space group {name} is number {group.number}, and it states {number}")
    origin = _item(block, "space_group_it_coordinate_system_code", "symmetry_space_group_setting")[:1]

    def symbol(other: gemmi.SpaceGroup) -> list[str]:
        return [part for part in other.hm.split() if part != "1"]

    settings = [other for other in gemmi.spacegroup_table() if symbol(other) == symbol(group)]
    settings = [other for other in settings if other.number == group.number and _fits(cell, other)]
    if not settings:
        raise InputError(f"its cell does not have the symmetry of {group.xhm()}")
    if group.ext in "12" and ":" not in name:
        return [other for other in settings if origin not in ("1", "2") or other.ext == origin]
    return [group if group in settings else settings[0]]


def _fits(cell: gemmi.UnitCell, group: gemmi.SpaceGroup) -> bool:
    return cell.is_compatible_with_spacegroup(group, eps=2e-3 * max(cell.a, cell.b, cell.c) ** 2)

"""One name for each functional, whichever code ran it, since training compares the names."""

from collections.abc import Iterable

# (semilocal part, share of exact exchange, screening in 1/Å to one decimal)
HYBRIDS = {
    ("PBE", 0.25, 0.2): "HSE06",
    ("PBE", 0.25, 0.3): "HSE03",
    ("PBE", 0.25, 0.0): "PBE0",
    ("PBEsol", 0.25, 0.2): "HSEsol",
    ("PBEsol", 0.25, 0.0): "PBEsol0",
    ("SCAN", 0.25, 0.0): "SCAN0",
    ("B3LYP", 0.2, 0.0): "B3LYP",
}
SCREENING_SPREAD = 0.012  # 1/Å; HSE06 is run with 0.2, 0.207 and 0.11/bohr alike
SPELLINGS = {name.upper(): name for name in (*HYBRIDS.values(), "PBEsol", "revPBE", "r2SCAN", "rSCAN")}
SPELLINGS |= {"HSE": "HSE06", "D3BJ": "D3(BJ)", "D3-BJ": "D3(BJ)"}


def spelled(name: str) -> str:
    parts = (part.strip().upper() for part in name.split("+"))
    return "+".join(SPELLINGS.get(part, part) for part in parts)


def functional(semilocal: str, exact: float = 0, screening: float = 0, additions: Iterable[str] = ()) -> str:
    name = spelled(semilocal)
    if exact:
        nearest = (
            round(screening, 1) if abs(screening - round(screening, 1)) < SCREENING_SPREAD else screening
        )
        name = HYBRIDS.get((name, round(exact, 3), nearest), f"{name}({exact:.3g} exact, {nearest:.3g}/Å)")
    return spelled("+".join([name, *additions]))

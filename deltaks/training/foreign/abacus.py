"""The folder of an ABACUS run. dpdata reads the frames; the log says which converged, and has the bands."""

import io
import re
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import dpdata
import numpy as np
from ase.units import Bohr

from deltaks.errors import InputError
from deltaks.training.foreign import frames
from deltaks.training.foreign.bands import Bands
from deltaks.training.foreign.deepmd import frame_of
from deltaks.training.foreign.frames import Frame, Run
from deltaks.training.foreign.functionals import functional

FORMATS = {"scf": "abacus/scf", "relax": "abacus/relax", "cell-relax": "abacus/relax", "md": "abacus/md"}
HYBRIDS = {"hse": "PBE", "pbe0": "PBE", "scan0": "SCAN"}
DISPERSIONS = {"d3_0": "D3", "d3_bj": "D3(BJ)"}
SCF_END = re.compile(r"(?:final etot is|#TOTAL ENERGY#) +(\S+) eV|!! convergence has not been achieved")
BAND_TABLE = re.compile(r"kpoint \(Cartesian\).*\n((?: *\d+ +\S+ +\S+ *\n)+)")
KPOINT_TABLE = re.compile(r"K-POINTS DIRECT COORDINATES\n.*\n((?: *\d+(?: +\S+){4} *\n)+)")
Settings = dict[str, str]


def read_abacus(folder: Path, every: int) -> Run:
    settings = _settings(folder / "INPUT")
    output = folder / f"OUT.{settings.get('suffix', 'ABACUS')}"
    if (output / "INPUT").is_file():  # what the run used, defaults included
        settings |= _settings(output / "INPUT")
    _check(settings)
    kind = settings.get("calculation", "scf")
    log = _text(output / f"running_{kind}.log")
    ends = list(SCF_END.finditer(log))[-1 if kind == "scf" else 0 :]
    if not ends:
        raise InputError("its log has no finished SCF: it is truncated, or the run was killed")
    header, finished = log[: ends[0].start()], "Finish Time" in log[ends[-1].end() :]
    if kind == "scf" and not finished:
        raise InputError("its log has no ending: it is truncated, or the run was killed")
    with redirect_stdout(io.StringIO()):
        data = dpdata.LabeledSystem(str(folder), FORMATS[kind]).data
    counts, valences = (
        np.array(re.findall(rf"{name} = (\S+)", header), float)
        for name in ("number of atom for this type", "  valence electrons")
    )
    electrons = (float(settings.get("nelec", 0)) or counts @ valences) + float(settings.get("nelec_delta", 0))
    occupied = frames.filled_bands(electrons, counts @ valences)

    # dpdata drops steps without saying which, so its rows are matched to the log's steps by their energies.
    steps, row, dumped = [], 0, int(settings.get("md_dumpfreq", 1)) if kind == "md" else 1
    starts, stops = [0, *(end.end() for end in ends)], [*(end.start() for end in ends), len(log)]
    for index in range(0, len(ends), dumped):
        energy = ends[index][1]
        found = bool(energy) and row < len(data["energies"]) and data["energies"][row] == float(energy)
        if index // dumped % every == 0 and found:
            frame = replace(
                frame_of(data, row), index=index, entropy=_entropy(log[starts[index] : stops[index]])
            )
            frame = _with_bands(frame, header, log[starts[index + 1] : stops[index + 1]], occupied)
            steps.append(_checked_derivatives(frame, settings))
        elif index // dumped % every == 0:
            missing = "the output lacks its positions or forces" if finished else frames.TRUNCATED
            steps.append(Frame(index, refusal=missing if energy else frames.UNCONVERGED))
        row += found
    files = re.findall(r"Read in pseudopotential file is (\S+)", header)
    if (basis := settings.get("basis_type", "pw")) != "pw":
        files += re.findall(r"[^\s/]+\.orb", _text(folder / settings.get("stru_file", "STRU")))
    source = f"ABACUS, {basis}, ecutwfc {settings.get('ecutwfc', 'default')}, {', '.join(sorted(set(files)))}"
    return Run(source, _target(settings, header), steps, () if finished else (frames.UNFINISHED,))


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is missing")
    return path.read_text("utf-8-sig", "replace")


def _settings(path: Path) -> Settings:
    return {name.lower(): value for name, value in re.findall(r"^ *(\w+)[ \t]+([^\s#]+)", _text(path), re.M)}


def _on(settings: Settings, name: str) -> bool:
    return settings.get(name, "0").lower() not in ("0", "f", "false", "none", "no", "off")


def _check(settings: Settings) -> None:
    if (kind := settings.get("calculation", "scf")) not in FORMATS:
        raise InputError(f"its calculation is {kind}, and only {', '.join(FORMATS)} are read")
    if (solver := settings.get("esolver_type", "ksdft")) != "ksdft":
        raise InputError(f"its esolver_type is {solver}, and only ksdft is read")
    if _on(settings, "lspinorb") or _on(settings, "noncolin") or settings.get("nspin") == "4":
        raise InputError(frames.SPIN_ORBIT)
    if settings.get("nspin", "1") != "1":
        raise InputError(f"{frames.SPIN_POLARISED} (nspin 2)")
    if fields := [name for name in ("efield_flag", "gate_flag", "imp_sol") if _on(settings, name)]:
        raise InputError(f"it has an electric field or a solvent ({fields[0]}), which our PBE would lack")


def _target(settings: Settings, header: str) -> str | None:
    name = settings.get("dft_functional", "default").lower()
    if name == "default":
        stated = set(re.findall(r"exchange-correlation functional = (.*\S)", header))
        if len(stated) != 1:
            return None
        name = stated.pop()
    additions = [text for key, text in (("dft_plus_u", "U"), ("deepks_scf", "DeePKS")) if _on(settings, key)]
    if _on(settings, "vdw_method"):
        additions.append(DISPERSIONS.get(method := settings["vdw_method"].lower(), method))
    if name not in HYBRIDS:
        return functional(name, additions=additions)
    exact = settings.get("exx_hybrid_alpha", "default").replace("default", "0.25")
    screening = float(settings.get("exx_hse_omega", 0.11)) / Bohr if name == "hse" else 0
    return functional(HYBRIDS[name], float(exact), screening, additions)


def _entropy(iterations: str) -> float:
    return float([0, *re.findall(r"E_entropy\(-TS\) +\S+ +(\S+)", iterations)][-1])


def _with_bands(frame: Frame, header: str, results: str, occupied: int) -> Frame:
    tables, listed = BAND_TABLE.findall(results), KPOINT_TABLE.findall(header)
    if not (tables and listed):
        return frame
    kpoints = np.array(listed[-1].split(), float).reshape(-1, 5)[:, 1:4]
    if len(tables) != len(kpoints) or len({table.count("\n") for table in tables}) > 1:
        return replace(frame, masked=("the log has the bands of only some k-points, masked",))
    rows = np.array(" ".join(tables).split(), float).reshape(len(kpoints), -1, 3)
    promoted = np.abs(rows[:, occupied:, 2]).sum()  # these occupations include the k-points' weights
    return replace(frame, bands=Bands(kpoints, np.sort(rows[..., 1]), occupied, promoted))


def _checked_derivatives(frame: Frame, settings: Settings) -> Frame:
    if frame.stress is not None and settings.get("calculation", "scf") != "scf":
        # For these, dpdata's virial is the stress times a determinant, which may be negative.
        frame = replace(frame, stress=frame.stress * frame.atoms.cell.handedness)
    lost = [
        f"the {name} in the log cannot be read as numbers, masked"
        for name, switch in (("forces", "cal_force"), ("stress", "cal_stress"))
        if _on(settings, switch) and getattr(frame, name) is None
    ]
    return replace(frame, masked=(*frame.masked, *lost))

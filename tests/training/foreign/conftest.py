"""Small made-up outputs, with the lines of each code's format that a reader needs."""

import sys

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from deltaks.workflows.cli import main

# Not lower triangular, so that a reader that rotates the cell is found out.
CELL = np.array([[4.5, 0.1, 0.2], [0.0, 4.6, 0.3], [0.1, 0.0, 4.7]])
FORCES = np.array([[0.1, -0.2, 0.3], [-0.1, 0.2, -0.3]])
PRESSURE = np.array([[1.0, 4.0, 6.0], [4.0, 2.0, 5.0], [6.0, 5.0, 3.0]])  # kbar
KPOINTS = np.array([[0, 0, 0, 0.5], [0.5, 0, 0, 0.5], [0.25, 0.125, 0, 0]])
LEVELS = np.array([-20, -10, -7, -7, -7, -1, -1, -0.5, 4, 6, 7, 8])
BANDS = LEVELS + np.array([[0], [-0.2], [0.1]])  # the valence edge is at the point without weight
LATER_WORDING = {
    "lattice constant": "Lattice constant",
    "number of atom for": "Number of atoms for",
    "Read in pseudopotential file is": "Pseudopotential file =",
    "valence electrons": "Valence electrons",
    "absolute magnetism": "Absolute magnetism",
    "final etot is": "#SCF IS CONVERGED#\n #TOTAL ENERGY#",
    "!! convergence has not been achieved @_@": "!!SCF IS NOT CONVERGED!!",
    "TOTAL-FORCE (eV/Angstrom)": "#TOTAL-FORCE (eV/Angstrom)#\n ---\n Atoms Force_x Force_y Force_z\n ---",
    "TOTAL-STRESS (KBAR)": "#TOTAL-STRESS (kbar)#\n ---\n Stress_x Stress_y Stress_z\n ---",
}


def csi(step=0):
    return Atoms("CsI", [[0.01 * step, 0, 0], [2.3, 2.35, 2.6]], cell=CELL, pbc=True)


def rows(array, before="", after=""):
    return "".join(f"{before}{' '.join(f'{x:12.8f}' for x in row)}{after}\n" for row in array)


def filling(spill):
    return np.array([1] * 7 + [1 - spill, spill, 0, 0, 0])


@pytest.fixture
def made_up():
    """What the first step of every made-up output holds, in ASE's terms."""
    atoms = csi()
    stress = -np.array([1, 2, 3, 5, 6, 4]) / 1602.17662
    atoms.calc = SinglePointCalculator(atoms, energy=-6.0, forces=FORCES, stress=stress)
    return atoms


@pytest.fixture
def outcar(tmp_path):
    def write(
        iterations=(5,), forces=FORCES, bands=BANDS, spill=0, name="OUTCAR",
        splitting=0, moment=0, moments=None, incar=None, **tags,
    ):  # fmt: skip
        tags = {
            "ICHARG": 2, "ISPIN": 1, "LSORBIT": "F", "ENCUT": "400.0 eV", "NELM": "60;", "NELECT": 16,
            "GGA": "--", "LHFCALC": "T", "AEXX": 0.25, "HFSCREEN": 0.2,
        } | tags  # fmt: skip
        text = " INCAR:\n" + "".join(f"   {tag} = {value}\n" for tag, value in (incar or {}).items())
        potcars = {"PAW_PBE Cs_sv 08Apr2002": 9, "PAW_PBE I 08Apr2002": 7}
        text += "".join(f" POTCAR:    {title}\n" for title in potcars)
        for title, valence in potcars.items():
            text += f" POTCAR:    {title}\n"
            if tags.get("NWRITE", 2) >= 2:
                text += f"   TITEL  = {title}\n   POMASS = 130.0; ZVAL   = {valence}\n"
        text += "  Ionic Valenz\n   ZVAL   =   9.00  7.00\n"
        text += "   ions per type =  1  1\n" + "".join(f"   {tag} = {value}\n" for tag, value in tags.items())
        text += f" k-points in reciprocal lattice and weights: mesh\n{rows(KPOINTS)} \n"
        for step, count in enumerate(iterations):
            text += f"------ Iteration {step + 1:4}({count:4})  ------\n"
            text += f" number of electron  16.0000000 magnetization  {moment:.7f}\n E-fermi : 1.0\n"
            for channel in range(tags["ISPIN"]):
                text += f"\n spin component {channel + 1}\n" if tags["ISPIN"] == 2 else ""
                filled = filling(spill) * 2 / tags["ISPIN"]
                for number, levels in enumerate(bands, 1):
                    text += f"\n k-point {number} :  0 0 0\n  band No.  band energies     occupation \n"
                    shifted = levels + channel * splitting
                    text += "".join(f"  {n + 1} {e:.4f} {filled[n]:.5f}\n" for n, e in enumerate(shifted))
            if moments is not None:
                text += "\n magnetization (x)\n\n# of ion   s   p   tot\n-----\n"
                text += "".join(f"  {n}  0.000 {m:.3f} {m:.3f}\n" for n, m in enumerate(moments, 1)) + "---\n"
            text += "\n  FORCE on cell =-STRESS in cart. coord.  units (eV):\n" + "\n" * 13
            text += "  in kB   1.0 2.0 3.0 4.0 5.0 6.0\n VOLUME and BASIS-vectors are now :\n" + "\n" * 4
            text += f"{rows(CELL)} POSITION    TOTAL-FORCE (eV/Angst)\n ---\n"
            text += rows(np.hstack([csi(step).positions, forces]))
            text += f"  free  energy   TOTEN  =  {-6 - step:.8f} eV\n"
        (path := tmp_path / name).write_text(text + " General timing and accounting informations\n")
        return path

    return write


@pytest.fixture
def vasprun(tmp_path):
    def array(name, values):
        return f'<varray name="{name}">\n{rows(values, "<v>", "</v>")}</varray>\n'

    def structure(step, name=""):
        positions = array("positions", csi(step).get_scaled_positions(wrap=False))
        return f"<structure {name}><crystal>{array('basis', CELL)}</crystal>{positions}</structure>\n"

    def energy(free, entropy):
        values = {"e_fr_energy": free, "e_wo_entrp": free + entropy, "e_0_energy": free + entropy / 2}
        return "<energy>" + "".join(f'<i name="{k}">{v}</i>' for k, v in values.items()) + "</energy>\n"

    def tables(channels, table, label):
        """`table` gives the content of a set from its channel and the levels at its k-point."""
        sets = (
            "".join(f"<set>{table(channel, levels)}</set>" for levels in BANDS) for channel in range(channels)
        )
        spins = "".join(f'<set comment="{label}{number}">{text}</set>' for number, text in enumerate(sets, 1))
        return f"<array><set>{spins}</set></array>"

    def write(iterations=(3,), entropy=0, spill=0, splitting=0, moments=None, initial=(1, 1), **tags):
        def eigenvalues(channel, levels):
            return rows(np.c_[levels + channel * splitting, filling(spill)], "<r>", "</r>")

        def projections(channel, levels):
            shares = 0.5 + (-1) ** channel * np.array(moments)[:, None] / 16
            return f"<set>{rows(shares, '<r>', '</r>')}</set>" * len(levels)

        tags = {"ISPIN": 1, "ENMAX": 400.0, "NELM": 6, "NELECT": 16.0, "GGA": "PS", "PSTRESS": 0.0} | tags
        kinds = {int: 'type="int"', str: 'type="string"', float: ""}
        listed = "".join(f'<i {kinds[type(v)]} name="{k}">{v}</i>' for k, v in tags.items())
        listed += f'<v name="MAGMOM">{initial[0]} {initial[1]}</v>'
        text = '<modeling><generator><i name="version" type="string">6.4.1</i></generator>\n'
        text += f"<incar>{listed}</incar>\n<kpoints>{array('kpointlist', KPOINTS[:, :3])}"
        text += f"{array('weights', KPOINTS[:, 3:])}</kpoints><parameters>{listed}</parameters>\n"
        text += '<atominfo><array name="atoms"><set><rc><c>Cs</c></rc><rc><c>I</c></rc></set></array>\n'
        text += '<array name="atomtypes"><set>'
        for element, valence, title in ("Cs", 9, "Cs_sv"), ("I", 7, "I"):
            text += f"<rc><c> 1</c><c>{element}</c><c>130</c><c> {valence}</c>"
            text += f"<c>PAW_PBE {title} 08Apr2002</c></rc>\n"
        text += "</set></array></atominfo>\n" + structure(0, 'name="initialpos"')
        for step, count in enumerate(iterations):
            text += (
                "<calculation>" + f"<scstep>{energy(-6 - step, entropy)}</scstep>" * count + structure(step)
            )
            text += array("forces", FORCES) + array("stress", PRESSURE)
            text += energy(-6 - step + tags["PSTRESS"] / 1602.17662 * csi().get_volume(), entropy)
            if step == len(iterations) - 1:
                text += f"<eigenvalues>{tables(tags['ISPIN'], eigenvalues, 'spin ')}</eigenvalues>"
                if moments is not None:
                    text += f"<projected>{tables(tags['ISPIN'], projections, 'spin')}</projected>"
            text += "</calculation>\n"
        (path := tmp_path / "vasprun.xml").write_text(text + "</modeling>\n")
        return path

    return write


@pytest.fixture
def abacus(tmp_path):
    def write(calculation="scf", converged=(True,), later=False, magnetism=0, **tags):
        """With `later`, in the wording of the versions after 3.10."""
        (output := tmp_path / "run/OUT.test").mkdir(parents=True, exist_ok=True)
        tags = {"calculation": calculation, "suffix": "test", "ecutwfc": 60, "dft_functional": "hse"} | tags
        (output.parent / "INPUT").write_text(
            "INPUT_PARAMETERS\n" + "".join(f"{k} {v}\n" for k, v in tags.items())
        )
        if later:
            (output.parent / "INPUT").rename(output / "INPUT.info")
            (output.parent / "INPUT").write_text("INPUT_PARAMETERS\nsuffix test\n")
        channels, eigenvalues = 2 if tags.get("nspin") == 2 else 1, ""
        sites = "".join(f"{atom.symbol}\n0\n1\n{rows([atom.position])}\n" for atom in csi())
        (output.parent / "STRU").write_text(
            "ATOMIC_SPECIES\nCs 133 Cs.upf\nI 127 I.upf\n\nLATTICE_CONSTANT\n1.8897261246\n\n"
            f"LATTICE_VECTORS\n{rows(CELL)}\nATOMIC_POSITIONS\nCartesian\n\n{sites}"
        )
        log, dump = f"{'lattice constant (Bohr)':>41} = 1.8897261246\n", ""
        for element, valence in ("Cs", 9), ("I", 7):
            log += (
                f"{'number of atom for this type':>41} = 1\n Read in pseudopotential file is {element}.upf\n"
            )
            log += f"{'valence electrons':>41} = {valence}\n"
        log += "K-POINTS DIRECT COORDINATES\n KPOINTS\n"
        log += "".join(f" {n} {rows([point])}" for n, point in enumerate([*KPOINTS] * channels, 1)) + "\n"
        for step, good in enumerate(converged):
            log += "DIRECT COORDINATES\n atom\n" + rows(csi(step).get_scaled_positions(wrap=False), "taud ")
            log += f" Lattice vectors: (Cartesian coordinate: in unit of a_0)\n{rows(CELL)}"
            if channels == 2:
                log += "  total magnetism (Bohr mag/cell) = 0\n"
                log += f"  absolute magnetism (Bohr mag/cell) = {magnetism}\n"
            ending = f" final etot is {-6 - step:.6f} eV\n"
            log += ending if good else " !! convergence has not been achieved @_@\n"
            eigenvalues += f"{step + 1}     # ionic step\n"
            for levels, weight in [*zip(BANDS, KPOINTS[:, 3], strict=True)] * channels:
                filled = 2 / channels * weight * filling(0)
                table = "".join(f"  {n + 1} {e:.4f} {filled[n]}\n" for n, e in enumerate(levels))
                eigenvalues += f" spin=1 k-point=1/3 Cartesian=0 0 0 (99 plane wave)\n{table}\n"
                log += "" if later else f"\n 1/3 kpoint (Cartesian) = 0 0 0 (99 pws)\n{table}"
            log += f"\n TOTAL-FORCE (eV/Angstrom)\n{rows(FORCES, ' Cs1 ')}---\n"
            log += f" TOTAL-STRESS (KBAR)\n{rows(PRESSURE)}---\n"
            dump += f"MDSTEP: {step}\nLATTICE_CONSTANT: 1.0 Angstrom\nLATTICE_VECTORS\n{rows(CELL)}"
            dump += f"VIRIAL (kbar)\n{rows(PRESSURE)}INDEX LABEL POSITION FORCE\n"
            dump += rows(np.hstack([csi(step).positions, FORCES]), "0 X ") + "\n\n"
        if later:
            (output / "eig_occ.txt").write_text(eigenvalues)
            for old, new in LATER_WORDING.items():
                log = log.replace(old, new)
        (output / f"running_{calculation}.log").write_text(log + " Finish Time : now\n")
        (output / "MD_dump").write_text(dump)
        return output.parent

    return write


@pytest.fixture
def command(monkeypatch, capsys):
    def command(line):
        """The exit status or message, and what was printed."""
        monkeypatch.setattr(sys, "argv", ["deltaks", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, capsys.readouterr()

    return command

"""Figures of bands, densities of states, potentials, relaxations and equations of state.

Each overlays its results.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ase.units import GPa
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from deltaks.workflows.properties.band_structure import Bands
from deltaks.workflows.properties.cubes import Cubes
from deltaks.workflows.properties.density_of_states import Dos
from deltaks.workflows.properties.equation_of_state import Eos
from deltaks.workflows.properties.relaxation import Relaxation, largest_force

WIDTH = 3.5  # inches: a journal's column
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777"
DASHES = "-", "--", ":", "-."
BELOW, ABOVE = 4.0, 4.0  # eV shown on each side of the gap


def _panels(rows: int, height: float) -> tuple[Figure, Any]:
    figure = Figure(figsize=(WIDTH * 1.25, height), layout="constrained")
    panels = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
    for axes in panels:
        axes.tick_params(direction="in")
    return figure, panels


def _style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[number % len(DASHES)],
        "linewidth": 1.1,
    }


def _energy_axis(results: Mapping[str, Bands | Dos]) -> tuple[str, tuple[float, float]]:
    gap = max(result.summary["band_gap"] for result in results.values())
    return rf"$E - E_\mathrm{{{'VBM' if gap else 'F'}}}$ (eV)", (-BELOW, gap + ABOVE)


def bands_figure(results: Mapping[str, Bands]) -> Figure:
    """The results share one path."""
    figure, (axes,) = _panels(1, 3.8)
    distances, ticks, names = next(iter(results.values())).path.get_linear_kpoint_axis()
    breaks = np.flatnonzero(np.diff(distances) == 0) + 1
    curves = {
        title + (f" {arrow}" if len(result.by_spin) > 1 else ""): own - result.zero
        for title, result in results.items()
        for arrow, own in zip("↑↓", result.by_spin, strict=False)
    }
    for number, (title, levels) in enumerate(curves.items()):
        energies = np.insert(levels, breaks, np.nan, axis=0)
        axes.plot(np.insert(distances, breaks, np.nan), energies, **_style(number))[0].set_label(title)
    labels: dict[float, str] = {}
    for tick, name in zip(ticks, names, strict=True):
        name = re.sub(r"(\d+)", r"$_{\1}$", name.replace("G", "Γ"))
        labels[tick] = f"{labels[tick]}|{name}" if tick in labels else name
    label, limits = _energy_axis(results)
    axes.set_xticks(list(labels), labels.values(), fontsize=10 if len(labels) < 10 else 7)
    axes.set(xlim=(0, distances[-1]), ylim=limits, ylabel=label)
    axes.grid(axis="x", color="0.8", linewidth=0.6)
    axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def dos_figure(results: Mapping[str, Dos]) -> Figure:
    """The totals together, if there are several, above a panel of orbitals for each result.

    The second spin is drawn downwards.
    """
    overlay = len(results) > 1
    figure, panels = _panels(len(results) + overlay, 1.2 + 1.7 * (len(results) + overlay))
    label, limits = _energy_axis(results)
    names: list[str] = []
    magnetic = any(result.spins for result in results.values())
    for number, (axes, (title, result)) in enumerate(
        zip(panels[int(overlay) :], results.items(), strict=True)
    ):
        shown = np.abs(result.energies - result.zero - np.mean(limits)) <= np.ptp(limits) / 2
        energies, parts = result.energies[shown] - result.zero, result.by_orbital
        names = names or sorted(parts, key=lambda name: -parts[name][shown].sum())[: len(COLOURS)]
        for sign, own in zip((1, -1), result.spins.values() or [result], strict=False):
            total, parts, hidden = (
                sign * own.total[shown],
                own.by_orbital,
                "_" * (sign < 0),
            )  # from the legend
            axes.fill_between(energies, total, color="0.87", linewidth=0, label=f"{hidden}Total")
            for name, colour in zip(names, COLOURS, strict=False):
                axes.plot(
                    energies, sign * parts[name][shown], color=colour, linewidth=1.1, label=hidden + name
                )
            if overlay:
                panels[0].plot(energies, total, label=hidden + title, **_style(number))
        axes.set_title(title, fontsize=10)
    for axes in panels:
        axes.set(xlim=limits, ylim=(None if magnetic else 0, None), ylabel="States / eV / cell")
    for axes in panels[: 1 + overlay]:
        axes.legend(frameon=False, fontsize=8, ncols=2)
    panels[-1].set_xlabel(label)
    return figure


def potential_figure(results: Mapping[str, Cubes]) -> Figure:
    """The electrostatic potential's mean over each plane, with the band edges or the Fermi level."""
    figure, (axes,) = _panels(1, 3.2)
    for number, (title, result) in enumerate(results.items()):
        style, summary = _style(number), result.summary
        axes.plot(*result.profile, label=title, **style)
        for name in ("vbm", "cbm") if summary["band_gap"] else ("fermi_level",):
            axes.axhline(summary[name], color=style["color"], linewidth=0.6, linestyle=":")
    axes.set(xlabel="Height (Å)", ylabel="Potential energy (eV)")
    axes.margins(x=0)
    axes.legend(frameon=False)
    return figure


def relaxation_figure(results: Mapping[str, Relaxation]) -> Figure:
    figure, (upper, lower) = _panels(2, 4.2)
    for number, (title, result) in enumerate(results.items()):
        energies = np.array([frame.get_potential_energy() / len(frame) for frame in result.frames])
        upper.plot(1e3 * (energies - energies[-1]), marker=".", label=title, **_style(number))
        forces = [max(largest_force(frame), 1e-4) for frame in result.frames]
        lower.semilogy(forces, marker=".", **_style(number))
    upper.set_ylabel(r"$E - E_\mathrm{last}$ (meV/atom)")
    lower.set(xlabel="Step", ylabel="Largest force (eV/Å)")
    lower.xaxis.set_major_locator(MaxNLocator(integer=True))
    upper.legend(frameon=False)
    return figure


def eos_figure(results: Mapping[str, Eos]) -> Figure:
    figure, (upper, lower) = _panels(2, 4.8)
    for number, (title, result) in enumerate(results.items()):
        volumes, energies, style = result.column("volume"), result.column("energy"), _style(number)
        zero = result.summary.get("energy", energies.min())
        if "volume" in result.summary:
            fine = np.linspace(volumes[0], volumes[-1], 100)
            upper.plot(fine, result.fitted(fine) - zero, **style)
            title += f", $B$ = {result.summary['bulk_modulus'] / GPa:.1f} GPa"
        upper.plot(volumes, energies - zero, "o", markersize=4, color=style["color"], label=title)
        lower.plot(volumes, result.column("band_gap"), marker="o", markersize=4, **style)
    upper.set_ylabel("$E - E_0$ (eV/cell)")
    lower.set(xlabel="Volume (Å$^3$/cell)", ylabel="Band gap (eV)")
    upper.legend(frameon=False, fontsize=9)
    return figure


def save(figure: Figure, stem: Path) -> None:
    for suffix in "png", "pdf":
        figure.savefig(f"{stem}.{suffix}", dpi=300)

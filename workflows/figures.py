"""Figures of bands, densities of states, potentials, relaxations and equations of state.

Each overlays its results.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
from ase.units import GPa
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from deltaks.bands.character import orbital_names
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
DOT, FAINTEST, MOST_DOTTED = 14.0, 0.01, 4  # a whole state's area; the least share drawn; orbitals by default

Range = tuple[float, float]  # in eV from the valence band's top
Orbitals = str | Sequence[str]  # such as "Pb s, Br p", or elements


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


def _energy_axis(results: Mapping[str, Bands | Dos], energies: Range | None) -> tuple[str, Range]:
    gap = max(result.summary["band_gap"] for result in results.values())
    return rf"$E - E_\mathrm{{{'VBM' if gap else 'F'}}}$ (eV)", energies or (-BELOW, gap + ABOVE)


def _draw_states(axes: Any, result: Bands, names: list[str]) -> None:
    """As dots, whose area is a state's weight, times its share of each orbital if any are named."""
    distances = np.broadcast_to(result.path.get_linear_kpoint_axis()[0][:, None], result.by_spin.shape)
    weights = np.ones(result.by_spin.shape) if result.weights is None else result.weights
    for name, colour in zip(names or [""], cycle(COLOURS)):
        areas = weights * result.projections.get(name, 1.0)
        seen = areas > FAINTEST
        energies = result.by_spin[seen] - result.zero
        axes.scatter(
            distances[seen], energies, DOT * areas[seen], colour, alpha=0.55, linewidths=0, label=name
        )


def bands_figure(
    results: Mapping[str, Bands], orbitals: Orbitals = (), energies: Range | None = None
) -> Figure:
    """The results share one path. Projected or unfolded ones get a panel each."""
    first = next(iter(results.values()))
    dotted = bool(first.projections) or first.weights is not None
    figure, panels = _panels(len(results) if dotted else 1, 0.6 + 3.2 * (len(results) if dotted else 1))
    distances, ticks, points = first.path.get_linear_kpoint_axis()
    breaks, curves = np.flatnonzero(np.diff(distances) == 0) + 1, count()
    names = orbital_names(orbitals, list(first.projections)) or first.main_orbitals(MOST_DOTTED)
    for axes, (title, result) in zip(cycle(panels), results.items()):
        for arrow, own in zip("↑↓", result.by_spin if result.weights is None else [], strict=False):
            style = {"color": "0.6", "linewidth": 0.4} if dotted else _style(next(curves))
            levels = np.insert(own - result.zero, breaks, np.nan, axis=0)
            line = axes.plot(np.insert(distances, breaks, np.nan), levels, **style)[0]
            line.set_label("" if dotted else title + f" {arrow}" * (len(result.by_spin) > 1))
        if dotted:
            _draw_states(axes, result, names)
            axes.set_title(title, fontsize=10)
    labels: dict[float, str] = {}
    for tick, name in zip(ticks, points, strict=True):
        name = re.sub(r"(\d+)", r"$_{\1}$", name.replace("G", "Γ"))
        labels[tick] = f"{labels[tick]}|{name}" if tick in labels else name
    label, limits = _energy_axis(results, energies)
    for axes in panels:
        axes.set_xticks(list(labels), labels.values(), fontsize=10 if len(labels) < 10 else 7)
        axes.set(xlim=(0, distances[-1]), ylim=limits, ylabel=label)
        axes.grid(axis="x", color="0.8", linewidth=0.6)
        axes.axhline(0, color="0.6", linewidth=0.6, zorder=0)
    if (entries := panels[0].get_legend_handles_labels())[0]:
        figure.legend(
            *entries, loc="outside upper center", ncols=4 if dotted else 3, frameon=False, markerscale=2
        )
    return figure


def dos_figure(results: Mapping[str, Dos], orbitals: Orbitals = (), energies: Range | None = None) -> Figure:
    """The totals together, if there are several, above a panel of orbitals for each result.

    The second spin is drawn downwards.
    """
    overlay, first = len(results) > 1, next(iter(results.values()))
    figure, panels = _panels(len(results) + overlay, 1.2 + 1.7 * (len(results) + overlay))
    label, limits = _energy_axis(results, energies)
    names = orbital_names(orbitals, [*first.by_element, *first.by_orbital]) or first.main_orbitals(
        len(COLOURS)
    )
    magnetic = any(result.spins for result in results.values())
    for number, (axes, (title, result)) in enumerate(
        zip(panels[int(overlay) :], results.items(), strict=True)
    ):
        shown = np.abs(result.energies - result.zero - np.mean(limits)) <= np.ptp(limits) / 2
        levels = result.energies[shown] - result.zero
        for sign, own in zip((1, -1), result.spins.values() or [result], strict=False):
            total, parts = sign * own.total[shown], own.by_element | own.by_orbital
            hidden = "_" * (sign < 0)  # from the legend
            axes.fill_between(levels, total, color="0.87", linewidth=0, label=f"{hidden}Total")
            for name, colour in zip(names, cycle(COLOURS)):
                axes.plot(levels, sign * parts[name][shown], color=colour, linewidth=1.1, label=hidden + name)
            if overlay:
                panels[0].plot(levels, total, label=hidden + title, **_style(number))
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

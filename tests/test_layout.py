"""The direction of imports, counting those inside functions, and the size of folders."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(["deltaks", *path.relative_to(ROOT).with_suffix("").parts[folder == "deltaks" :]]).removesuffix(
        ".__init__"
    ): path
    for folder in ("deltaks", "calculators", "screening", "workflows")
    for path in (ROOT / folder).rglob("*.py")
}
SHARED = (
    "errors",
    "lazy",
    "conformal",
    "io",
    "crystals.checks",
    "crystals.neighbours",
    "model.catalog",
)  # with no DFT code behind them


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


IMPORTS = {name: set(imported(path)) for name, path in FILES.items()}


def within(name, *packages):
    return any(f"{name}.".startswith(f"deltaks.{package}.") for package in packages)


def test_there_is_no_import_cycle():
    order = list(TopologicalSorter(IMPORTS).static_order())
    assert order.index("deltaks.screening.descriptor_sets") < order.index("deltaks.screening.regressor")


@pytest.mark.parametrize(
    "package, allowed",
    [
        ("engine", ["engine", "errors"]),
        ("terms", ["terms", "engine", "model", "corrections", "errors"]),
        ("model", ["model", "errors", "io"]),
        ("io", ["io", "errors", "crystals.checks"]),
        ("screening", ["screening", *SHARED]),
        ("screening.learning", ["screening.learning", *SHARED]),
        ("screening.chemistry", ["screening.chemistry", "screening.species", "screening.tolerance", *SHARED]),
    ],
)
def test_a_package_imports_only_those_below_it(package, allowed):
    used = {other for name in FILES if within(name, package) for other in IMPORTS[name] if other in FILES}
    assert {name for name in used if not within(name, *allowed)} == set()


def test_the_core_imports_none_of_the_layers_above_it():
    above = "calculators", "screening", "workflows"
    used = {other for name in FILES if not within(name, *above) for other in IMPORTS[name]}
    assert {name for name in used if within(name, *above)} == set()


def test_no_folder_has_over_twenty_modules():
    assert max(Counter(path.parent for path in FILES.values()).values()) <= 20

"""What `KRKS` and `KUKS` inherit from PySCF. Each setting and method acts as there, or is refused."""

from collections.abc import Callable, Collection
from typing import Any, NoReturn

import numpy as np
from pyscf.pbc.df import FFTDF
from pyscf.pbc.dft import gen_grid, numint
from pyscf.pbc.gto import estimate_rcut

from deltaks.errors import InputError

# Inherited methods that are right as they are: they use this class's own matrices, or no Hamiltonian at all.
USABLE = {
    "analyze", "apply", "as_scanner", "build", "canonicalize", "check_linear_dependency", "check_sanity",
    "cm5_charges", "copy", "dip_moment", "do_disp", "do_gcp", "do_nlc", "dump_chk", "dump_flags",
    "dump_scf_summary", "eig", "energy_elec", "energy_nuc", "energy_tot", "from_chk", "get_fermi", "get_fock",
    "get_grad", "get_init_guess", "get_j", "get_jk", "get_k", "get_occ", "get_rho", "hirshfeld_charges",
    "init_guess_by_1e", "init_guess_by_atom", "init_guess_by_chkfile", "init_guess_by_huckel",
    "init_guess_by_minao", "init_guess_by_mod_huckel", "init_guess_by_sap", "initialize_grids", "istype",
    "make_rdm1", "mayer_bond_order", "mulliken_meta", "mulliken_pop", "mulliken_pop_meta_lowdin_ao", "pop",
    "post_kernel", "pre_kernel", "quad_moment", "remove_soscf", "run", "set", "smearing", "spin_square",
    "update", "update_", "update_from_chk", "update_from_chk_", "view", "wiberg_bond_order",
}  # fmt: skip
USABLE_IN_GRADIENTS = {
    "apply", "as_scanner", "check_sanity", "copy", "dump_flags", "get_ovlp", "grad", "grad_nuc", "make_rdm1e",
    "optimizer", "post_kernel", "pre_kernel", "reset", "run", "set", "symmetrize", "view",
}  # fmt: skip
# PySCF attaches these to its classes only when their modules are imported.
ATTACHED_LATER = "TDA", "TDHF", "TDDFT", "CasidaTDDFT", "Hessian", "MP2", "gen_response"
# What PySCF's SCF calls and ours does not, so that an override would be lost.
HOOKS = (
    "get_hcore", "get_ovlp", "get_veff", "get_j", "get_k", "get_jk", "get_fock", "get_occ", "get_grad", "eig",
    "_eigh", "make_rdm1", "energy_elec", "energy_nuc", "energy_tot", "get_init_guess", "pre_kernel",
    "post_kernel", "check_linear_dependency", "check_convergence",
)  # fmt: skip
GRADIENT_HOOKS = (
    "grad_elec",
    "grad_nuc",
    "get_hcore",
    "get_veff",
    "get_ovlp",
    "hcore_generator",
    "extra_force",
)
# Settings that must keep the class's or the constructor's value, by what to do in their place.
FIXED = {
    "choose with `method` and `dispersion`": ("xc", "exxdiv", "disp", "nlc", "omega"),
    "the SCF has a mixer of its own, which follows conv_tol, max_cycle and dm0": (
        "DIIS", "diis", "diis_damp", "diis_file", "diis_space", "diis_space_rollback", "diis_start_cycle",
        "damp", "level_shift", "conv_check", "conv_tol_grad", "conv_tol_cpscf", "sap_basis",
    ),
    "set verbose = 4 to see each step": ("callback",),
    "integrals follow cell.ke_cutoff": ("rsjk", "direct_scf", "direct_scf_tol", "small_rho_cutoff", "_eri"),
}  # fmt: skip


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError(
            f"deltaks.{type(self).__name__} does not support {name}(): "
            "PySCF's would leave out this class's own terms and SCF"
        )

    return refuse


def only(usable: Collection[str], later: Collection[str] = ()) -> Callable[[type], type]:
    """A class decorator that refuses each public method that is not `usable`, its own or its first base's."""

    def decorate(cls: type) -> type:
        methods = {name for name in dir(cls) if callable(getattr(cls, name)) and name != "DIIS"}
        for name in (methods | set(later)) - set(usable) - set(vars(cls)) - set(vars(cls.__bases__[0])):
            if not name.startswith("_"):
                setattr(cls, name, _refusal(name))
        return cls

    return decorate


def check_hooks(instance: Any, cls: type, hooks: Collection[str]) -> None:
    """Refuses a method that is overridden on the instance or in a subclass, except by PySCF's smearing.

    `cls` is the first base of our own class.
    """
    classes = type(instance).__mro__
    added = [own for own in classes[: classes.index(cls) - 1] if "Smearing" not in own.__name__]
    for name in hooks:
        if any(name in vars(owner) for owner in (instance, *added)):
            raise InputError(f"{name} cannot be overridden: deltaks's SCF does not call it")


def fixed_settings(mean_field: Any) -> dict[str, Any]:
    return {name: getattr(mean_field, name) for names in FIXED.values() for name in names}


def check_settings(mean_field: Any, expected: dict[str, Any]) -> None:
    for advice, names in FIXED.items():
        for name in names:
            value, wanted = getattr(mean_field, name), expected[name]
            if isinstance(value, str) and isinstance(wanted, str):
                value, wanted = value.upper(), wanted.upper()
            if not np.array_equal(value, wanted):
                raise InputError(f"{name} cannot be set: {advice}")
    for name, kind in ("with_df", FFTDF), ("grids", gen_grid.UniformGrids), ("_numint", numint.KNumInt):
        own, mesh = getattr(mean_field, name), mean_field.cell.mesh
        if type(own) is not kind or not np.array_equal(getattr(own, "mesh", mesh), mesh):
            raise InputError(f"{name} cannot be changed: integrals follow cell.ke_cutoff or cell.mesh")


def check_cell(cell: Any) -> None:
    """The rest of a cell's settings are checked where it becomes a `Crystal`."""
    given = {
        "omega": cell.omega,
        "nucmod": cell.nucmod,
        "rcut": not cell._rcut_from_build and cell.rcut < 0.9 * estimate_rcut(cell, cell.precision),
    }
    for name, value in given.items():
        if value:
            raise InputError(f"cell.{name} cannot be set: deltaks would not follow it")

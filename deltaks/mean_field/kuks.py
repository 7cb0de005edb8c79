"""The engine with collinear spin, as a PySCF mean-field object."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyscf.pbc.dft import kuks
from pyscf.pbc.grad import kuks as stock_gradients

from deltaks.crystals.oxidation import starting_moments
from deltaks.engine.electrons import Electrons
from deltaks.errors import InputError
from deltaks.mean_field import inherited
from deltaks.mean_field.base import MeanField, OwnGradients


@inherited.only(inherited.USABLE_IN_GRADIENTS)
class Gradients(OwnGradients, stock_gradients.Gradients):
    pass


@inherited.only(inherited.USABLE, inherited.ATTACHED_LATER)
class KUKS(MeanField, kuks.KUKS):
    """As in PySCF, `nelec` fixes each spin's electrons on the whole k-mesh, unless smearing frees them.

    `cell.magmom` or `dm0` sets the magnetic order. Without either, open shells start parallel.
    """

    _gradients, _uses_symmetry_with_dm0 = Gradients, False  # a density matrix may hold an order of its own

    def _electrons(self, cell: Any) -> Electrons:
        count, (up, down) = len(self.kpts), self.nelec
        charge, moment = cell.atom_charges().sum() - (up + down) / count, (up - down) / count
        moments = np.array(cell.magmom, float)
        if moments.ndim > 1:
            raise InputError("cell.magmom must have one number for each atom: spin is collinear")
        if not moments.any():
            moments = starting_moments(cell.elements, charge)
            moments = np.copysign(moments, moment) if moments.any() else moments + moment / cell.natm
        state = Electrons(charge, tuple(moments.tolist()), moment, partly_filled=True)
        return replace(state, fixed_moment=None) if self._width and not self.fix_spin else state

    def _to_channels(self, dm: Any) -> np.ndarray:
        return 2 * np.asarray(dm)

    def _from_channels(self, values: Any) -> Any:
        return values

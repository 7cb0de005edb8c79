"""The engine without spin, as a PySCF mean-field object."""

from typing import Any

import numpy as np
from pyscf.pbc.dft import krks
from pyscf.pbc.grad import krks as stock_gradients

from deltaks.engine.electrons import Electrons
from deltaks.errors import InputError
from deltaks.mean_field import inherited
from deltaks.mean_field.base import MeanField, OwnGradients


@inherited.only(inherited.USABLE_IN_GRADIENTS)
class Gradients(OwnGradients, stock_gradients.Gradients):
    pass


@inherited.only(inherited.USABLE, inherited.ATTACHED_LATER)
class KRKS(MeanField, krks.KRKS):
    """As in PySCF, `cell.charge` is that of the whole k-mesh's supercell."""

    _gradients, _uses_symmetry_with_dm0 = Gradients, True

    def _electrons(self, cell: Any) -> Electrons:
        count, electrons = len(self.kpts), cell.tot_electrons(len(self.kpts))
        if (
            cell.spin not in (0, cell.nelectron % 2)
            or np.any(cell.magmom)
            or getattr(self, "fix_spin", False)
        ):
            raise InputError("KRKS is for closed shells: spin, magmom and fix_spin need deltaks.KUKS")
        charge = cell.atom_charges().sum() - electrons / count
        return Electrons(charge, partly_filled=bool(charge) and electrons % 2 == 0)

    def _to_channels(self, dm: Any) -> np.ndarray:
        return np.asarray(dm)[None]

    def _from_channels(self, values: Any) -> Any:
        return values[0]

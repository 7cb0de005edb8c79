from ase import Atoms

from deltaks.errors import NoGapError
from deltaks.jobs import serial
from deltaks.model.storage import load_model
from deltaks.training import selection


def salt(formula, edge):
    return Atoms(formula, scaled_positions=[[0] * 3, [0.5] * 3], cell=[edge] * 3, pbc=True)


def test_a_crushed_cell_is_picked_before_an_ordinary_one():
    cells = [salt("CsCl", 4.15), salt("CsCl", 3.3), salt("CsBr", 4.3)]
    assert selection.least_certain(load_model(None), cells, 1, "cpu", serial) == [cells[1]]


def test_cells_without_a_gap_come_last_and_unknown_elements_are_taken_in_order(monkeypatch):
    def doubt(_, __, atoms):
        if atoms.cell[0, 0] == 5:
            raise NoGapError
        return atoms.cell[0, 0]

    monkeypatch.setattr(selection, "doubt", doubt)
    model, cells = load_model(None), [salt("CsCl", edge) for edge in (5, 4, 4.2, 4.1)]
    assert selection.least_certain(model, cells, 3, "cpu", serial) == [cells[2], cells[3], cells[1]]
    assert selection.least_certain(model, [*cells, salt("LiCl", 3)], 2, "cpu", serial) == cells[:2]

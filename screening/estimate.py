"""A predicted column: values with their 90% intervals, and whether and why to doubt each."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Estimate:
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    note: np.ndarray  # why a row has no value or lies outside the model's domain; "" if neither

    @classmethod
    def around(cls, value: np.ndarray, half_width: Any, note: np.ndarray, floor: float = -np.inf) -> Estimate:
        return cls(
            np.maximum(value, floor),
            np.maximum(value - half_width, floor),
            np.maximum(value + half_width, floor),
            note,
        )

    @classmethod
    def withheld(cls, note: np.ndarray) -> Estimate:
        value, low, high = np.full((3, len(note)), np.nan)
        return cls(value, low, high, note.copy())

    @property
    def in_domain(self) -> np.ndarray:
        return ~np.isnan(self.value) & (self.note == "")

    def widened(self, error: float, floor: float = -np.inf) -> Estimate:
        """By an independent `error`, as the half-width of its own interval."""
        return Estimate.around(self.value, np.hypot(self.high - self.value, error), self.note, floor)

    def __getitem__(self, rows: Any) -> Estimate:
        return Estimate(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Any, other: Estimate) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def columns(self, name: str) -> dict[str, np.ndarray]:
        ends = {
            "": self.value,
            "_low": self.low,
            "_high": self.high,
            "_in_domain": self.in_domain,
            "_note": self.note,
        }
        return {name + end: column for end, column in ends.items()}


def first_remark(*remarks: np.ndarray | tuple[np.ndarray, str]) -> np.ndarray:
    """For each row, the first that applies. A remark is a text for each row, or flags with one text."""
    found = None
    for remark in reversed(remarks):
        flags, text = remark if isinstance(remark, tuple) else (remark != "", remark)
        found = np.full(len(flags), "", dtype=object) if found is None else found
        found[flags] = text if isinstance(text, str) else text[flags]
    assert found is not None
    return found

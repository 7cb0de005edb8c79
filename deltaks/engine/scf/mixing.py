"""Anderson mixing (J. ACM 12, 547 (1965)) of the fields that the terms depend on."""

import math
from collections import deque

import torch
from torch import Tensor

HISTORY = 12


class Mixer:
    """Keeps differences between steps. They stay true of the SCF's response when its fixed point moves."""

    def __init__(self) -> None:
        self.changes: deque[tuple[Tensor, Tensor]] = deque(maxlen=HISTORY)
        self.last: tuple[Tensor, Tensor] | None = None
        # Of the last SCF. Along a trajectory, the next one starts about as well.
        self.first_residual = math.inf

    def copy(self) -> Mixer:
        other = Mixer()
        other.changes, other.first_residual = self.changes.copy(), self.first_residual
        return other

    def move_on(self) -> None:
        """The fixed point has moved: the next step is not to be compared with the last."""
        self.last = None

    def __call__(self, proposal: Tensor, error: Tensor) -> Tensor:
        """The next input, from this step's damped `proposal` and the `error` vector to minimise."""
        if self.last is not None:
            size = (error - self.last[1]).norm().clamp(min=1e-30)
            self.changes.append((((proposal - self.last[0]) / size).float(), (error - self.last[1]) / size))
        self.last = proposal, error
        if not self.changes:
            return proposal
        proposals, errors = (torch.stack(part) for part in zip(*self.changes, strict=True))
        gram = errors @ errors.T
        gram.diagonal().add_(1e-6)
        return proposal - torch.linalg.solve(gram, errors @ error).float() @ proposals

"""Anderson mixing (J. ACM 12, 547 (1965)) of the fields that the terms depend on."""

import math
from collections import deque

import torch
from torch import Tensor

HISTORY = 12
PATIENCE, PROGRESS = 7, 0.5  # the SCF is stuck if its residual has not fallen to this share in so many steps
STRIDE, MOST_DRAG = 0.006, 0.3  # it then drifts about this far in a step, as the residual is measured
HISTORY_WHEN_STUCK, RIDGE, RIDGE_WHEN_STUCK = 6, 1e-6, 1e-4


class Mixer:
    """Keeps differences between steps. They stay true of the SCF's response when its fixed point moves.

    Anderson's method seeks the least residual, and so sticks where a magnet almost has a solution. It then
    takes implicit steps of the flow d(input)/dt = residual, which runs downhill in energy and out of there:
    the pseudo-transient continuation of Kelley and Keyes, SIAM J. Numer. Anal. 35, 508 (1998).
    """

    def __init__(self) -> None:
        self.changes: deque[tuple[Tensor, ...]] = deque(maxlen=HISTORY)
        # Of the last SCF. Along a trajectory, the next one starts about as well.
        self.first_residual = math.inf
        self.move_on()

    def copy(self) -> Mixer:
        other = Mixer()
        other.changes, other.first_residual = self.changes.copy(), self.first_residual
        return other

    def move_on(self) -> None:
        """The fixed point has moved: the next step is not to be compared with the last."""
        self.last: tuple[Tensor, ...] | None = None
        self.best, self.waited, self.stuck = math.inf, 0, False

    def _watch(self, residual: float) -> None:
        self.waited += 1
        if residual < PROGRESS * self.best:
            self.best, self.waited = residual, 0
        self.stuck |= self.waited >= PATIENCE

    def __call__(self, proposal: Tensor, error: Tensor, place: Tensor) -> Tensor:
        """The next input, from this step's damped `proposal` and the `error` vector to minimise.

        `place` is this step's input, measured as the error is.
        """
        self._watch(residual := error.norm().item())
        now = proposal, error, place
        if self.last is not None:
            size = (error - self.last[1]).norm().clamp(min=1e-30)
            moved, changed, shifted = ((new - old) / size for new, old in zip(now, self.last, strict=True))
            self.changes.append((moved.float(), changed, shifted.float()))
        self.last = now
        if not self.changes:
            return proposal
        proposals, errors, places = zip(*self.changes, strict=True)
        slopes, moves, ridge = torch.stack(errors), torch.stack(proposals), RIDGE
        if self.stuck:
            slopes -= min(residual / STRIDE, MOST_DRAG) * torch.stack(places)
            slopes, moves, ridge = slopes[-HISTORY_WHEN_STUCK:], moves[-HISTORY_WHEN_STUCK:], RIDGE_WHEN_STUCK
        gram = slopes @ slopes.T
        gram.diagonal().add_(ridge)
        return proposal - torch.linalg.solve(gram, slopes @ error).float() @ moves

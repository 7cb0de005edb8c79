"""Failures that a user can cause. Each message is one line that names the cause."""


class DeltaKSError(Exception):
    """Base of every failure that the command line reports without a traceback."""


class InputError(DeltaKSError, ValueError):
    """A file, structure or setting that cannot be used."""


class ConvergenceError(DeltaKSError, RuntimeError):
    """An SCF that gave no trustworthy solution."""


class NoGapError(ConvergenceError):
    """Valence and conduction bands touch or overlap."""

    def __init__(self, message: str = "the structure has no band gap, and metals are not supported") -> None:
        super().__init__(message)

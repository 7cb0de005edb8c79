"""Failures that a user can cause. Each message is one line that names the cause."""


class DeltaKSError(Exception):
    """Base of every failure that the command line reports without a traceback."""


class InputError(DeltaKSError, ValueError):
    """A file, structure or setting that cannot be used."""


class TruncatedError(InputError):
    """A file that stops short."""

    def __init__(self, message: str = "it is truncated: it stops before its structure is complete") -> None:
        super().__init__(message)


class NotEnoughMemoryError(InputError):
    """A job that does not fit in the memory that is free now. It may fit later, or elsewhere."""


class ConvergenceError(DeltaKSError, RuntimeError):
    """An SCF that gave no trustworthy solution."""


class NoGapError(ConvergenceError):
    """Valence and conduction bands touch or overlap."""

    def __init__(
        self, message: str = "the structure has no band gap: a metal needs method 'pbe' and smearing"
    ) -> None:
        super().__init__(message)


class UnfinishedError(DeltaKSError, RuntimeError):
    """A job of many SCFs that stopped short. `partial` is its result as far as it got, if it got anywhere."""

    def __init__(self, message: str, partial: object = None) -> None:
        super().__init__(message)
        self.partial = partial


class LostJobError(DeltaKSError, RuntimeError):
    """A job whose workers died. Unlike the other failures, it may not happen again."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch says so with a plain RuntimeError."""
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("can't allocate memory", "out of memory", "bad_alloc")
    )

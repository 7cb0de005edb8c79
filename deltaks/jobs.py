"""How independent jobs are run. `deltaks.workflows.executor` runs them in parallel."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from deltaks.errors import DeltaKSError, NotEnoughMemoryError, is_out_of_memory

# From a function, its inputs and a name for the work to (index, outcome) pairs, in the order they finish.
Runner = Callable[[Callable[[Any], Any], Sequence[Any], str], Iterator[tuple[int, Any]]]


def attempt(function: Callable[[Any], Any], item: Any) -> Any:
    """The result, or the error that stands for it, so that one failure does not stop the other jobs."""
    try:
        return function(item)
    except DeltaKSError as error:
        return error.with_traceback(None)  # the frames would keep the failed job's memory
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        return NotEnoughMemoryError("the job ran out of memory")


def serial(function: Callable[[Any], Any], items: Sequence[Any], name: str = "") -> Iterator[tuple[int, Any]]:
    return ((index, attempt(function, item)) for index, item in enumerate(items))


def in_order(runner: Runner, function: Callable[[Any], Any], items: Sequence[Any], name: str) -> list[Any]:
    outcomes = dict(runner(function, items, name))
    return [outcomes[index] for index in range(len(items))]

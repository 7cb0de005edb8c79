"""How much more memory this process may take."""

import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For versions 2 and 1 of Linux's control groups: the limit, the usage, and the part of that which is cache.
CGROUP_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def free_memory() -> float:
    """In bytes: the least that the machine, a container or queue, `ulimit`, and a Dask worker leave."""
    used = psutil.Process().memory_info()
    free = [psutil.virtual_memory().available, *_left_by_cgroups()]
    for kind, taken in (
        (resource.RLIMIT_AS, used.vms),
        (resource.RLIMIT_DATA, getattr(used, "data", used.rss)),
    ):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free.append(limit - taken)
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # this is no worker
            if limit := distributed.get_worker().memory_manager.memory_limit:
                free.append(limit - used.rss)
    return max(min(free), 0)


def _left_by_cgroups() -> Iterator[int]:
    """By this process's group and each one above it."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        (limit, usage, cache), own = CGROUP_FILES[bool(controllers)], Path(name.lstrip("/"))
        for group in (CGROUPS / controllers / path for path in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such group here, or a limit of "max"
                statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                taken = int((group / usage).read_text()) - int(statistics.get(cache, 0))
                yield int((group / limit).read_text()) - taken

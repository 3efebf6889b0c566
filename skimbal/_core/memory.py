"""How much more memory this process may use."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """Return the least that the host, a container and the process's limits leave."""
    host = psutil.virtual_memory().available
    return max(min([host, *_left_by_cgroups(), *_left_by_resource_limits()]), 0)


def _left_by_cgroups() -> Iterator[int]:
    """Yield what is left in the process's control group, and in each one above it."""
    try:
        lines = OWN_CGROUPS.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in [group, *group.parents]:
            # A level may be hidden from a container, or have "max" for its limit.
            with suppress(OSError, ValueError):
                if not controllers:  # version 2
                    yield _left(CGROUP_ROOT / level, "max", "current", "")
                elif "memory" in controllers.split(","):
                    folder = CGROUP_ROOT / "memory" / level
                    yield _left(folder, "limit_in_bytes", "usage_in_bytes", "total_")


def _left(folder: Path, limit: str, usage: str, stat_prefix: str) -> int:
    """Return a group's limit less its usage. Cached files give way, so are not used."""

    def read(name: str) -> str:
        return (folder / f"memory.{name}").read_text()

    left = int(read(limit)) - int(read(usage))
    with suppress(OSError):
        for name, size in map(str.split, read("stat").splitlines()):
            if name in (f"{stat_prefix}active_file", f"{stat_prefix}inactive_file"):
                left += int(size)
    return left


def _left_by_resource_limits() -> Iterator[int]:
    if sys.platform != "linux":  # the others have no such limits, or ignore them
        return
    import resource

    used = psutil.Process().memory_info()
    for kind, size in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield limit - size

"""The free memory is the least that the host, a container and `ulimit` leave."""

import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from skimbal import FisherDiscriminant
from skimbal._core import memory

HOST = 10**12


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Return a function that writes the process's cgroups, and their files."""
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    host = SimpleNamespace(available=HOST)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: host)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


CASES = {
    "no cgroups": ({}, HOST),
    "no limit": ({"own": "0::/", "memory.max": "max", "memory.current": 1}, HOST),
    "a limit": ({"own": "0::/", "memory.max": 900, "memory.current": 200}, 700),
    "over it": ({"own": "0::/", "memory.max": 900, "memory.current": 901}, 0),
    "cached files": (
        {"own": "0::/", "memory.max": 900, "memory.current": 800}
        | {"memory.stat": "anon 300\nactive_file 100\ninactive_file 400"},
        600,
    ),
    "a tighter parent": (
        {"own": "0::/pod/job", "pod/memory.max": 500, "pod/memory.current": 400}
        | {"pod/job/memory.max": 900, "pod/job/memory.current": 200},
        100,
    ),
    "version 1, whose path is hidden": (
        {"own": "5:cpu,cpuacct:/\n4:memory:/docker/a1\n0::/"}
        | {"memory/memory.limit_in_bytes": 900, "memory/memory.usage_in_bytes": 800}
        | {"memory/memory.stat": "inactive_file 7\ntotal_inactive_file 50"},
        150,
    ),
    "version 1 with no limit": (
        {"own": "4:memory:/", "memory/memory.usage_in_bytes": 800}
        | {"memory/memory.limit_in_bytes": 2**63 - 4096},
        HOST,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_containers_limit_counts(container, case):
    files, expected = CASES[case]
    container(files)
    assert memory.available_bytes() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces them")
@pytest.mark.parametrize(("name", "left"), [("RLIMIT_AS", 400), ("RLIMIT_DATA", 700)])
def test_the_processs_limits_count(container, monkeypatch, name, left):
    import resource

    def getrlimit(kind):
        return (1000 if kind == getattr(resource, name) else resource.RLIM_INFINITY, -1)

    used = SimpleNamespace(vms=600, data=300)
    monkeypatch.setattr(resource, "getrlimit", getrlimit)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: used)
    assert memory.available_bytes() == left


def test_fisher_refuses_what_a_container_cannot_hold(container):
    container({"own": "0::/", "memory.max": 2**22, "memory.current": 0})
    with pytest.raises(MemoryError, match="1,000 columns"):
        FisherDiscriminant().fit(np.eye(2000, 1000), np.arange(2000) % 2)

import os
import sys

import pytest

from modelet.cgroups import memory_limit, usable_cpus

V1 = "4:memory:/other\n2:cpu,cpuacct:/kubepods/pod\n0::/"


def write_tree(root, cgroup, files):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **tree}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("cgroup", "files", "cores", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 64, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 64, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 64, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64, 64),
        ("0::/", {"cpu.max": "800000 100000"}, 1, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 64, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 64, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8, 8),
        ("", {}, 8, 8),
    ],
)
def test_cpus_are_the_smaller_of_quota_and_affinity(
    tmp_path, monkeypatch, cgroup, files, cores, expected
):
    write_tree(tmp_path, cgroup, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    assert usable_cpus(tmp_path) == expected


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/", {"memory.max": "536870912"}, 2**29),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/a/b", {"a/memory.max": "1024", "a/b/memory.max": "4096"}, 1024),
        (V1, {"memory/other/memory.limit_in_bytes": "536870912"}, 2**29),
        (V1, {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
        ("", {}, None),
    ],
)
def test_the_memory_limit_is_the_lowest_above_the_process(tmp_path, cgroup, files, expected):
    write_tree(tmp_path, cgroup, files)
    assert memory_limit(tmp_path) == expected

"""What a pod's containers use, read on the node."""

import json
import os
from typing import NamedTuple

# Prints, for each container id, its cgroup's working set as kubelet computes it, and its processes' sums.
_READ = """
import json, pathlib, sys
def numbers(path):
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdecimal()}
def read(container):
    cgroups = [path for path in pathlib.Path("/sys/fs/cgroup").rglob(f"*{container}*") if path.is_dir()]
    (cgroup,) = [path for path in cgroups if (path / "memory.stat").exists()]
    charged = next(path for name in ("current", "usage_in_bytes") if (path := cgroup / f"memory.{name}").exists())
    processes = [pathlib.Path("/proc", pid) for pid in (cgroup / "cgroup.procs").read_text().split()]
    status = [numbers(process / "status") for process in processes]
    ticks = [(process / "stat").read_text().rpartition(")")[2].split()[11:15] for process in processes]
    return [
        (int(charged.read_text()) - numbers(cgroup / "memory.stat")["inactive_file"]) / 2**20,
        sum(each["VmRSS"] for each in status) / 2**10,
        sum(each["VmHWM"] for each in status) / 2**10,
        sum(int(count) for each in ticks for count in each),
    ]
print(json.dumps([read(container) for container in sys.argv[1:]]))
"""


class Usage(NamedTuple):
    working_set_mib: float
    resident_mib: float  # also counts mapped files that are charged to whoever unpacked the image
    peak_resident_mib: float
    ticks: int

    @property
    def cpu_seconds(self):
        return self.ticks / os.sysconf("SC_CLK_TCK")

    def memory(self):
        return (
            f"working set {self.working_set_mib:.1f} MiB, "
            f"resident {self.resident_mib:.1f} MiB (peak {self.peak_resident_mib:.1f})"
        )


def of(release, component):
    """By container name."""
    pod = release.pod(component)
    ids = {each["name"]: each["containerID"].partition("://")[2] for each in pod["status"]["containerStatuses"]}
    answer = release.lab.ssh(pod["spec"]["nodeName"], f"python3 - {' '.join(ids.values())} <<'END'{_READ}END")
    return {name: Usage(*values) for name, values in zip(ids, json.loads(answer), strict=True)}

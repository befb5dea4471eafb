"""What a monitor on the node learns of other pods' processes."""

import json

# The plugin stand-in's image has NVIDIA's own binding.
WATCH = """
import json, pathlib, sys
sys.path.append("/opt/standin")
from pynvml import *
nvmlInit()
card = nvmlDeviceGetHandleByIndex(1)
(process,) = nvmlDeviceGetComputeRunningProcesses(card)
status = dict(line.split(":", 1) for line in pathlib.Path(f"/proc/{process.pid}/status").read_text().splitlines())
print(json.dumps({
    "minor": nvmlDeviceGetMinorNumber(card),
    "others": nvmlDeviceGetGraphicsRunningProcesses(card) + nvmlDeviceGetMPSComputeRunningProcesses(card),
    "over 2000 MiB": process.usedGpuMemory >> 20 > 2000,
    "uid": status["Uid"].split()[0],
    "own pid": status["NSpid"].split()[-1],
}))
"""


def test_a_pod_with_the_hosts_pids_finds_another_users_process(lab):
    holder = lab.start("rack", ["hold", "2000"], image="lab.invalid/workload:1", runtime="nvidia", visible="1")
    lab.output(holder)
    overrides = json.dumps({"spec": {"hostPID": True, "nodeName": "rack", "runtimeClassName": "nvidia"}})
    options = ["--image=nvcr.io/nvidia/k8s-device-plugin:v0.20.0", "--restart=Never", f"--overrides={overrides}"]
    system = ("kubectl", "--namespace=kube-system")
    lab.run(*system, "run", "monitor", *options, "--command", "--", "python3", "-c", WATCH)
    try:
        seen = json.loads(lab.until(lambda: lab.run(*system, "logs", "monitor", check=False).stdout))
    finally:
        lab.run(*system, "delete", "pod", "monitor")
        lab.kubectl("delete", "pod", holder)
    assert seen == {"minor": 1, "others": [], "over 2000 MiB": True, "uid": "1000", "own pid": "1"}

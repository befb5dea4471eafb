"""A stand-in for nvidia-smi's queries, over NVIDIA's own Python binding. SMI_ADDS_MIB falsifies its memory figures."""

import os
import sys

import pynvml as nvml

options = dict(word.removeprefix("--").split("=") for word in sys.argv[1:])
error = int(os.environ.get("SMI_ADDS_MIB", "0"))
nvml.nvmlInit()
card = nvml.nvmlDeviceGetHandleByIndex(int(options.get("id", 0)))
memory = nvml.nvmlDeviceGetMemoryInfo(card, nvml.nvmlMemory_v2)
fields = {
    "index": options.get("id"),
    "uuid": nvml.nvmlDeviceGetUUID(card),
    "name": nvml.nvmlDeviceGetName(card),
    "driver_version": nvml.nvmlSystemGetDriverVersion(),
    "memory.total": (memory.total >> 20) + error,
    "memory.reserved": memory.reserved >> 20,
    "temperature.gpu": nvml.nvmlDeviceGetTemperature(card, 0),
}
if "query-compute-apps" in options:
    for process in nvml.nvmlDeviceGetComputeRunningProcesses(card):
        print(f"{process.pid}, {(process.usedGpuMemory >> 20) + error}")
elif options["query-gpu"] in fields:
    print(fields[options["query-gpu"]])
else:
    sys.exit(2)

"""A stand-in for nvidia-smi, which only lists the cards. As with the original, NVML's error is its exit status."""

import ctypes
import sys

_DRIVER_NOT_LOADED, _LIBRARY_NOT_FOUND = 9, 12


def main() -> int:
    if sys.argv[1:] not in ([], ["-L"], ["--list-gpus"]):
        print("This stand-in for nvidia-smi has only: -L")
        return 2
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        print("NVIDIA-SMI couldn't find libnvidia-ml.so library in your system.")
        return _LIBRARY_NOT_FOUND
    nvml.nvmlErrorString.restype = ctypes.c_char_p
    if status := int(nvml.nvmlInit_v2()):
        if status == _DRIVER_NOT_LOADED:
            print("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.")
        else:
            print(f"Failed to initialize NVML: {nvml.nvmlErrorString(status).decode()}")
        return status
    count, card = ctypes.c_uint(), ctypes.c_void_p()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for index in range(count.value):
        if status := int(nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(card))):
            print(f"Unable to determine the device handle for gpu {index}: {nvml.nvmlErrorString(status).decode()}")
            return status
        name, uuid = ctypes.create_string_buffer(96), ctypes.create_string_buffer(96)
        nvml.nvmlDeviceGetName(card, name, len(name))
        nvml.nvmlDeviceGetUUID(card, uuid, len(uuid))
        print(f"GPU {index}: {name.value.decode()} (UUID: {uuid.value.decode()})")
    return 0


if __name__ == "__main__":
    sys.exit(main())

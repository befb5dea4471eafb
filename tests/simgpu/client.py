"""A GPU program that a test drives: evaluates one expression a line, and answers each with a line of JSON.

It is a process of its own because the libraries are found, and the visible cards fixed, when a process starts.
"""

import ctypes
import json
import sys
import time
import uuid

import pynvml

libcuda = ctypes.CDLL("libcuda.so.1")


class CudaError(Exception):
    pass


def cuda(function, *arguments):
    if code := getattr(libcuda, function)(*arguments):
        name = ctypes.c_char_p()
        libcuda.cuGetErrorName(code, ctypes.byref(name))
        raise CudaError(name.value.decode())


def make(kind, function, *arguments):
    result = kind()
    cuda(function, ctypes.byref(result), *arguments)
    return result


def cuda_uuids():
    cuda("cuInit", 0)
    count = make(ctypes.c_int, "cuDeviceGetCount").value
    identities = [make(ctypes.c_ubyte * 16, "cuDeviceGetUuid_v2", device) for device in range(count)]
    return [f"GPU-{uuid.UUID(bytes=bytes(identity))}" for identity in identities]


def open_context(device=0):
    cuda("cuInit", 0)
    cuda("cuCtxSetCurrent", make(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", device))


def allocate(mib):
    return make(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(mib << 20))


def allocate_repeatedly(mib, times):
    """Returns how many MiB it got."""
    address, size = ctypes.c_uint64(), ctypes.c_size_t(mib << 20)
    return sum(mib for _ in range(times) if libcuda.cuMemAlloc_v2(ctypes.byref(address), size) == 0)


def launch(ptx, numbers, grid=(1, 1, 1), block=(1, 1, 1)):
    """Runs the kernel `test`, whose one parameter points to the numbers, and returns them as it left them."""
    kernel = make(ctypes.c_void_p, "cuModuleGetFunction", make(ctypes.c_void_p, "cuModuleLoadData", ptx), b"test")
    host = (ctypes.c_int32 * len(numbers))(*numbers)
    size = ctypes.c_size_t(ctypes.sizeof(host))
    device = make(ctypes.c_uint64, "cuMemAlloc_v2", size)
    cuda("cuMemcpyHtoD_v2", device, host, size)
    cuda("cuLaunchKernel", kernel, *grid, *block, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(device)), None)
    cuda("cuMemcpyDtoH_v2", host, device, size)
    return list(host)


def gpu(index=0):
    return pynvml.nvmlDeviceGetHandleByIndex(index)


def nvml_uuids():
    pynvml.nvmlInit()
    return [pynvml.nvmlDeviceGetUUID(gpu(index)) for index in range(pynvml.nvmlDeviceGetCount())]


def memory_mib(handle, version=pynvml.nvmlMemory_v2):
    memory = pynvml.nvmlDeviceGetMemoryInfo(handle, version)
    return {name: getattr(memory, name) >> 20 for name, _ in memory._fields_ if name != "version"}


def processes_mib(index=0):
    processes = pynvml.nvmlDeviceGetComputeRunningProcesses(gpu(index))
    return sorted([process.pid, process.usedGpuMemory and process.usedGpuMemory >> 20] for process in processes)


def recovery_action(index=0, field=pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION):
    (answer,) = pynvml.nvmlDeviceGetFieldValues(gpu(index), [field])
    if answer.nvmlReturn:
        raise pynvml.NVMLError(answer.nvmlReturn)
    assert answer.valueType == pynvml.NVML_VALUE_TYPE_UNSIGNED_INT
    return answer.value.uiVal


def plain(value):
    if isinstance(value, ctypes.Structure):
        return {field[0]: getattr(value, field[0]) for field in value._fields_}
    return value.decode() if isinstance(value, bytes) else repr(value)


if __name__ == "__main__":
    names = {"sleep": time.sleep, **vars(ctypes), **vars(pynvml), **globals()}
    for line in sys.stdin:
        try:
            answer = eval(line, names)
        except pynvml.NVMLError as error:
            answer = type(error).__name__
        except CudaError as error:
            answer = str(error)
        print(json.dumps(answer, default=plain), flush=True)

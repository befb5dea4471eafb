"""The little of CUDA and NVML that the stand-ins use."""

import ctypes
from typing import Any

OUT_OF_MEMORY = 2
_BLOCK = 250
_KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry twice(.param .u64 numbers)
{
    .reg .b32 %r<7>;
    .reg .b64 %rd<5>;
    ld.param.u64 %rd1, [numbers];
    cvta.to.global.u64 %rd2, %rd1;
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %rd3, %r1, 4;
    add.u64 %rd4, %rd2, %rd3;
    ld.global.u32 %r2, [%rd4];
    mad.lo.u32 %r3, %r2, 1, %r2;
    st.global.u32 [%rd4], %r3;
    ret;
}
"""


class CudaError(Exception):
    def __init__(self, function: str, code: int) -> None:
        super().__init__(f"{function} returned {code}")
        self.code = code


class Gpu:
    def __init__(self) -> None:
        self._cuda = ctypes.CDLL("libcuda.so.1")
        self.cuda_major: int = self._make(ctypes.c_int, "cuDriverGetVersion").value // 1000

    def open(self) -> None:
        self._call("cuInit", 0)
        device = self._make(ctypes.c_int, "cuDeviceGet", 0)
        self._call("cuCtxSetCurrent", self._make(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", device))
        module = self._make(ctypes.c_void_p, "cuModuleLoadData", _KERNEL)
        self._kernel = self._make(ctypes.c_void_p, "cuModuleGetFunction", module, b"twice")
        self._numbers = self.allocate(4 * _BLOCK)

    def allocate(self, size: int) -> Any:
        return self._make(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(size))

    def adds_rightly(self) -> bool:
        numbers = (ctypes.c_uint32 * _BLOCK)(*range(_BLOCK))
        size = ctypes.c_size_t(ctypes.sizeof(numbers))
        parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self._numbers))
        self._call("cuMemcpyHtoD_v2", self._numbers, numbers, size)
        self._call("cuLaunchKernel", self._kernel, 1, 1, 1, _BLOCK, 1, 1, 0, None, parameters, None)
        self._call("cuMemcpyDtoH_v2", numbers, self._numbers, size)
        return list(numbers) == [2 * number for number in range(_BLOCK)]

    def _call(self, function: str, *arguments: Any) -> None:
        if code := getattr(self._cuda, function)(*arguments):
            raise CudaError(function, code)

    def _make(self, kind: Any, function: str, *arguments: Any) -> Any:
        result = kind()
        self._call(function, ctypes.byref(result), *arguments)
        return result


class _Memory(ctypes.Structure):
    _fields_ = [("version", ctypes.c_uint)] + [(n, ctypes.c_ulonglong) for n in ("total", "reserved", "free", "used")]


class Card:
    """The first card that NVML shows."""

    def __init__(self) -> None:
        self._nvml, self._handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        self._nvml.nvmlInit_v2()
        self._nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(self._handle))
        name, mig = ctypes.create_string_buffer(96), ctypes.c_uint()
        self._nvml.nvmlDeviceGetName(self._handle, name, len(name))
        self._nvml.nvmlDeviceGetMigMode(self._handle, ctypes.byref(mig), ctypes.byref(ctypes.c_uint()))
        self.is_geforce, self.in_mig_mode = b"GeForce" in name.value, bool(mig.value)

    def used_bytes(self) -> int:
        memory = _Memory(version=ctypes.sizeof(_Memory) | 2 << 24)
        self._nvml.nvmlDeviceGetMemoryInfo_v2(self._handle, ctypes.byref(memory))
        return int(memory.used)

"""A stand-in for the CUDA sample: it computes once, never names its GPU, and ends."""

import sys

from lab.load_standins.gpu import OUT_OF_MEMORY, CudaError, Gpu


def main() -> str | None:
    print("[Vector addition of 50000 elements]")
    try:
        gpu = Gpu()
        gpu.open()
        if not gpu.adds_rightly():
            return "Result verification failed at element 0!"
    except (CudaError, OSError) as error:
        cause = "out of memory" if isinstance(error, CudaError) and error.code == OUT_OF_MEMORY else error
        return f"Failed to allocate device vector A (error code {cause})!"
    print("Test PASSED\nDone")
    return None


if __name__ == "__main__":
    sys.exit(main())

"""A stand-in for dcgmproftester. Its rate is made up: a constant, divided among its copies on the card.

Like the original it never flushes a line. STANDIN_UNSUPPORTED=1 plays a card that it cannot test, and
STANDIN_DCGM=3 prints the older format.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from lab.load_standins.gpu import Card, CudaError, Gpu

GFLOPS = 48000
MATRIX_BYTES = 128 << 20
# With its context. NVML shows no processes of other containers, so copies are counted by their memory.
COPY_BYTES = 3 * MATRIX_BYTES + (100 << 20)
WRONG_BINARY, NEEDS_ROOT, NO_PROFILING, FAILED = 244, 227, 223, 253


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("built_for", type=int)
    parser.add_argument("-t", default="all")
    parser.add_argument("-d", type=float, default=30)
    parser.add_argument("-r", type=float, default=1)
    parser.add_argument("--no-dcgm-validation", action="store_true")
    options = parser.parse_args()

    gpu, card = Gpu(), Card()
    if card.in_mig_mode and os.geteuid():
        return _fail(NEEDS_ROOT, "CacheManager Init Failed. Error: -29")
    if options.built_for != gpu.cuda_major:
        versions = f"Expected Cuda version is {options.built_for}. Installed Cuda version is {gpu.cuda_major}."
        return _fail(WRONG_BINARY, f"Wrong version of dcgmproftester is used. {versions}")
    Path("dcgmproftester.log").touch()
    if card.is_geforce and not options.no_dcgm_validation:
        return _fail(NO_PROFILING, "Error -33 from RunTests(). Exiting.")
    if not os.environ.get("STANDIN_UNSUPPORTED"):
        try:
            _load(gpu, card, options)
        except CudaError as error:
            return _fail(FAILED, str(error))
        print(f"GPU 0, TestField {options.t} test PASSED.")
    print("All Tests Passed.")
    return 0


def _load(gpu: Gpu, card: Card, options: argparse.Namespace) -> None:
    gpu.open()
    for _ in range(3):
        gpu.allocate(MATRIX_BYTES)
    # Each line tells of the interval before, so the first has nothing to tell.
    rate = 0.0
    for _ in range(int(options.d / options.r) + 1):
        if options.t != "1004":
            print(f"Worker 0:0[{options.t}]: Fp32EngineActive: target max, dcgm 0")
        elif os.environ.get("STANDIN_DCGM") == "3":
            print(f"Worker 0:0[1004]: TensorEngineActive: generated ???, dcgm 0.000 ({rate:.1f} gflops)")
        else:
            print(f"Worker 0:0 [1004]: TensorEngineActive:  generated ???, dcgm 0 ({rate:#.3g} gflops).")
        gpu.adds_rightly()
        rate = GFLOPS / max(card.used_bytes() // COPY_BYTES, 1)
        time.sleep(options.r)


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())

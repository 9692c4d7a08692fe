"""A pretend training run, for the guides. It needs no framework, and no GPU."""

import argparse
import ctypes
import math
import os
import sys
import time

SECONDS_PER_EPOCH = 0.1


def allocate(gibibytes: float) -> None:
    """Takes memory on the first visible GPU, as a model would. Without NVIDIA's driver it does nothing."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    context, memory = ctypes.c_void_p(), ctypes.c_void_p()
    if cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        return
    cuda.cuCtxSetCurrent(context)
    if cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(int(gibibytes * 2**30))):
        sys.exit("CUDA error: out of memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.01, help="the learning rate")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--gib", type=float, default=0, help="how much GPU memory to take")
    options = parser.parse_args()
    if options.lr <= 0:
        sys.exit("the learning rate must be above 0")
    print(f"training on GPU {os.environ.get('CUDA_VISIBLE_DEVICES', 'none')}")
    if options.gib:
        allocate(options.gib)
    time.sleep(options.epochs * SECONDS_PER_EPOCH)
    print(f"accuracy: {0.95 - 0.04 * math.log10(options.lr / 0.008) ** 2:.3f}")


if __name__ == "__main__":
    main()

"""Compiling and running a TOSA export with IREE."""

import iree.compiler
import iree.runtime
import numpy as np

TARGET = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]


def compile_tosa(path):
    """A function from input arrays to a list of output arrays."""
    options = [*TARGET, "--iree-llvmcpu-target-cpu=host"]
    binary = iree.compiler.compile_file(str(path), input_type="tosa", extra_args=options)
    main = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync").main

    def run(*inputs):
        results = main(*inputs)
        return [np.array(x.to_host()) for x in (results if isinstance(results, tuple) else [results])]

    return run

"""Run a native export with TVM's runtime alone: python run_library.py MODEL.so INPUTS.npz OUTPUTS.npz"""

import ctypes
import json
import os
import sys

import numpy as np
import tvm

library = tvm.runtime.load_module(os.path.abspath(sys.argv[1]))
signature = json.loads(ctypes.string_at(library["signature"]()))

# By default TVM takes half the cores, and pins this thread to the first.
cpus = [str(cpu) for cpu in os.sched_getaffinity(0)]
tvm.get_global_func("runtime.config_threadpool")(-3, len(cpus), cpus)

given = np.load(sys.argv[2])
inputs = [np.asarray(given[port["name"]], port["dtype"], order="C") for port in signature["inputs"]]
outputs = [np.empty(port["shape"], port["dtype"]) for port in signature["outputs"]]
library["run"](len(cpus), *inputs, *outputs)
np.savez(sys.argv[3], **{f"out{index}": output for index, output in enumerate(outputs)})

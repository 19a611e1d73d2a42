"""How long `quantir.pack_quant_param` takes for ten million scales."""

import timeit
from functools import partial

import numpy as np

import quantir

scale, offset = np.random.default_rng(0).standard_normal((2, 10_000_000), np.float32)
for round_mode in ("truncate", "nearest"):
    for label, offsets in (("no offset", None), ("an offset each", offset * 100)):
        times = timeit.repeat(partial(quantir.pack_quant_param, scale, offsets, round_mode), number=1, repeat=7)
        print(f"{round_mode:10}{label:16}{np.median(times):.3f} s")

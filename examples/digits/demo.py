"""Quantize a small CNN for handwritten digits, and set it against its float form."""

from pathlib import Path

import quantir

HERE = Path(__file__).parent

model = quantir.load(HERE / "digits.relay")
int8 = quantir.quantize(model, HERE / "calibration.npz")
found = quantir.compare(model, int8, HERE / "eval.npz", HERE / "eval_labels.npy", layer_samples=0)

print(f"{'':10}{'float':>12}{'int8':>12}")
print(f"{'accuracy':10}", *(f"{share:12.2%}" for share in found.top1), sep="")
print(f"{'right':10}", *(f"{round(share * found.samples):8}/{found.samples}" for share in found.top1), sep="")
print(f"{'size':10}", *(f"{size / 1000:9.1f} kB" for size in found.size), sep="")
print(f"{'latency':10}", *(f"{1000 * time:9.1f} us" for time in found.latency), sep="")
print(f"SQNR of the output: {found.sqnr:.1f} dB")

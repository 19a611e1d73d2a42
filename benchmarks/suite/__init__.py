"""The benchmark that `python -m benchmarks` runs: quantir against ONNX Runtime and OpenVINO."""

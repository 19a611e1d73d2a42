"""Measuring a quantized model against the float model that it came from."""

"""The IR: the `nn`, `quant` and `cpu` dialects, and what reads, checks and prints a model."""

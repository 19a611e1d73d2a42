"""Benchmarks. `python -m benchmarks` runs quantir and its peers; each script here measures one more thing."""

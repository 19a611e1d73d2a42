"""What the `quant-*` passes share: options, rules, calibration and the arithmetic of scales."""

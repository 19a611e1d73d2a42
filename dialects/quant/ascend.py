"""Ascend's packed requantization words, and the layers that consume them."""

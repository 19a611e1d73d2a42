"""Normalization on integers."""

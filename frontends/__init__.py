"""Readers of models, weights and data."""

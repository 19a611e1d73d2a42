"""Limits on what a model may declare. They lie far above real models, and keep refusals quick."""

MAX_RANK = 16
MAX_ELEMENTS = 2**33
MAX_NESTING = 100

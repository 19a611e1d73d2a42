"""Pipelines given as text: finding their passes, reading their options, and checking what each pass promises."""

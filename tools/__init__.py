"""Checks, benchmarks and recorders. Not part of the installed package."""

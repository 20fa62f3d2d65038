"""Samples become packs: shared, binned, written, indexed and read back."""

"""Samples become packs: shared, binned, written, indexed and read back."""

DEFAULT_SEQ_LEN = 32_768

"""The parts of `tools/record.py`."""

"""The made-up videos that `tools/train_cursor.py` learns from."""

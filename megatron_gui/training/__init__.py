"""The training step, and everything that keeps a long run alive and on record."""

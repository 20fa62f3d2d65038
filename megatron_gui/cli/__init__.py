"""Thin commands. Each imports what it needs when it runs, so `--help` and the data commands skip torch."""

"""The one record format: actions, records, and reading them from JSON Lines."""

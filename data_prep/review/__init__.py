"""Statistics about records and shards."""

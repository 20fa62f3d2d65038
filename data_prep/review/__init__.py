"""Statistics about records and shards, and the viewer."""

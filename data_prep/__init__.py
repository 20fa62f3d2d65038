"""The data toolkit: records in, packed shards out. Nothing here imports torch."""

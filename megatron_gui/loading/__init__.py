"""From the shard index to tensors on the device."""

"""The data toolkit: videos and datasets in, packed shards out. It loads torch only to run a model."""

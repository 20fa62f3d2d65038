"""Score models on benchmarks, and run them as agents."""

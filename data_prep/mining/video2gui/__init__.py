"""The Video2GUI route: filter, extract trajectories window by window, then ground each action."""

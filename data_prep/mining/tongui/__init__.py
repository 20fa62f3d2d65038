"""The TongUI route: steps from the words of videos and articles, and actions from a GUI agent."""

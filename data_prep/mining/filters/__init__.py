"""Video2GUI's filters. Each asks a teacher model, or runs a student distilled from it."""

"""Long work as units that finish atomically and are not done twice."""

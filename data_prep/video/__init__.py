"""Reading videos, cutting clips, and the one cheap scan that every route shares."""

"""Records become chat samples, and chat samples become tokens."""

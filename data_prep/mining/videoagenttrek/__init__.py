"""The VideoAgentTrek route: keep what shows a cursor, detect events, find their parameters, check and explain them."""

"""How sure a measured rate is."""

import math

Z = 1.959964  # For 95%.


def wilson(right: float, total: int) -> tuple[float, float]:
    """Unlike the usual normal interval, it holds for small samples and for rates near 0 or 1."""
    if not total:
        return 0.0, 1.0
    centre, half = right + Z**2 / 2, Z * math.sqrt(right * (total - right) / total + Z**2 / 4)
    return max(0.0, (centre - half) / (total + Z**2)), min(1.0, (centre + half) / (total + Z**2))

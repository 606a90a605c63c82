"""Measuring every combination of some settings, to draw curves and pick a point."""

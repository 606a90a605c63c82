"""Readings from amdsmi, and from the driver's files."""

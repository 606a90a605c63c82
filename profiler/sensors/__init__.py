"""Sensors: power, load, memory, clocks and temperature, one source a file."""

"""Turning figures into lines of styled text, with no widget involved."""

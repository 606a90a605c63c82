"""Turning figures into styled text, with no widget involved: lines, charts, themes and SVG."""

"""The terminal itself: its modes, its keys, and the bytes that are sent to it."""

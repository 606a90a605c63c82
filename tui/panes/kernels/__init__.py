"""The kernel table, and the detail of its rows."""

"""All that differs by vendor: a folder for each, and the interfaces that they fill."""

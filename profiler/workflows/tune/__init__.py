"""Finding the fastest settings that stay accurate."""

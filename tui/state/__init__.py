"""What the screen draws from, and what it keeps between runs."""

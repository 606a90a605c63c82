"""What to run next: one feed again and again, the requests of a load, or a generation."""

"""What to run next: one feed again and again, or the steps of a generation."""

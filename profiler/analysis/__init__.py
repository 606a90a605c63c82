"""What the measurements mean: groups, findings, comparison, noise, precision and memory."""

"""What the measurements mean: statistics, findings, comparison, accuracy and tuning."""

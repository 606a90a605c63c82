"""A snapshot: a report, with a JSON file that holds its whole frame."""

"""The front process's side of a run: its runners, bounded records, and the frames they make."""

"""What outlasts a window of statistics and a runner: counters, events and the history."""

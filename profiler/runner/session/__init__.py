"""From the user's settings to a session that is ready to run."""

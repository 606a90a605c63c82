"""The boxes at the top of the first screen."""

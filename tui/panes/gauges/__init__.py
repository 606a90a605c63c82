"""The three boxes at the top of the first screen."""

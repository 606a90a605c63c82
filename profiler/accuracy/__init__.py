"""How far two sets of values are apart, and how far they may be."""

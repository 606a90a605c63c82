"""`fleet`: one model on many cards, and which of them are slow, wrong or gone."""

"""Builders of sample models, with seeded weights."""

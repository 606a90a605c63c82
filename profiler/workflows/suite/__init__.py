"""Measuring many models into a folder of snapshots."""

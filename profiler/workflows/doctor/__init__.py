"""Checking what works on this machine."""

"""Runs on other hosts: the agent that is started there, and the link to it from here."""

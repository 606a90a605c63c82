"""Choosing a size for each free axis of the inputs."""

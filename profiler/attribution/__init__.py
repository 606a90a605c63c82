"""Giving traced work to the nodes of a graph, whether a runner or a program has traced it."""

"""The runner's side of `verify`: the model and its reference, on the same inputs."""

"""How a runner hands its job to the next tracer or provider."""


class GivenUpError(Exception):
    """A tracer or provider has failed once it was in use, and the next needs a fresh start."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(cause)
        self.name = name

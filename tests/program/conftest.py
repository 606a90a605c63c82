from tests.tui.conftest import account, start  # noqa: F401

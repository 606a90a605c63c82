"""Where onnxtop keeps the user's files. The XDG variables move them."""

from pathlib import Path

import platformdirs

_APP = "onnxtop"


def cache_folder() -> Path:
    """Files that can be made again: built samples and compiled models."""
    return platformdirs.user_cache_path(_APP)


def config_folder() -> Path:
    """Files that the user may edit: preferences and themes."""
    return platformdirs.user_config_path(_APP)


def state_folder() -> Path:
    """Recovery snapshots and the list of recent models."""
    return platformdirs.user_state_path(_APP)

"""The saved files of each format version, and ways to look into JSON."""

import json
from pathlib import Path

VERSION_1 = Path(__file__).parent / "version-1"
"""Written or read by release 0.1.0. They stand for what users have kept, so they never change."""
FULL_SNAPSHOT = VERSION_1 / "suite-results" / "quantised.json"
"""Every field holds a value that is not its default."""
SMALL_SNAPSHOT = VERSION_1 / "small.json"


def places(value, path=()):
    """The path to every value in some JSON, and the value."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            yield from places(item, (*path, key))


def leaves(value):
    return {path: item for path, item in places(value) if not isinstance(item, dict | list)}


def edited(path, value, file=SMALL_SNAPSHOT):
    """The text of a snapshot with one value set."""
    document = parent = json.loads(file.read_text())
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return json.dumps(document)

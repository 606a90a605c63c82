"""Saving from the screen. The run goes on meanwhile, and a failed save can go elsewhere."""

import asyncio
import itertools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textual.app import App

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.files import NameTakenError, make_folder, write_new
from onnxtop.tui.screens.dialog import FolderPrompt
from onnxtop.tui.session import Session


async def save_somewhere(
    app: App[Any], session: Session, save: Callable[[Path], Path]
) -> Path | None:
    """Call `save` with the snapshot folder, then with those that the user names. For a worker."""

    def attempt(folder: Path) -> Path:
        path = Path(os.path.abspath(save(folder)))  # noqa: PTH100 (it must not follow links)
        session.snapshot_dir = folder
        session.saved.append(path)
        return path

    folder = session.snapshot_dir
    while True:
        try:
            return await asyncio.to_thread(attempt, folder)
        except InputError as error:
            home = os.path.expanduser("~")  # noqa: PTH111
            suggestion = tempfile.gettempdir() if str(folder) == home else home
            if not (answer := await app.push_screen_wait(FolderPrompt(str(error), suggestion))):
                return None
            folder = Path(os.path.expanduser(answer))  # noqa: PTH111


def save_picture(svg: str, folder: Path) -> Path:
    make_folder(folder)
    stem = time.strftime("onnxtop-%Y%m%d-%H%M%S")
    path = folder / f"{stem}.svg"
    for attempt in itertools.count(2):
        try:
            write_new(path, svg)
            break
        except NameTakenError:
            path = folder / f"{stem}-{attempt}.svg"
    return path

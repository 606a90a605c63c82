"""Saving from the screen. The run goes on meanwhile, and a failed save can go elsewhere."""

import asyncio
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textual.app import App

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import make_folder, save_under_fresh_name, write_new
from onnxtop.tui.screens.dialog import FolderPrompt


async def save_somewhere(
    app: App[Any], folder: Path, save: Callable[[Path], Path], then: Callable[[Path], None]
) -> None:
    """Call `save` with `folder`, or with others that the user names, and `then` with its file.

    Await it in the key's own action: a `q` right behind that key must wait for the file.
    """

    async def retry(answer: str | None) -> None:
        if answer:
            await save_somewhere(app, Path(os.path.expanduser(answer)), save, then)  # noqa: PTH111

    try:
        path = await asyncio.to_thread(save, folder)
    except InputError as error:
        home = os.path.expanduser("~")  # noqa: PTH111 (Path's raises for an unknown user)
        suggestion = tempfile.gettempdir() if str(folder) == home else home
        app.push_screen(FolderPrompt(str(error), suggestion), retry)
    else:
        then(path.absolute())


def save_picture(svg: str, folder: Path) -> Path:
    def save(name: str) -> Path:
        path = folder / f"{name}.svg"
        write_new(path, svg)
        return path

    make_folder(folder)
    return save_under_fresh_name(time.strftime("onnxtop-%Y%m%d-%H%M%S"), save)

"""Making keys that arrive together, as after a stalled link, act as if typed one by one."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from textual import events
from textual.app import App
from textual.message import Message

_USER_ACTIONS = (events.Key, events.Paste, events.MouseUp)
_QUIET_TURNS = 3
_PATIENCE_S = 0.5


class Typeahead:
    """Delivers each key once the one before it has taken effect.

    Textual routes a key by the focus of the moment, before earlier keys have moved it.
    """

    def __init__(self, app: App[Any], deliver: Callable[[Message], object]) -> None:
        self._app, self._deliver = app, deliver
        self._waiting: deque[Message] = deque()
        self._feeder: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return self._feeder is None or self._feeder.done()

    def add(self, message: Message) -> None:
        self._waiting.append(message)
        if self.is_idle:
            self._feeder = asyncio.create_task(self._feed())

    async def _feed(self) -> None:
        while self._waiting:
            self._deliver(message := self._waiting.popleft())
            if isinstance(message, _USER_ACTIONS):
                await self._wait_for_effect()

    async def _wait_for_effect(self) -> None:
        """Wait until the app has had no work for a few turns of the loop, or patience runs out.

        A message is in no queue while it is handled, so one quiet turn proves nothing.
        """
        quiet_turns, deadline = 0, time.monotonic() + _PATIENCE_S
        while quiet_turns < _QUIET_TURNS and time.monotonic() < deadline:
            await asyncio.sleep(0)
            quiet_turns = 0 if has_work(self._app) else quiet_turns + 1


def has_work(app: App[Any]) -> bool:
    """Whether a message is on its way to some part of the app, or a part has yet to start."""
    parts = (part for screen in app.screen_stack for part in screen.walk_children(with_self=True))
    return bool(app.message_queue_size) or any(
        part.message_queue_size or not part.is_running for part in parts
    )

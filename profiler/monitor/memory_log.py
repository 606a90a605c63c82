"""Putting together what a runner tells of memory."""

from msgspec.structs import replace

from onnxtop.profiler.frame import Allocator, Memory
from onnxtop.profiler.protocol.messages import Allocated, Weighed


class MemoryLog:
    def __init__(self) -> None:
        self._weighed: Weighed | None = None
        self._allocator: Allocator | None = None

    def take(self, message: Weighed | Allocated) -> None:
        """Of several sessions, the allocator with the highest peak stands for all."""
        if isinstance(message, Weighed):
            self._weighed = message
        elif not self._allocator or message.allocator.peak_bytes > self._allocator.peak_bytes:
            self._allocator = message.allocator

    def memory(self, resident_bytes: int | None) -> Memory | None:
        if not self._weighed:
            return None
        memory = replace(self._weighed.memory, allocator=self._allocator)
        if resident_bytes and (loaded_bytes := self._weighed.loaded_resident_bytes):
            return replace(memory, grown_bytes=max(resident_bytes - loaded_bytes, 0))
        return memory

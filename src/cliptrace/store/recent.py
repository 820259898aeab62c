"""A cache for things that hold segments, which no writer can delete until they are let go."""

import os
import threading
from collections.abc import Callable, Hashable

IDLE_S = 300.0


class Recent[T]:
    """Drops a value that has not been asked for in `IDLE_S`, or in twice that at the latest."""

    def __init__(self) -> None:
        self.clear()
        self._timer: threading.Timer | None = None
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.clear)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (value := self._young.get(key, self._old.get(key))) is None:
            value = make()
        self._young[key] = value
        if not (self._timer and self._timer.is_alive()):
            self._age_later()
        return value

    def clear(self) -> None:
        self._young: dict[Hashable, T] = {}
        self._old: dict[Hashable, T] = {}

    def _age_later(self) -> None:
        timer = threading.Timer(IDLE_S, self._age)
        timer.daemon = True
        timer.start()
        self._timer = timer

    def _age(self) -> None:
        self._old, self._young, self._timer = self._young, {}, None
        if self._old:
            self._age_later()

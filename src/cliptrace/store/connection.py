"""An SQLite connection that threads share, and that a fork does not."""

import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import ExitStack
from weakref import WeakSet


class Connection:
    """Hold `lock` while using `db`.

    SQLite keeps its file locks in the memory of the process, so a child that inherited one would
    believe that it held it. A fork therefore waits until no thread is in a transaction, and the
    child connects anew.
    """

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self.lock = threading.RLock()
        self.number = 0
        """How many times it has connected."""
        self._connect = connect
        self._db: sqlite3.Connection | None = None
        with _listing:
            _all.add(self)

    @property
    def db(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = self._connect()
            self.number += 1
        return self._db

    def close(self) -> None:
        with self.lock:
            if self._db is not None:
                self._db.close()
                self._db = None

    __del__ = close


_all: WeakSet[Connection] = WeakSet()
_listing = threading.RLock()
_held = ExitStack()


def _before_fork() -> None:
    _listing.acquire()
    for connection in list(_all):
        _held.enter_context(connection.lock)


def _after_fork() -> None:
    _held.close()
    _listing.release()


def _in_child() -> None:
    for connection in list(_all):
        connection.close()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)

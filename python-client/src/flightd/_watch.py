"""Learning without a call that a table has not changed, so that its mapped rows are current.

`table.watch` names a byte of a file that the server keeps locked until its next commit. The kernel
also releases the lock if the server dies, which a counter in shared memory could not show.
"""

import os
import sys
import threading
import time
import weakref
from dataclasses import dataclass

from flightd._call import Json
from flightd._errors import InvalidArgumentError, NotFoundError
from flightd._mapped_rows import MappedVersion
from flightd._session import Session

if sys.platform != "win32":
    import fcntl

# A handle that is read only once or twice makes no `table.watch` call.
_INITIAL_SKIP_COUNT = 2
_SKIP_COUNT_AFTER_REFUSAL = 1000
# Repeating `table.watch` renews the version's retention, and checks the credentials again.
_MAX_RENEWAL_SECONDS = 1.0
_EVICTION_INTERVAL_SECONDS = 2.0


class _LockFile:
    """The file that a server locks. All handles share one descriptor of it."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        status = os.fstat(self._descriptor)
        self.identity = status.st_dev, status.st_ino

    def is_locked(self, offset: int) -> bool:
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, offset)
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, offset)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


@dataclass(frozen=True, slots=True)
class _Watch:
    version: MappedVersion
    lock_file: _LockFile
    lock_offset: int
    deadline: float


class Watcher:
    """Tracks the version that one handle's `ref` resolves to."""

    def __init__(self, session: Session, ref: Json) -> None:
        self._session, self._ref = session, ref
        self._watch: _Watch | None = None
        self._skip_count = _INITIAL_SKIP_COUNT

    def get_cached_version(self) -> MappedVersion | None:
        """Return the current version if it is known without a call."""
        watch = self._watch
        if watch and time.monotonic() < watch.deadline and watch.lock_file.is_locked(watch.lock_offset):
            return watch.version
        return None

    def get_version(self) -> MappedVersion | None:
        """Return the current version, or None if this read must go over Flight."""
        return self.get_cached_version() or self._renew_watch()

    def evict_deleted_files(self) -> None:
        """Unmap the version if the server has deleted any of its mapped files."""
        if (watch := self._watch) and watch.version.has_deleted_file():
            self._watch = None

    def _renew_watch(self) -> MappedVersion | None:
        if self._skip_count > 0 or not self._session.shared_memory:
            self._skip_count -= 1
            return None
        previous, start_time = self._watch, time.monotonic()
        try:
            reply = self._session.action("table.watch", **self._ref)
        except NotFoundError, InvalidArgumentError:
            self._watch = None
            return None  # The read itself raises the error.
        if "lock" not in reply or (lock_file := _open_lock_file(reply["lock"])) is None:
            self._watch, self._skip_count = None, _SKIP_COUNT_AFTER_REFUSAL
            return None
        ref = {"name": self._ref["name"], "id": reply["id"], "version": reply["version"]}
        if previous and previous.version.ref == ref:
            version = previous.version
        else:
            version = MappedVersion(self._session, ref, reply["rows"], reply["bytes"])
        deadline = start_time + min(_MAX_RENEWAL_SECONDS, reply["retention"] / 4)
        self._watch = _Watch(version, lock_file, reply["lock"]["offset"], deadline)
        _register_for_eviction(self)
        return version


_lock_files: weakref.WeakValueDictionary[tuple[int, int], _LockFile] = weakref.WeakValueDictionary()
_watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()
_watchers_lock = threading.Lock()
_eviction_thread: threading.Thread | None = None


def _open_lock_file(lock: Json) -> _LockFile | None:
    """Return None if this process cannot open the server's file, as on another host."""
    if sys.platform == "win32":
        return None
    identity = lock["device"], lock["inode"]
    try:
        # The path is checked first, because opening something else, such as a device, could have effects.
        status = os.stat(lock["path"])
        if (status.st_dev, status.st_ino) != identity:
            return None
        lock_file = _lock_files.get(identity) or _LockFile(lock["path"])
    except OSError:
        return None
    return _lock_files.setdefault(identity, lock_file) if lock_file.identity == identity else None


def _register_for_eviction(watcher: Watcher) -> None:
    global _eviction_thread
    with _watchers_lock:
        _watchers.add(watcher)
        if _eviction_thread is None:
            _eviction_thread = threading.Thread(target=_run_eviction, name="flightd-unmap", daemon=True)
            _eviction_thread.start()


def _run_eviction() -> None:
    """A mapping keeps a deleted file's disk space, so idle handles are checked too."""
    while _evict_deleted_files():
        time.sleep(_EVICTION_INTERVAL_SECONDS)


def _evict_deleted_files() -> bool:
    """Return whether any watcher is left to check."""
    global _eviction_thread
    with _watchers_lock:
        watchers = [watcher for watcher in _watchers if watcher._watch]
        if not watchers:
            _eviction_thread = None
    for watcher in watchers:
        watcher.evict_deleted_files()
    return bool(watchers)


def _reset_after_fork() -> None:
    """A child has no eviction thread, so it must not keep its parent's mappings."""
    global _watchers_lock, _eviction_thread
    _watchers_lock, _eviction_thread = threading.Lock(), None
    for watcher in _watchers:
        watcher._watch = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)

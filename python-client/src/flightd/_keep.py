"""Keeping versions readable for as long as something in this process means to read them."""

import atexit
import contextlib
import copy
import heapq
import itertools
import os
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace

from flightd._call import Json
from flightd._errors import DeadlineExceededError, Error, NotFoundError, UnavailableError
from flightd._session import Session, ref_of

_TIMEOUT = 5.0
# Most reads are over by then, and cost no call.
_FIRST_RENEWAL = 0.25

type _LeaseKey = tuple[Session, str, int]


@dataclass(eq=False)
class Lease:
    """One version, which a background thread renews until this object is garbage collected."""

    session: Session
    ref: Json
    # A quarter of the server's retention time, once the server has been asked.
    interval: float | None = None

    def get_key(self) -> _LeaseKey:
        """Return what identifies the version among all servers."""
        return self.session, self.ref["id"], self.ref["version"]


_leases: weakref.WeakValueDictionary[_LeaseKey, Lease] = weakref.WeakValueDictionary()
_owners: weakref.WeakKeyDictionary[object, Lease] = weakref.WeakKeyDictionary()
# A heap of (due time, tie breaker, lease).
_schedule: list[tuple[float, int, weakref.ref[Lease]]] = []
_counter = itertools.count()
_changed = threading.Condition()
_thread: threading.Thread | None = None
_exiting = False


def acquire_lease(session: Session, ref: Json) -> Lease:
    """Return the lease of the version that `ref` names. All holders of one version share one lease."""
    with _changed:
        lease = _leases.get((session, ref["id"], ref["version"]))
        if lease is None:
            lease = Lease(session, ref_of(ref))
            _leases[lease.get_key()] = lease
            _schedule_renewal(weakref.ref(lease), time.monotonic() + _FIRST_RENEWAL)
        return lease


def keep(owner: object, session: Session, ref: Json) -> None:
    """Renew the version that `ref` names, in the background, until `owner` is freed or released."""
    with _changed:
        _owners[owner] = acquire_lease(session, ref)


def release(owner: object) -> None:
    """Stop renewing for `owner`."""
    with _changed:
        _owners.pop(owner, None)


@contextlib.contextmanager
def kept_readable(session: Session, ref: Json) -> Iterator[Lease]:
    """Renew a version for the length of a block."""
    lease = acquire_lease(session, ref)
    yield lease


def _schedule_renewal(lease: weakref.ref[Lease], due: float) -> None:
    global _thread
    with _changed:
        if _exiting:
            return
        heapq.heappush(_schedule, (due, next(_counter), lease))
        if _thread is None:
            _thread = threading.Thread(target=_run_renewals, name="flightd-keep", daemon=True)
            _thread.start()
        elif _schedule[0][2] is lease:
            _changed.notify()


def _run_renewals() -> None:
    global _thread
    # After a server fails to answer, its other leases wait too, so that they do not delay those of other servers.
    retry_times: dict[tuple[str, ...], float] = {}
    while True:
        with _changed:
            while _schedule and _schedule[0][2]() is None:
                heapq.heappop(_schedule)
            if not _schedule:
                _thread = None
                return
            if (delay := _schedule[0][0] - time.monotonic()) > 0:
                _changed.wait(delay)
                continue
            reference = heapq.heappop(_schedule)[2]
        if (due := _renew_lease(reference(), retry_times)) is not None:
            _schedule_renewal(reference, due)


def _renew_lease(lease: Lease | None, retry_times: dict[tuple[str, ...], float]) -> float | None:
    """Return when the next renewal is due, or None if there is none. The holder's next read reports any error."""
    if lease is None:
        return None
    # A renewal must not keep the embedded server of a closed client running. The copy holds it only meanwhile.
    directory = lease.session.directory
    if directory and directory.is_closed:
        return time.monotonic() + _TIMEOUT
    session = replace(lease.session, retries=0, timeout=_TIMEOUT, directory=copy.copy(directory))
    if (retry_time := retry_times.get(session.uris, 0.0)) > time.monotonic():
        return retry_time
    try:
        session.action("describe", **lease.ref)
        lease.interval = lease.interval or session.action("server.info")["retention"] / 4
    except NotFoundError:
        with _changed:
            _leases.pop(lease.get_key(), None)
        return None
    except UnavailableError, DeadlineExceededError:
        retry_times[session.uris] = time.monotonic() + min(lease.interval or _TIMEOUT, _TIMEOUT)
        return retry_times[session.uris]
    except Error:
        pass
    return time.monotonic() + (lease.interval or _TIMEOUT)


@atexit.register
def _stop() -> None:
    """Python kills a thread that returns from gRPC while it exits, which can abort the process."""
    global _exiting
    with _changed:
        _exiting = True
        _schedule.clear()
        _changed.notify()
        thread = _thread
    if thread is not None:
        thread.join(2 * _TIMEOUT)


def _forget_parent() -> None:
    """A fork has no thread, and perhaps a lock that is held. The parent goes on renewing."""
    global _changed, _thread
    _changed, _thread = threading.Condition(), None
    _schedule.clear()
    _leases.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)

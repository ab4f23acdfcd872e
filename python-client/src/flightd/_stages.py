"""Writes that are uploaded in parts, and then committed at once."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import pyarrow as pa

from flightd._call import Json
from flightd._errors import Error
from flightd._inputs import Source
from flightd._session import Session, guard_of, new_token, present


def stage(session: Session, request: Json, source: Source) -> str:
    """Upload without committing, and return the stage."""
    failures: list[BaseException] = []

    def until_failure() -> Iterator[pa.RecordBatch]:
        try:
            yield from source.batches()
        except GeneratorExit:
            raise
        except BaseException as failure:
            failures.append(failure)

    # pyarrow cannot cancel an upload, so even a failed one makes a stage. Learn its name, and free it.
    staged = str(session.put({**request, "commit": "stage"}, replace(source, batches=until_failure))["stage"])
    if failures:
        abort(session, [staged])
        raise failures[0]
    return staged


def abort(session: Session, stages: Sequence[str]) -> None:
    """Free stages now, if the server can be reached, and not only when they expire."""
    with contextlib.suppress(Error):
        session.action("abort", stages=stages)


class ArrayCommit:
    """Changes to any number of arrays, which are one commit when the `with` block ends without an error."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._changes: list[Json] = []
        self._stages: list[str] = []

    def __enter__(self) -> Self:
        return self

    def add(self, change: Json, *pieces: Source) -> None:
        """Upload the pieces for one item of `array.commit`. If that fails, the item is left out."""
        request = {"op": "array.write", **{key: change.get(key) for key in ("name", "create", "shape")}}
        stages = []
        for source in pieces:
            stages.append(stage(self._session, request, source))
            self._stages.append(stages[-1])
        self._changes.append(present({**change, "stages": stages or None}))

    def add_staged(self, change: Json, stages: Sequence[str]) -> None:
        """Add an item of `array.commit` whose pieces others have staged."""
        self._stages += stages
        self._changes.append({**change, "stages": stages})

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._session.ask((), "array.commit", arrays=self._changes, token=new_token())
                used = {staged for change in self._changes for staged in change.get("stages", ())}
                self._stages = [staged for staged in self._stages if staged not in used]
        finally:
            if self._stages:
                abort(self._session, self._stages)


def onto(description: Json) -> Json:
    """The fields of a change that commits only onto the version described."""
    return {"name": description["name"], **guard_of(description)}

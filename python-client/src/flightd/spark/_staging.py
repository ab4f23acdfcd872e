"""Writing from many tasks in one transaction.

Each task stages its rows, which nobody can see. Spark reports one attempt of each task to the
driver, which commits those stages together; the stages of other attempts expire.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from flightd import _stages
from flightd._call import Json
from flightd._errors import Error
from flightd._inputs import source_of
from flightd._session import Session, new_token
from flightd._stages import abort
from flightd.spark._types import convert


def stage(session: Session, request: Json, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> str:
    """Upload without committing, and return the stage."""
    source = source_of(pa.RecordBatchReader.from_batches(schema, (convert(batch, schema) for batch in batches)))
    return _stages.stage(session, request, source)


def commit(session: Session, op: str, stages: Sequence[str], token: str | None = None, **fields: object) -> None:
    """Commit stages, or else free them. A repeat with the same `token` commits nothing."""
    try:
        session.action(op, retry=True, stages=stages, token=token or new_token(), **fields)
    except Error:
        abort(session, stages)
        raise
    if token:
        abort(session, stages)

"""Documents packed into sequences of one length.

An epoch is one stream of tokens: the documents in their shuffled order, each followed by `eos`, and then `eos` without
end. Sequence i is the i-th `length` tokens of it, so any process can make any sequence.
"""

import bisect
import os
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from flightd._call import Json
from flightd._errors import InvalidArgumentError
from flightd._shuffle import Indices
from flightd._training.batches import ToNumPy, as_value, dense, is_ragged
from flightd._training.items import Items, TableRows
from flightd._training.runs import interleave, starts_of

POSITIONS = "position_ids"
# Documents are shuffled and measured this many at a time. Only where each such group starts is remembered.
_GROUP = 1 << 14
_GROUPS_KEPT = 4


def separators(schema: pa.Schema, columns: list[str] | None, eos: float | Mapping[str, float] | None) -> dict[str, Any]:
    """The columns to pack, and the value that ends a document in each."""
    if eos is None:
        raise InvalidArgumentError("pack needs eos, the token that ends each document")
    lists = [field.name for field in schema if is_ragged(field.type)]
    names = columns or (list(eos) if isinstance(eos, Mapping) else lists)
    if not names or not set(names) <= set(lists):
        raise InvalidArgumentError(f"only lists can be packed, not all of {names}; the table's are {lists}")
    given = eos if isinstance(eos, Mapping) else dict.fromkeys(names[:1], eos)
    if set(given) != set(names):
        raise InvalidArgumentError(f"choose one of {names} with columns, or give eos as a dict with a value for each")
    if POSITIONS in names:
        raise InvalidArgumentError(f"the positions that packing makes would hide the column {POSITIONS!r}")
    for name in names:
        dtype = schema.field(name).type.value_type
        if not (pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_boolean(dtype)):
            raise InvalidArgumentError(f"only lists of numbers can be packed, and {name!r} has lists of {dtype}")
    return {name: given[name] for name in names}


class Packed(Items):
    """Sequences of `length` tokens, with the position of each in its document or, if that began earlier, its row."""

    fills = True

    def __init__(
        self, documents: TableRows, length: int, eos: Mapping[str, Any], arrays: ToNumPy, *, whole_only: bool
    ) -> None:
        """With `whole_only`, a short last sequence is left out."""
        self._documents, self._length = documents, length
        self._eos = {}
        for field in documents.schema:
            dtype = arrays.wanted(field.name, field.type) or np.dtype(field.type.value_type.to_pandas_dtype())
            self._eos[field.name] = as_value("eos", eos[field.name], dtype, field.name)
        first, *others = eos
        lengths = documents.source.all_lengths(first)
        for name in others:
            differing = lengths != documents.source.all_lengths(name)
            if differing[slice(None) if documents.selected is None else documents.selected].any():
                raise InvalidArgumentError(f"{first!r} and {name!r} cannot be packed together: their lengths differ")
        self._lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
        self._tokens = documents.size + int(
            (lengths if documents.selected is None else lengths[documents.selected]).sum()
        )

        types = {**{name: value.dtype for name, value in self._eos.items()}, POSITIONS: np.dtype(np.int64)}
        self.schema = pa.schema({name: pa.list_(pa.from_numpy_dtype(kind), length) for name, kind in types.items()})
        self.size = self._tokens // length if whole_only else -(-self._tokens // length)
        self.weight = length * sum(kind.itemsize for kind in types.values())
        self.patient = documents.patient
        self._streams: dict[tuple[int, int], _Stream] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_streams": {}}

    def __str__(self) -> str:
        return f"{self._documents} packed by {self._length:,}"

    def identity(self) -> Json:
        return {**self._documents.identity(), "pack": self._length, "tokens": self._tokens}

    def pick(self, epoch: int, places: Indices) -> Indices:
        return places

    def rows(self, epoch: int, picked: Indices) -> Indices:
        rows = self._pieces(epoch, picked)[0]
        rows = rows[rows >= 0]
        return rows[np.sort(np.unique(rows, return_index=True)[1])]

    def fetch(self, epoch: int, picked: Indices) -> pa.Table:
        rows, skips, counts, ends = self._pieces(epoch, picked)
        real = rows >= 0
        columns = []
        slices = self._documents.source.slices(rows[real], skips[real], counts[real])
        for (name, eos), values in zip(self._eos.items(), slices, strict=True):
            tokens = dense(values, name, eos.dtype, copy=False)
            columns.append(interleave((tokens, starts_of(counts), counts), (np.full(self._length, eos), 0, ends)))
        # Filling is a series of empty documents.
        ramp, zeros = np.arange(self._length), np.zeros(self._length, np.int64)
        columns.append(interleave((ramp, 0, (counts + ends) * real), (zeros, 0, ends * ~real)))
        lists = [pa.FixedSizeListArray.from_arrays(column, self._length) for column in columns]
        return pa.Table.from_arrays(lists, schema=self.schema)

    def _pieces(self, epoch: int, sequences: Indices) -> tuple[Indices, Indices, Indices, Indices]:
        """Sequences as pieces: a row, or -1 for filling; its tokens to skip, and to take; and the `eos` that follow."""
        first = np.minimum(sequences * self._length, self._tokens)
        last = np.minimum(first + self._length, self._tokens)
        rows, starts, stops = self._stream(epoch).around(first[first < last], last[first < last])
        head = np.searchsorted(stops, first, side="right")
        documents = np.where(first < last, np.searchsorted(starts, last) - head, 0)
        filling = self._length - (last - first)

        sizes = documents + (filling > 0)
        sequence = np.repeat(np.arange(len(sequences)), sizes)
        within = np.arange(len(sequence)) - starts_of(sizes)[sequence]
        real = within < documents[sequence]
        pieces = np.zeros((4, len(sequence)), np.int64)
        pieces[0], pieces[3] = -1, filling[sequence]
        sequence, document = sequence[real], head[sequence[real]] + within[real]
        start, stop = np.maximum(starts[document], first[sequence]), np.minimum(stops[document], last[sequence])
        ended = stop == stops[document]
        pieces[:, real] = rows[document], start - starts[document], stop - start - ended, ended
        return pieces[0], pieces[1], pieces[2], pieces[3]

    def _stream(self, epoch: int) -> _Stream:
        # By process, since a fork may copy a lock that is held.
        key = os.getpid(), epoch
        stream = self._streams.get(key) or _Stream(self._documents, self._lengths, epoch)
        self._streams = {key: stream}
        return stream


class _Stream:
    """Where the documents lie in one epoch's tokens. It measures them only as far as it is asked."""

    def __init__(self, documents: TableRows, lengths: Indices, epoch: int) -> None:
        self._documents, self._lengths, self._epoch = documents, lengths, epoch
        self._starts = [0]
        self._kept: dict[int, Indices] = {}
        self._lock = threading.Lock()

    def around(self, first: Indices, last: Indices) -> Indices:
        """The rows, first tokens and ends, in order, of the documents in and around the ranges [first, last)."""
        if not len(first):
            return np.empty((3, 0), np.int64)
        with self._lock:
            while self._starts[-1] < last.max():
                self._starts.append(int(self._group(len(self._starts) - 1)[2, -1]))
            ranges = {
                (bisect.bisect_right(self._starts, start) - 1, bisect.bisect_left(self._starts, stop))
                for start, stop in zip(first.tolist(), last.tolist(), strict=True)
            }
            groups = [self._group(number) for number in sorted({n for span in ranges for n in range(*span)})]
        return groups[0] if len(groups) == 1 else np.concatenate(groups, axis=1)

    def _group(self, number: int) -> Indices:
        if number not in self._kept:
            places = np.arange(number * _GROUP, min((number + 1) * _GROUP, self._documents.size))
            rows = self._documents.pick(self._epoch, places)
            sizes = self._lengths[rows].astype(np.int64) + 1
            stops = self._starts[number] + np.cumsum(sizes)
            if len(self._kept) == _GROUPS_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[number] = np.stack([rows, stops - sizes, stops])
        return self._kept[number]

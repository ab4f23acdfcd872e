"""Several loaders' items, blended by weight."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from flightd._call import Json
from flightd._errors import InvalidArgumentError
from flightd._shuffle import Indices
from flightd._training.items import Items


class Mixed(Items):
    """An epoch has a fixed count of each part's items, spread evenly, and all of the scarcest for its weight.

    Where a part has several such counts of items, successive epochs take successive ones before it is shuffled again.
    An item is picked as the part's own number for it, times the number of parts, plus the part's.
    """

    def __init__(self, parts: Sequence[Items], weights: Sequence[float]) -> None:
        if len(weights) != len(parts) or not all(0 <= weight < math.inf for weight in weights) or not any(weights):
            raise InvalidArgumentError(f"{len(parts)} loaders need as many weights, some above 0, not {list(weights)}")
        shares = [(part, Fraction(float(weight))) for part, weight in zip(parts, weights, strict=True) if weight]
        scale = min(part.size / share for part, share in shares)
        self._parts = [part for part, _ in shares]
        self._counts = [round(scale * share) for _, share in shares]
        if not all(self._counts):
            sizes = [part.size for part in parts]
            raise InvalidArgumentError(f"the weights {list(weights)} leave one of {sizes} rows with none in an epoch")
        self.schema = _common([part.schema for part in parts])
        self.size = sum(self._counts)
        self.weight = max(part.weight for part in self._parts)
        self.fills = parts[0].fills
        self.patient = all(part.patient for part in parts)
        if any(part.fills != self.fills for part in parts):
            raise InvalidArgumentError("either all the loaders of a mix must pack, or none")

    def __str__(self) -> str:
        return " and ".join(f"{n / self.size:.0%} {part}" for part, n in zip(self._parts, self._counts, strict=True))

    def identity(self) -> Json:
        return {"mix": [{**part.identity(), "count": n} for part, n in zip(self._parts, self._counts, strict=True)]}

    def pick(self, epoch: int, places: Indices) -> Indices:
        picked, parts = np.empty_like(places), len(self._parts)
        beyond = places >= self.size
        if beyond.any():
            first = self._parts[0]
            picked[beyond] = first.pick(self._round(0, epoch)[0], np.full(beyond.sum(), first.size)) * parts
        (open_,) = np.nonzero(~beyond)
        places, left = places[open_], self.size
        for i, (part, count) in enumerate(zip(self._parts, self._counts, strict=True)):
            # The part has every place at which its share of the places so far reaches a whole number.
            before = _scaled(places, count, left)
            own = _scaled(places + 1, count, left) > before
            own_epoch, skipped = self._round(i, epoch)
            picked[open_[own]] = part.pick(own_epoch, skipped + before[own]) * parts + i
            open_, places, left = open_[~own], (places - before)[~own], left - count
        return picked

    def fetch(self, epoch: int, picked: Indices) -> pa.Table:
        tables, places = [], []
        for i, where, own in self._by_part(picked):
            table = self._parts[i].fetch(self._round(i, epoch)[0], own)
            tables.append(table.select(self.schema.names).cast(self.schema))
            places.append(where)
        return _reordered(tables, np.argsort(np.concatenate(places)))

    def lengths(self, picked: Indices) -> Indices:
        lengths = np.empty_like(picked)
        for i, where, own in self._by_part(picked):
            lengths[where] = self._parts[i].lengths(own)
        return lengths

    def rows(self, epoch: int, picked: Indices) -> Indices:
        raise InvalidArgumentError("a batch of a mix has rows of several tables, so it has no row numbers")

    def _round(self, i: int, epoch: int) -> tuple[int, int]:
        """Which of a part's own epochs an epoch draws from, and how many of its items earlier ones drew."""
        own_epoch, earlier = divmod(epoch, self._parts[i].size // self._counts[i])
        return own_epoch, earlier * self._counts[i]

    def _by_part(self, picked: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        own, part = np.divmod(picked, len(self._parts))
        for i in np.unique(part).tolist():
            (where,) = np.nonzero(part == i)
            yield i, where, own[where]


def _scaled(values: Indices, numerator: int, denominator: int) -> Indices:
    """`values * numerator // denominator`, for values that lie near each other but whose products would overflow."""
    least = int(values.min(initial=denominator))
    whole, rest = divmod(least * numerator, denominator)
    return whole + (rest + (values - least) * numerator) // denominator


def _common(schemas: Sequence[pa.Schema]) -> pa.Schema:
    if any(sorted(schema.names) != sorted(schemas[0].names) for schema in schemas):
        raise InvalidArgumentError(f"the loaders of a mix need the same columns, not {[s.names for s in schemas]}")
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidArgumentError(f"the loaders of a mix need columns of like types: {error}") from None


def _reordered(tables: Sequence[pa.Table], order: Indices) -> pa.Table:
    joined = pa.concat_tables(tables)
    try:
        return joined.take(order)
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:
        # `take` knows no views, and cannot join dictionaries that outgrow their indices.
        return pa.concat_tables(joined.slice(row, 1) for row in order.tolist())

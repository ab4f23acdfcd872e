"""A table as a lazy Polars frame. This module is imported only when one is asked for."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from flightd._pushdown import Column, Pushdown, UnsupportedError
from flightd._scanner import grouped

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_JUNCTIONS = {"And": "AND", "LogicalAnd": "AND", "Or": "OR", "LogicalOr": "OR"}

# It takes the columns, what to filter by, and the row at which to stop.
Scan = Callable[[list[str] | None, Pushdown, int | None], pa.RecordBatchReader]


def lazy_frame(schema: pa.Schema, scan: Scan) -> pl.LazyFrame:
    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        pushdown = Pushdown(schema)
        if predicate is not None and rows is None:
            _Translation(pushdown).add(predicate)
        for table in grouped(scan(columns, pushdown, rows)):
            frame = pl.DataFrame(table)
            yield frame if predicate is None else frame.filter(predicate)

    return register_io_source(frames, schema=pl.DataFrame(pa.Table.from_batches([], schema)).schema)


class _Translation:
    """Reads an expression's JSON. Polars may change that form: what is not recognised is not pushed down."""

    def __init__(self, pushdown: Pushdown) -> None:
        self._pushdown = pushdown
        # By their JSON, which does not hold every value exactly.
        self._literals: dict[str, pl.Expr] = {}

    def add(self, predicate: pl.Expr) -> None:
        try:
            self._find_literals(predicate)
            parts = list(_conjuncts(_tree(predicate)))
        except pl.exceptions.PolarsError, RecursionError:
            return
        self._pushdown.add(parts, self._condition)

    def _find_literals(self, expression: pl.Expr) -> None:
        if expression.meta.is_literal():
            self._literals[repr(_tree(expression))] = expression
        for argument in expression.meta.pop():
            self._find_literals(argument)

    def _condition(self, node: Any) -> str:
        match node:
            case {"BinaryExpr": {"left": left, "op": str(op), "right": right}} if op in _JUNCTIONS:
                return f"({self._condition(left)} {_JUNCTIONS[op]} {self._condition(right)})"
            case {"BinaryExpr": {"left": left, "op": str(op), "right": right}} if op in _COMPARISONS:
                return self._compare(left, _COMPARISONS[op], right)
            case {"Function": {"input": [first, *rest], "function": {"Boolean": test}}}:
                return self._test(test, first, rest)
            case {"Function": {"input": [text, piece], "function": {"StringExpr": test}}}:
                return self._text_test(test, self._column(text), self._literal(piece).as_py())
        return self._column(node).truth()

    def _test(self, test: Any, first: Any, rest: list[Any]) -> str:
        match test, rest:
            case "Not", []:
                return f"NOT ({self._condition(first)})"
            case "IsNull", []:
                return f"{self._column(first).sql} IS NULL"
            case "IsNotNull", []:
                return f"{self._column(first).sql} IS NOT NULL"
            case {"IsIn": {"nulls_equal": False}}, [items] if hasattr(values := self._literal(items), "values"):
                return self._pushdown.among(self._column(first), values.values)
            case {"IsBetween": {"closed": closed}}, [low, high]:
                above = self._compare(first, ">=" if closed in ("Both", "Left") else ">", low)
                below = self._compare(first, "<=" if closed in ("Both", "Right") else "<", high)
                return f"({above} AND {below})"
        raise UnsupportedError

    def _text_test(self, test: Any, column: Column, piece: Any) -> str:
        match test, piece:
            case "StartsWith", str():
                return self._pushdown.contains(column, [piece, ""])
            case "EndsWith", str():
                return self._pushdown.contains(column, ["", piece])
            case {"Contains": {"literal": literal}}, str() if literal or piece.replace(" ", "").isalnum():
                return self._pushdown.contains(column, ["", piece, ""])
        raise UnsupportedError

    def _compare(self, left: Any, op: str, right: Any) -> str:
        left, right = (self._literal(side) if "Literal" in side else self._column(side) for side in (left, right))
        return self._pushdown.compare(left, op, right, nan_is_greatest=True)

    def _column(self, node: Any) -> Column:
        match node:
            case {"Column": str(name)}:
                return self._pushdown.row.field(name)
            case {"Function": {"input": [of], "function": {"StructExpr": {"FieldByName": str(name)}}}}:
                return self._column(of).field(name)
            case {"Function": {"input": [of], "function": {"ListExpr": "Length"} | {"StringExpr": "LenChars"}}}:
                return self._column(of).length()
        raise UnsupportedError

    def _literal(self, node: Any) -> pa.Scalar:
        # Infinities and NaN are all null in JSON, and so cannot be told apart.
        if (literal := self._literals.get(repr(node))) is None or ": None}" in repr(node):
            raise UnsupportedError
        values = pl.select(literal).to_arrow().column(0)
        if len(values) != 1 or not values[0].is_valid:
            raise UnsupportedError
        return values[0]


def _tree(expression: pl.Expr) -> Any:
    return json.loads(expression.meta.serialize(format="json"))


def _conjuncts(node: Any) -> Iterator[Any]:
    match node:
        case {"BinaryExpr": {"left": left, "op": "And" | "LogicalAnd", "right": right}}:
            yield from _conjuncts(left)
            yield from _conjuncts(right)
        case _:
            yield node

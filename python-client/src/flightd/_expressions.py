"""Reading the `pyarrow.compute.Expression` that DuckDB passes to a dataset."""

import ctypes
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from flightd._pushdown import Column, Pushdown, UnsupportedError

_COMPARISONS = {"equal": "=", "not_equal": "<>", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_JUNCTIONS = {"and_kleene": " AND ", "or_kleene": " OR "}

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


# A _Call, a pa.Scalar, or the path of a column or a field as a tuple of names.
_Node = Any


@dataclass
class _Call:
    function: str
    args: list[_Node] = field(default_factory=list)
    options: pa.StructScalar | None = None


def push_down(expression: pc.Expression, schema: pa.Schema) -> tuple[Pushdown, set[str] | None]:
    """What the server can do of a filter, and the columns that the filter reads, if they are known."""
    pushdown = Pushdown(schema)
    try:
        root, columns = _parse(expression)
    except UnsupportedError, pa.ArrowException:
        pushdown.complete = False
        return pushdown, None
    pushdown.add(_joined(root, "and_kleene"), lambda part: _translate(pushdown, part))
    return pushdown, columns


def _parse(expression: pc.Expression) -> tuple[_Node, set[str]]:
    """An expression can be looked into only as it is pickled: a row of literals, with the tree in its metadata."""
    values = pa.ipc.open_file(expression.__reduce__()[1][0]).get_batch(0)
    calls, columns = [_Call("")], set()
    entries = _metadata(values.schema)
    for key, value in entries:
        if key == "call":
            calls.append(_Call(value))
        elif key == "options":
            calls[-1].options = values[int(value)][0]
        elif key == "end":
            calls[-2].args.append(calls.pop())
        elif key == "literal":
            calls[-1].args.append(values[int(value)][0])
        elif key in ("field_ref", "nested_field_ref"):
            path = (value,) if key == "field_ref" else tuple(next(entries)[1] for _ in range(int(value)))
            calls[-1].args.append(path)
            columns.add(path[0])
        else:
            raise UnsupportedError
    return calls[0].args[0], columns


def _metadata(schema: pa.Schema) -> Iterator[tuple[str, str]]:
    """A schema's metadata with its repeated keys, which `schema.metadata` drops and the C interface keeps."""
    capsule = schema.__arrow_c_schema__()
    _format, _name, address = (ctypes.c_size_t * 3).from_address(_capsule_pointer(capsule, b"arrow_schema"))

    def read(size: int) -> bytes:
        nonlocal address
        address += size
        return ctypes.string_at(address - size, size)

    def number() -> int:
        return int.from_bytes(read(4), sys.byteorder)

    texts = [read(number()).decode() for _ in range(2 * number())]
    return zip(texts[::2], texts[1::2], strict=True)


def _joined(node: _Node, function: str) -> Iterator[_Node]:
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, _Call) and node.function == function:
            pending += reversed(node.args)
        else:
            yield node


def _translate(pushdown: Pushdown, node: _Node) -> str:
    def operand(arg: _Node) -> Column | pa.Scalar:
        return arg if isinstance(arg, pa.Scalar) else column(arg)

    def column(arg: _Node) -> Column:
        if not isinstance(arg, tuple):
            raise UnsupportedError
        found = pushdown.row
        for name in arg:
            found = found.field(name)
        return found

    match node:
        case _Call(function) if function in _JUNCTIONS:
            parts = (_translate(pushdown, part) for part in _joined(node, function))
            return f"({_JUNCTIONS[function].join(parts)})"
        case _Call("invert", [inner]):
            return f"NOT ({_translate(pushdown, inner)})"
        case _Call(function, [left, right]) if function in _COMPARISONS:
            return pushdown.compare(operand(left), _COMPARISONS[function], operand(right), nan_is_greatest=False)
        case _Call("is_valid", [of]):
            return f"{column(of).sql} IS NOT NULL"
        case _Call("is_null", [of], options) if options is None or not options["nan_is_null"].as_py():
            return f"{column(of).sql} IS NULL"
        case _Call("is_in", [of], options) if options is not None and options["null_matching_behavior"].as_py() < 2:
            return f"({pushdown.among(column(of), options['value_set'].values)}) IS TRUE"
        # This is how DuckDB writes IN.
        case _Call("if_else", [_Call("is_valid", [tuple() as tested]), _Call("is_in", [tuple() as of], options), null]):
            if options is not None and tested == of and isinstance(null, pa.Scalar) and not null.is_valid:
                return pushdown.among(column(of), options["value_set"].values)
    return column(node).truth()

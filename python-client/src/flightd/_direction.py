"""The check that HyperANF's default direction is not applied to an undirected graph."""

from flightd._errors import InvalidArgumentError
from flightd._table import Table

# From this many edges, it is no chance that all ascend or all descend.
_MIN_ORDERED_EDGES = 16


def check_edge_order(ascending_count: int, descending_count: int) -> None:
    """Raise if all edges go one way by id, which is how a file lists each undirected edge once."""
    edge_count = ascending_count + descending_count
    if edge_count >= _MIN_ORDERED_EDGES and edge_count in (ascending_count, descending_count):
        order = "from a smaller id to a larger one" if ascending_count else "from a larger id to a smaller one"
        raise InvalidArgumentError(
            f"all {edge_count:,} edges go {order}, as when each edge of an undirected graph is listed once; "
            'pass direction="both" if it is undirected, and otherwise direction="in" or direction="out"'
        )


def check_table_edge_order(edges: Table, source: str, target: str) -> None:
    """Apply `check_edge_order` to a table, which the server scans."""
    left, right = ('"' + name.replace('"', '""') + '"' for name in (source, target))
    try:
        counts = [len(edges.filter(f"{left} {operator} {right}")) for operator in "<>"]
    except InvalidArgumentError:
        return  # hll.anf explains what is wrong with the columns
    check_edge_order(*counts)

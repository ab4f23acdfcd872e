"""Compares HyperANF on Spark with HyperANF in the server."""

import numpy as np
import pytest


def assert_same_anf(got, want):
    """Compares two runs of HyperANF, each given as its sketches, its table and its statistics."""

    def registers(sketches):
        table = sketches.scan(sketches=True).read_all().sort_by("key")
        lg_k = sketches.lg_k
        for key, sketch in zip(*table.select(["key", "sketch"]).to_pydict().values(), strict=True):
            if sketch[7] & 3 == 2:
                yield key, {i: value for i, value in enumerate(sketch[40:]) if value}
            else:
                coupons = sorted(np.frombuffer(sketch, "<u4", offset=4 * sketch[0]).tolist())
                yield key, {coupon % 2**lg_k: coupon >> 26 for coupon in coupons}

    assert dict(registers(got[0])) == dict(registers(want[0]))
    ours, theirs = got[1].to_arrow(), want[1].to_arrow()
    assert ours.schema.names == theirs.schema.names and ours["key"] == theirs["key"]
    for column in theirs.schema.names[1:]:
        np.testing.assert_allclose(ours[column], theirs[column], rtol=1e-9, err_msg=column)
    assert got[2] == {key: pytest.approx(value) for key, value in want[2].items()}

"""A table with every kind of column that a condition can use, and random conditions on it."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

ZONE = "Europe/Berlin"
SPRING = dt.datetime(2024, 3, 31)  # the clocks go forward at 01:00 UTC
FLOATS = [0.0, -0.0, 0.1, 0.5, 1.0, -2.5, 3.0, 1e30, float("inf"), float("-inf"), float("nan"), -float("nan")]
WORDS = ["", "a", "ab", "abc", "b", "Ab", "a%c", "a_c", "it's", "añb", "日本語", "a\nc", "x" * 70 + "a", "x" * 70 + "b"]
MOMENTS = [SPRING + dt.timedelta(hours=h, microseconds=us) for h in (-25, -1, 0, 1, 2, 22, 24) for us in (0, 1)]
DECIMALS = [Decimal(text) for text in ("0", "0.10", "0.50", "-2.50", "3", "1", "99.99")]
DAYS = [dt.date(1969, 12, 31), *(SPRING.date() + dt.timedelta(days) for days in (-1, 0, 1, 7))]

COLUMNS = {
    "i8": (pa.int8(), [-128, -3, 0, 1, 3, 127]),
    "u16": (pa.uint16(), [0, 1, 3, 40_000, 65_535]),
    "i32": (pa.int32(), [-(2**31), -3, 0, 1, 2, 3, 7, 2**31 - 1]),
    "i64": (pa.int64(), [-(2**63), -3, 0, 1, 3, 2**53, 2**63 - 1]),
    "u64": (pa.uint64(), [0, 1, 3, 2**63, 2**64 - 1]),
    "d32": (pa.decimal32(6, 2), DECIMALS),
    "d128": (pa.decimal128(30, 3), [*DECIMALS, Decimal("-12345678901234567890123.456"), Decimal(10**22)]),
    "f32": (pa.float32(), FLOATS),
    "f64": (pa.float64(), FLOATS),
    "s": (pa.string(), WORDS),
    "large": (pa.large_string(), WORDS),
    "viewed": (pa.string_view(), WORDS),
    "coded": (pa.dictionary(pa.int8(), pa.string()), WORDS),
    "ok": (pa.bool_(), [True, False]),
    "day": (pa.date32(), DAYS),
    "wall": (pa.timestamp("us"), MOMENTS),
    "coarse": (pa.timestamp("ms"), MOMENTS[::2]),
    "zoned": (pa.timestamp("us", ZONE), MOMENTS),
    "clock": (pa.time64("us"), [dt.time(0), dt.time(9, 30), dt.time(9, 30, 0, 1), dt.time(23, 59, 59)]),
    "span": (pa.duration("s"), [dt.timedelta(hours=h) for h in (-1, 0, 1, 23)]),
    "tokens": (pa.list_(pa.int32()), [[], [1], [1, None], [1, 2, 3]]),
    "meta": (
        pa.struct({"n": pa.int32(), "deep": pa.struct({"s": pa.string(), "items": pa.large_list(pa.int8())})}),
        [{"n": n, "deep": deep} for n in (None, 1, 3) for deep in (None, {}, {"s": "ab", "items": [1]})],
    ),
}


def random_table(random, first, rows):
    """Each column has a few of its values, so that the bounds of one such table differ from the next's."""

    def column(data_type, values):
        some = random.sample(values, random.randint(1, len(values))) + [None] * (random.random() < 0.6)
        return pa.array(random.choices([None] if random.random() < 0.05 else some, k=rows), data_type)

    columns = {name: column(*described) for name, described in COLUMNS.items()}
    columns["runs"] = pc.run_end_encode(column(*COLUMNS["i32"]).sort())
    return pa.table({"id": pa.array(range(first, first + rows), pa.int64()), **columns})


def quoted(value):
    return "'" + str(value).replace("'", "''") + "'"


class Conditions:
    def __init__(self, random):
        self.pick = lambda *choices: random.choice(choices)
        self.chance = lambda p: random.random() < p

    def condition(self, depth=3):
        if depth == 0 or self.chance(0.35):
            return self.test()
        left, right = self.condition(depth - 1), self.condition(depth - 1)
        forms = "{} AND {}", "{} OR {}", "({} OR {})", "NOT ({} AND {})", "NOT {} OR {}", "({}) IS NOT TRUE AND {}"
        return self.pick(*forms).format(left, right)

    def test(self):
        if self.chance(0.1):
            return f"{self.pick(*COLUMNS, 'runs', 'meta.deep', 'meta.deep.s')} IS {self.pick('', 'NOT ')}NULL"
        if self.chance(0.05):
            return self.pick("ok", "NOT ok", "ok = (i8 > 0)", "ok <> true", "NULL")
        if self.chance(0.12):
            pattern = "".join(self.pick("%", "%", "_", "a", "b", "c", "!%", "ñ", "x" * 66) for _ in range(3))
            like = self.pick("LIKE", "NOT LIKE", "ILIKE")
            return f"{self.text()[0]} {like} {quoted(pattern)} ESCAPE '!'"
        kind = self.pick(self.integer, self.integer, self.decimal, self.float, self.float, self.text, self.time)
        left, others, constants = kind()

        def constant():
            return "NULL" if self.chance(0.03) else self.pick(*constants)

        negation, op = self.pick("", "NOT "), self.pick("=", "<>", "<", "<=", ">", ">=")
        return self.pick(
            f"{left} {op} {constant()}",
            f"{constant()} {op} {left}",
            f"{left} {op} {self.pick(*others)}",
            f"{left} {negation}BETWEEN {constant()} AND {constant()}",
            f"{left} {negation}IN ({', '.join(constant() for _ in range(self.pick(1, 3, 20)))})",
        )

    def arithmetic(self, left, operators, rights):
        while self.chance(0.3):
            left = f"({left} {self.pick(*operators)} {self.pick(*rights)})"
        return f"- {left}" if self.chance(0.05) else left

    def integer(self):
        names = "i8", "u16", "i32", "i64", "u64", "runs", "meta.n", "len(tokens)", "len(viewed)", "len(meta.deep.items)"
        constants = "0", "1", "2", "3", "-3", "127", "2.5", "-2.5", str(2**63 - 1), str(2**63), str(2**64 - 1)
        return self.arithmetic(self.pick(*names), "+-*%", (*names, "0", "2", "-3")), (*names, "d128"), constants

    def decimal(self):
        constants = "0", "0.1", "0.5", "0.105", "-2.5", "3", "0.3", "10000000000000000000000"
        left = self.arithmetic(self.pick("d32", "d128"), "+-*%", ("d32", "3", "0.2"))
        return left, ("d32", "d128", "i32"), constants

    def float(self):
        constants = "0", "0.1", "0.5", "-2.5", "3"
        if self.chance(0.4):
            return self.arithmetic("f32", "+-*/", ("f32", "0.5", "2")), ("f32", "f64", "d32"), constants
        left = self.arithmetic(self.pick("f64", "f64", "(i32 / 2)"), "+-*/%", ("f64", "f32", "i8", "0.1", "0"))
        return left, ("f32", "f64", "i64", "d32"), (*constants, "1e30", "1e-1", "(0e0 / 0)", "(1e0 / 0)")

    def text(self):
        names = "s", "large", "viewed", "coded", "meta.deep.s"
        return self.pick(*names), names, [quoted(word) for word in [*WORDS, "aa", "x" * 70]]

    def time(self):
        stamps = [f"TIMESTAMP {quoted(moment)}" for moment in MOMENTS]
        days = [f"DATE {quoted(day)}" for day in DAYS]
        intervals = "INTERVAL 1 HOUR", "INTERVAL '60 minutes'", "INTERVAL '-1 hour'", "INTERVAL '0 seconds'"
        readings = [stamp for stamp in stamps if "31 02:" not in stamp]  # which the zone's clocks skip
        offsets = [f"TIMESTAMPTZ {quoted(f'{moment}{offset}')}" for moment in MOMENTS for offset in ("Z", "+02:00")]
        walls = "wall", "coarse", "day"
        return self.pick(
            (self.pick(*walls, "wall + span", "day - INTERVAL 1 HOUR"), walls, [*stamps, *days]),
            (self.pick("day", "day + 1", "day - 7"), walls, [*days, *map(quoted, DAYS)]),
            (self.pick("zoned", "zoned + INTERVAL 1 HOUR"), ["zoned"], self.pick(readings, days, offsets)),
            (self.pick("span", "span * 2", "wall - coarse"), ["span"], intervals),
            ("day - DATE '2024-03-31'", ["i8"], ["0", "1", "7"]),
            ("clock", ["clock"], ["TIME '09:30:00'", "'09:30:00.000001'", "'00:00'"]),
        )

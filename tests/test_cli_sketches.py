"""Key columns, roll-ups and named nodes from the shell."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shell import run

VISITS = "User,URL,Day\n" + "".join(
    f"u{user},{url},2025-03-0{day}\n"
    for url, users in (("/home", 9), ("/a b", 4), ("404", 2))
    for day in (1, 2, 3)
    for user in range(day, day + users)
)


def rows(done):
    found = map(json.loads, done.stdout.splitlines())
    return [(*list(row.values())[:-1], row["estimate"] and round(row["estimate"])) for row in found]


def test_count_roll_up_and_prune(cli, name):
    cli("hll", "add", name, "--key", "url,day", "--item", "user", stdin=VISITS.encode())
    assert b"url string, day date32" in cli("describe", name).stdout
    asked = cli("hll", "get", name, "/home", "2025-03-01", "/none", "2025-03-01", "--json")
    assert rows(asked) == [("/home", "2025-03-01", 9), ("/none", "2025-03-01", None)]
    assert rows(cli("hll", "get", name, "--json", stdin=b"/a b\t2025-03-02\r\n\n")) == [("/a b", "2025-03-02", 4)]
    assert rows(cli("hll", "top", name, "-n", 1, "--json")) == [("/home", "2025-03-01", 9)]
    since = "--where", "day >= :first", "--param", "first=2025-03-02"
    assert rows(cli("hll", "top", name, "--by", "url", *since, "--json")) == [("/home", 10), ("/a b", 5), ("404", 3)]
    assert cli("hll", "top", name, "--by", "").stdout.split()[::2] == [b"estimate", b"11"]

    # Later files need no --key, and take the set's types although their URLs look like numbers.
    cli("hll", "add", name, stdin=b"day;visitor;url\n2025-03-03;new;404\n")
    cli("hll", "add", name, "--key", "page,date", stdin=b"date,page,item\n2025-03-03,404,newer\n")
    assert json.loads(cli("hll", "prune", name, "--where", "day < '2025-03-03'", "--json").stdout)["keys"] == 6
    assert rows(cli("get", name, "--where", "url = '404'")) == [("404", "2025-03-03", 4)]

    assert b"each of url, day" in cli("hll", "add", name, "--key", "url", stdin=VISITS.encode(), code=2).stderr
    assert b"each of url, day" in cli("hll", "get", name, "/home", code=2).stderr
    assert b"a date such as" in cli("hll", "get", name, "/home", "03/01/2025", code=2).stderr
    assert b"line 3" in cli("hll", "add", name, stdin=b"url,day,item\n/,2025-03-03,a\n/,,b\n", code=1).stderr
    assert b"--where" in cli("hll", "prune", name, code=2).stderr


@pytest.mark.parametrize(
    ("text", "flags", "want"),
    [
        ("zip,item\n2134,a\n", [], {"key": 2134}),
        ("zip,item\n02134,a\n", [], {"zip": "02134"}),
        ("zip,item\n2134,a\n", ["--type", "zip=text"], {"zip": "2134"}),
        ("zip,n,item\n02134,7,a\n", ["--key", "zip,n"], {"zip": "02134", "n": 7}),
        ('"a,b",n,item\n5,7,a\n', ["--key", "a,b"], {"key": 5}),
        ("at,item\n2025-03-01T10:00:00+01:00,a\n", [], {"at": "2025-03-01T09:00:00Z"}),
    ],
)
def test_the_key_of_a_new_set(cli, name, text, flags, want):
    cli("hll", "add", name, *flags, stdin=text.encode())
    assert json.loads(cli("hll", "get", name, *want.values(), "--json").stdout) == {**want, "estimate": 1}


@pytest.mark.parametrize(
    ("text", "flags", "want"),
    [
        ("from,to\nann,bob\ncy,bob\n", [], "bob"),
        ("ann\tbob\nbob\tcy\ndee\tcy\n", ["--header", "no"], "cy"),
        ("user,page\n1,007\n2,007\n1,home\n", [], "007"),
        ("a,b\n1,007\n2,7\n", [], 7),
        ("a,b\n1,007\n2,007\n3,7\n", ["--type", "a=text"], "007"),
    ],
)
def test_anf_takes_names_unless_all_ids_are_numbers(text, flags, want):
    assert json.loads(run("anf", "-", "--json", *flags, stdin=text.encode()).stdout)["top"][0]["key"] == want


def test_anf_shows_names_safely(tmp_path):
    pq.write_table(pa.table({"src": ["a", "b"], "dst": ["\x1b[2Jc"] * 2}), tmp_path / "edges.parquet")
    report = run("anf", tmp_path / "edges.parquet").stdout
    assert b"[2Jc" in report and b"\x1b" not in report

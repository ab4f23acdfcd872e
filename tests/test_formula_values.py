"""The types and values of formulas, with NumPy evaluating the same text as the oracle."""

import itertools
import random

import numpy as np
import pyarrow as pa
import pytest

from array_client import assemble, evaluate, store

DTYPES = ["bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]
OPERATORS = ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="]
EXACT_UNARY = [
    "negative",
    "positive",
    "abs",
    "fabs",
    "sign",
    "square",
    "sqrt",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "round",
    "deg2rad",
    "rad2deg",
    "isnan",
    "isinf",
    "isfinite",
    "signbit",
    "logical_not",
    "invert",
    "bool",
    "float16",
    "float32",
    "float64",
]
EXACT_BINARY = ["minimum", "maximum", "fmin", "fmax", "fmod", "copysign", "logical_and", "logical_or", "logical_xor"]
ROUNDED_UNARY = [
    "cbrt",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "arcsin",
    "arccos",
    "arctan",
    "sinh",
    "cosh",
    "tanh",
    "arcsinh",
    "arccosh",
    "arctanh",
]
SCALARS = ["True", "0", "2", "-1", "3", "300", "2**63", "0.5", "-2.5", "1e10", "nan", "float32(0.1)", "int16(7)"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sample(dtype, seed):
    """Cells whose first rows, against a transposed twin, pair all edge values."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return rng.random((19, 19)) < 0.5
    if np.dtype(dtype).kind == "f":
        limits = np.finfo(dtype)
        edges = [0, -0.0, 1, -2, 2.5, 1000, 1 - limits.epsneg, limits.max, limits.smallest_subnormal]
        edges += [np.inf, -np.inf, np.nan]
        cells = (rng.normal(size=(19, 19)) * 10.0 ** rng.integers(-4, 4, (19, 19))).astype(dtype)
    else:
        bounds = np.iinfo(dtype)
        edges = [0, 1, 2, 3, 7, 8, 63, 100, bounds.max, bounds.max - 1, bounds.min, -1 if bounds.min else 64]
        cells = rng.integers(bounds.min, bounds.max, (19, 19), dtype) >> rng.integers(0, bounds.bits, (19, 19), dtype)
    cells[:12, :12] = np.array(edges, dtype)
    return cells


@pytest.fixture(scope="module")
def check(server):
    """check(formula, ulps) compares with NumPy; a_int8 and b_int8 are arrays of that type, in unlike chunks."""
    arrays = {}
    for dtype in DTYPES:
        for name, cells, chunks in (("a", sample(dtype, 1), [12, 19]), ("b", sample(dtype, 2).T.copy(), [19, 9])):
            arrays[store(server, f"{name}_{dtype}", cells, chunks)] = cells

    def check(formula, ulps=0):
        inputs = {name: name for name in arrays if name in formula}
        try:
            want = np.asarray(eval(formula, dict(vars(np)), arrays))
        except TypeError, OverflowError, ValueError, ZeroDivisionError:
            with pytest.raises(pa.ArrowInvalid):
                evaluate(server, formula, inputs)
            return
        got = assemble(evaluate(server, formula, inputs))
        if ulps and want.dtype.kind == "f":
            limits = np.finfo(want.dtype)
            tolerance = {"rtol": ulps * float(limits.eps), "atol": ulps * float(limits.smallest_subnormal)}
            np.testing.assert_allclose(got, want, **tolerance, strict=True, err_msg=formula)
            return
        np.testing.assert_array_equal(got, want, strict=True, err_msg=formula)
        # Which of two zeros is the lesser depends on NumPy's build.
        if not any(word in formula for word in ("min", "max", "clip")):
            assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all(), formula

    return check


def pairs(seed):
    """Each type with itself, the awkward mixtures, and a few others."""
    awkward = [("int64", "uint64"), ("uint64", "int8"), ("int8", "uint8"), ("int16", "float16"), ("bool", "float16")]
    others = random.Random(seed).sample(list(itertools.permutations(DTYPES, 2)), 12)
    return [(f"a_{a}", f"b_{b}") for a, b in [*zip(DTYPES, DTYPES, strict=True), *awkward, *others]]


@pytest.mark.parametrize("operator", OPERATORS)
def test_operators(check, operator):
    for a, b in pairs(operator):
        check(f"{a} {operator} {b}")
    rng = random.Random(operator)
    for dtype in DTYPES[1:]:
        for scalar in rng.sample(SCALARS, 3):
            check(f"a_{dtype} {operator} ({scalar})")
            check(f"({scalar}) {operator} a_{dtype}")


def test_exact_functions(check):
    for function, dtype in itertools.product(EXACT_UNARY, DTYPES):
        check(f"{function}(a_{dtype})")
    for function in EXACT_BINARY:
        for a, b in pairs(function):
            check(f"{function}({a}, {b})")


def test_casts_to_integers(check):
    for to, dtype in itertools.product(DTYPES[4:], DTYPES):
        # NumPy leaves floats that the type cannot hold unspecified.
        check(f"{to}(where(abs(a_{dtype}) < 100, abs(a_{dtype}), 0))" if "float" in dtype else f"{to}(a_{dtype})")


@pytest.mark.parametrize("function", ROUNDED_UNARY)
def test_math_functions(check, function):
    for dtype in ("bool", "int16", "uint32", "float16", "float32", "float64"):
        check(f"{function}(a_{dtype})", ulps=100 if function in ("sin", "cos", "tan") else 8)


def test_powers_and_other_functions_of_two(check):
    for a, b in pairs(0):
        check(f"hypot({a}, {b})", ulps=2)
        check(f"arctan2({a}, {b})", ulps=8)
        check(f"{a} ** {b}", ulps=1000)
        check(f"{a} ** ({b} % 5)", ulps=200)
        check(f"float_power({a}, {b} % 5)", ulps=200)
    for dtype, scalar in itertools.product(DTYPES, ["0", "2", "3", "-1", "0.5", "2.0", "-1.0"]):
        check(f"a_{dtype} ** {scalar}", ulps=4)
    check("floor(log10(10.0 ** (a_uint8 % 20)))")
    check("reciprocal(a_float32) + reciprocal(a_int8 | 1)")


def test_where_and_clip(check):
    for a, b in pairs(1):
        check(f"where({a}, {b}, {a})")
        check(f"where({a} > 1, nan, {b})")
        check(f"clip({a}, {b}, 100)")
        check(f"clip({a}, -1000, 2.5)")
    check("clip(a_int8, -1000, 1000)")
    check("clip(a_uint8, -1, 7)")


@pytest.mark.parametrize(
    "number",
    [
        *["2**-1", "-7 // 2", "7 % -3", "1 / 4", "True + True", "True & False", "1 << 6", "-(2**7)", "2**7", "1 // 0"],
        *["3 < 2**70", "2.0**3", "-7.5 % 2", "sqrt(2)", "pi * e", "abs(-2)", "uint8(-1)", "int8(2.7)", "1 << -1", "~5"],
    ],
)
def test_python_numbers_stay_weak(check, number):
    check(f"a_int8 + ({number})")
    check(f"a_float32 * ({number})")


def test_random_formulas(check):
    rng = random.Random(0)

    def formula(depth):
        match rng.randrange(8) if depth else 0:
            case 0:
                return f"{rng.choice('ab')}_{rng.choice(DTYPES)}"
            case 1:
                return f"{rng.choice(['abs', 'square', 'sqrt', 'floor', 'isnan', 'float32'])}({formula(depth - 1)})"
            case 2:
                return f"where({formula(depth - 1)}, {formula(depth - 1)}, {formula(depth - 1)})"
            case 3:
                return f"({formula(depth - 1)} {rng.choice(OPERATORS[:6])} {rng.choice(SCALARS)})"
            case 4:
                repeated = formula(depth - 1)
                return f"({repeated} * {formula(depth - 1)} - {repeated})"
        # Without brackets, so that precedence counts.
        return f"{formula(depth - 1)} {rng.choice(OPERATORS[:6])} {formula(depth - 1)}"

    for _ in range(400):
        check(formula(4))

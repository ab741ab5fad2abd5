"""An array that is as strict as CuPy's, and computes with NumPy.

It has only the functions, methods and arguments that the installed CuPy has, never mixes with a
host array, and gives its sums as arrays of no dimensions.
"""

import inspect
import operator
import weakref
from functools import cache, reduce
from types import SimpleNamespace
from typing import NamedTuple

import cupy
import numpy as np

HOST_RESULTS = {"iscomplexobj", "result_type", "ndim", "shape", "size"}
# CuPy has these, but counts with CUB's histogram, which is unsafe with millions of bins.
HISTOGRAMS = {"bincount", "histogram", "histogram2d", "histogramdd"}


class Meter:
    """Bytes on the card, and bytes that have crossed to it or from it."""

    def __init__(self):
        self.capacity, self.used, self.peak, self.moved = 16 << 30, 0, 0, 0
        self._held = set()

    def hold(self, array):
        while isinstance(array.base, np.ndarray):
            array = array.base
        if array.nbytes > 64 and id(array) not in self._held:
            self._held.add(id(array))
            self.used += array.nbytes
            self.peak = max(self.peak, self.used)
            weakref.finalize(array, self._release, id(array), array.nbytes)

    def _release(self, key, size):
        self._held.discard(key)
        self.used -= size


meter = Meter()


def unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, (list, tuple)):
        return type(value)(map(unwrapped, value))
    return value.held if isinstance(value, Array) else value


def wrapped(value):
    if isinstance(value, (list, tuple)):
        return tuple(map(wrapped, value))
    return value if value is None else Array(np.asarray(value))


def computed(function, *args, **options):
    with np.errstate(all="ignore"):
        result = function(*unwrapped(args), **{k: unwrapped(v) for k, v in options.items()})
    return wrapped(result)


def upload(values, dtype=None, *, blocking=False):
    if isinstance(values, Array):
        return values if dtype is None else values.astype(dtype, copy=False)
    meter.moved += np.asarray(values).nbytes
    return Array(np.array(values, dtype))


@cache
def _numpy_function(path, positional, keywords):
    """NumPy's function of this dotted name, if CuPy's takes so many arguments and these names."""
    real, function = (reduce(getattr, path.split("."), module) for module in (cupy, np))
    if inspect.isfunction(real):
        inspect.signature(real).bind(*range(positional), **dict.fromkeys(keywords))
    return function


def _as_cusolver_might(path, parts):
    """A decomposition with other signs than LAPACK's, in column order."""
    left = parts[1 if path == "linalg.eigh" else 0]
    left[:, ::2] *= -1
    if path != "linalg.eigh":
        parts[-1][::2] *= -1
    return tuple(Array(np.asfortranarray(part)) for part in parts)


def called(path, *args, **options):
    """The function that has this dotted name in both CuPy and NumPy."""
    function = _numpy_function(path, len(args), tuple(options))
    if path in HISTOGRAMS:
        raise AssertionError(f"cupy.{path} must not be called; count from the sorted keys")
    if path in HOST_RESULTS:
        return function(*unwrapped(args))
    if path == "add.at" and args[0].dtype.kind == "c":
        raise TypeError("cupy.add.at does not support complex numbers")
    result = computed(function, *args, **options)
    if path in ("empty", "empty_like"):
        result.held.fill(np.nan if result.dtype.kind in "fc" else 1)
    if path.startswith("linalg.") and isinstance(result, tuple):
        return _as_cusolver_might(path, [part.held for part in result])
    return result


def _index(key):
    """CuPy takes host arrays as positions, but not its own as the ends of a slice."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    return unwrapped(upload(key) if isinstance(key, np.ndarray) else key)


class _Flags(NamedTuple):
    c_contiguous: bool


class Array:
    __module__, __hash__ = "cupy", None
    device = SimpleNamespace(id=0)

    def __init__(self, held):
        self.held = held
        meter.hold(held)

    def get(self):
        meter.moved += self.held.nbytes
        return self.held.copy()

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        path = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        assert set(options) <= {"out", "dtype"}
        return called(path, *inputs, **options)

    def __array_function__(self, function, types, args, options):
        path = ".".join([*function.__module__.split(".")[1:], function.__name__])
        assert reduce(getattr, path.split("."), cupy) is not function
        return called(path, *args, **options)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        real, own = getattr(cupy.ndarray, name), getattr(self.held, name)
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        if name == "flags":
            return _Flags(own.c_contiguous)
        if not callable(own):
            return wrapped(own) if isinstance(own, np.ndarray) else own

        def method(*args, **options):
            assert all(option in real.__doc__.split("\n")[0] for option in options), options
            return computed(own, *args, **options)

        return method

    def __getitem__(self, key):
        return wrapped(self.held[_index(key)])

    def __setitem__(self, key, value):
        self.held[_index(key)] = unwrapped(value)

    def __len__(self):
        return len(self.held)

    def __iter__(self):
        return (self[at] for at in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def _define(name, function, reflected=False):
    def method(*operands):
        return computed(function, *(operands[::-1] if reflected else operands))

    setattr(Array, f"__{name}__", method)


for _name in [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
]:
    _define(_name, getattr(operator, f"__{_name}__"))
    _define(f"r{_name}", getattr(operator, f"__{_name}__"), reflected=True)
    _define(f"i{_name}", getattr(operator, f"__i{_name}__"))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"]:
    _define(_name, getattr(operator, f"__{_name}__"))
_define("divmod", divmod)


class Functions:
    """A module of CuPy's, or one of its functions."""

    def __init__(self, path=""):
        self._path = path

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Functions(f"{self._path}.{name}".lstrip("."))

    def __call__(self, *args, **options):
        return called(self._path, *args, **options)

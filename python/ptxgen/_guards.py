"""Finds all that a traced function can have read, so that a launch can tell if any has changed.

It follows globals, closures and defaults into the functions, objects and containers that they
lead to. Of an object it takes only the attributes that one of those functions names. If it meets
something that it cannot see into, the function is traced again at every launch.
"""

import dis
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

_IMMUTABLE = (type(None), int, float, complex, str, bytes, range, np.number, np.bool_, np.dtype)
_IMMUTABLE_OF_TORCH = {"Size", "device", "dtype", "finfo", "iinfo"}
_LARGEST_ARRAY = 1 << 20
"""Beyond this, tracing again costs less than comparing."""
_STEADY_PACKAGES = {
    *("abc", "builtins", "collections", "contextlib", "dataclasses", "enum", "fractions"),
    *("functools", "itertools", "math", "numpy", "operator", "ptxgen", "reprlib", "struct"),
    *("argparse", "logging", "types", "typing", "warnings"),
}
"""Their functions give the same results for the same arguments."""
_FOREIGN_PACKAGES = {*sys.stdlib_module_names, "torch"}
_UNFORESEEABLE = {"eval", "exec", "globals", "input", "open", "__import__"}
"""Built-in functions by which code reads what its names do not show."""
_REFLECTIVE = {"__dict__", "asdict", "astuple", "attrgetter", "getattr", "replace", "vars"}
"""Names by which code may read any attribute."""


class _Mentions(NamedTuple):
    globals: set[tuple[str, str | None]]
    """Each with the attribute that is at once taken of it, if any is."""
    imports: set[str]
    names: set[str]
    """All of them, and its strings."""


@lru_cache(maxsize=1024)
def _mentions_in(code: CodeType) -> _Mentions:
    found = _Mentions(set(), set(), {*code.co_names})
    for each, following in pairwise(dis.get_instructions(code)):
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            has_attribute = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
            found.globals.add((each.argval, following.argval if has_attribute else None))
        elif each.opname == "IMPORT_NAME":
            found.imports.add(each.argval)
    for constant in code.co_consts:
        if isinstance(constant, str):
            found.names.add(constant)
        elif isinstance(constant, CodeType):
            inner = _mentions_in(constant)
            found.globals.update(inner.globals)
            found.imports.update(inner.imports)
            found.names.update(inner.names)
    return found


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_steady(module: object) -> bool:
    return _package(module).lstrip("_") in _STEADY_PACKAGES


def _is_foreign(module: object) -> bool:
    """Its state is its own, and is not followed."""
    return not _is_steady(module) and _package(module) in _FOREIGN_PACKAGES


def _is_immutable(value: object) -> bool:
    kind = value if isinstance(value, type) else type(value)
    if kind.__module__ == "torch":
        return kind.__name__ in _IMMUTABLE_OF_TORCH
    if isinstance(value, tuple):
        return _is_foreign(kind.__module__)
    return isinstance(value, _IMMUTABLE) and _is_steady(kind.__module__)


def _contents(container: Any) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]


def _still_holds(container: object, expected: list[object]) -> bool:
    now = _contents(container)
    return len(now) == len(expected) and all(a is b for a, b in zip(now, expected, strict=True))


def _still_has(kind: type, name: str, expected: object) -> bool:
    """getattr would bind a method, and so give a new object each time."""
    return vars(kind).get(name) is expected


class _Opaque(Exception):
    """Its argument says what cannot be seen into."""


class Guards:
    """What must still hold. python/src/dsl/guards.hpp tests it."""

    missing = object()

    def __init__(self, function: FunctionType, constants: Iterable[object]) -> None:
        self.items: list[tuple[dict[str, Any], str, object]] = []
        """A namespace, a name, and the very object that it has there, or `missing`."""
        self.attributes: list[tuple[object, str, object]] = []
        self.tests: list[Callable[[], bool]] = []

        self._names = {"__wrapped__"}
        self._seen: dict[int, object] = {}
        self._read: set[tuple[int, str]] = set()
        self._holders: list[object] = []
        pending = [function, *constants]
        try:
            while pending:
                while pending:
                    pending += self._visit(pending.pop())
                pending = [each for holder in self._holders for each in self._named_in(holder)]
        except _Opaque as what:
            warnings.warn(
                f"{function.__name__} is traced at every launch, since it reaches {what}, which "
                "may change unseen; pass what it needs of that as an argument",
                stacklevel=2,
            )
            self.items, self.attributes, self.tests = [], [], [lambda: False]

    def _is_new(self, holder: object, name: str) -> bool:
        is_new = (id(holder), name) not in self._read
        self._read.add((id(holder), name))
        return is_new

    def _global(self, namespace: dict[str, Any], name: str) -> object:
        value = namespace.get(name, self.missing)
        if value is self.missing and name in _UNFORESEEABLE:
            raise _Opaque(f"{name}()")
        if self._is_new(namespace, name):
            self.items.append((namespace, name, value))
        return value

    def _attribute(self, holder: object, name: str) -> object:
        try:
            value = getattr(holder, name)
        except (AttributeError, ValueError):  # the second is an empty cell's
            value = self.missing
        self.attributes.append((holder, name, value))
        return value

    def _watch(self, look: Callable[[], object]) -> None:
        seen = look()
        self.tests.append(lambda: look() == seen)

    def _hold(self, holder: object, module: object) -> None:
        """Has its attributes guarded. A new one may hide a class's, or answer a `hasattr`."""
        if _is_foreign(module):
            raise _Opaque(f"something of {module}")
        self._holders.append(holder)
        if hasattr(holder, "__dict__"):
            self._watch(lambda: len(holder.__dict__))

    def _visit(self, value: Any) -> list[object]:
        """Guards what can change in a value, and gives the values that it leads to."""
        if value is self.missing or id(value) in self._seen or _is_immutable(value):
            return []
        self._seen[id(value)] = value
        match value:
            case FunctionType():
                return self._visit_function(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case BuiltinFunctionType():
                if _is_foreign(value.__module__):
                    raise _Opaque(f"{value.__name__}()")
                return [value.__self__]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case partial():
                return [value.func, value.args, value.keywords]
            case ModuleType() | type():
                module = value.__module__ if isinstance(value, type) else value.__name__
                if _is_steady(module):
                    return []
                self._hold(value, module)
                return [*value.__bases__, type(value)] if isinstance(value, type) else []
            case np.ndarray() if not value.dtype.hasobject and value.nbytes <= _LARGEST_ARRAY:
                self._watch(lambda: (value.shape, value.dtype, value.tobytes()))
                return []
        return self._visit_instance(value)

    def _visit_function(self, function: FunctionType) -> list[object]:
        module = function.__globals__.get("__name__")
        found = [self._attribute(cell, "cell_contents") for cell in function.__closure__ or ()]
        if _is_steady(module):
            return found
        if function.__dict__ or _is_foreign(module):
            self._hold(function, module)
        self._attribute(function, "__code__")
        mentions = _mentions_in(function.__code__)
        self._names |= mentions.names
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                found.append(self._attribute(function, name))
        for name in mentions.imports:
            if name not in sys.modules:
                raise _Opaque(f"the module {name}")
            found += [sys.modules[name], sys.modules[_package(name)]]
        for name, attribute in mentions.globals:
            value = self._global(function.__globals__, name)
            if attribute and isinstance(value, ModuleType) and not _is_steady(value.__name__):
                value = self._attribute(value, attribute)
            found.append(value)
        return found

    def _visit_instance(self, value: Any) -> list[object]:
        kind = type(value)
        found: list[object] = [kind]
        if isinstance(value, tuple | frozenset):
            found += value
        elif isinstance(value, list | set | dict):
            contents = _contents(value)
            self.tests.append(partial(_still_holds, value, contents))
            found += contents
        elif hasattr(kind, "__dlpack__") or isinstance(value, Iterator):
            raise _Opaque(f"a {kind.__name__}")
        elif _is_steady(kind.__module__) and _package(kind.__module__) != "ptxgen":
            # A container of another kind, or a method of a class that is not written in Python.
            is_method = hasattr(kind, "__get__") and hasattr(value, "__objclass__")
            if hasattr(kind, "__len__") or (is_method and kind is not MemberDescriptorType):
                raise _Opaque(f"a {kind.__name__}")
        if hasattr(value, "__dict__") or not _is_steady(kind.__module__):
            self._hold(value, kind.__module__)
        return found

    def _named_in(self, holder: object) -> Iterator[object]:
        """The attributes that have come to be named since the last call."""
        # A library's own methods, which are not followed, may read anything of its objects.
        is_of_library = not isinstance(holder, type | ModuleType) and any(
            _package(kind.__module__) in ("collections", "enum", "functools", "numpy")
            for kind in type(holder).__mro__
        )
        takes_all = is_of_library or bool(self._names & _REFLECTIVE)
        slots = [
            name
            for kind in type(holder).__mro__
            if not _is_steady(kind.__module__)
            for name, member in vars(kind).items()
            if isinstance(member, MemberDescriptorType)
        ]
        own = getattr(holder, "__dict__", {})
        for name in [*own, *slots]:
            is_special = name.startswith("__") and name.endswith("__") and name != "__wrapped__"
            is_method = isinstance(own.get(name), FunctionType) and "annotate" not in name
            if is_special and not is_method:
                continue
            if (is_special or takes_all or name in self._names) and self._is_new(holder, name):
                if isinstance(holder, type):
                    self.tests.append(partial(_still_has, holder, name, own[name]))
                    yield own[name]
                else:
                    yield self._attribute(holder, name)

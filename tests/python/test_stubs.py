"""The type stubs are held against the compiled module."""

import ast
from pathlib import Path

import pytest

import ptxgen
from ptxgen import _core, dsl


def parameters(function):
    """A function's parameters and their defaults, without the types."""
    for parameter in ast.walk(function.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return ast.unparse(function.args)


def compare(stub, compiled, others=()):
    named = {each.name: each for each in stub.body if hasattr(each, "name")}
    public = {name for name in vars(compiled) if not name.startswith("_")} - {*others}
    assert {name for name in named if not name.startswith("_")} == public
    for name in public | {"__init__", "__array__", "__dlpack__"} & set(named) & set(vars(compiled)):
        member = getattr(compiled, name)
        if isinstance(member, type):
            compare(named[name], member)
        elif isinstance(member, property):
            assert [ast.unparse(each) for each in named[name].decorator_list] == ["property"]
        elif name != "__init__" or "Initialize self" not in member.__doc__:
            (signature,) = ast.parse(f"def {member.__doc__.splitlines()[0]}: ...").body
            assert parameters(signature) == parameters(named[name]), name


@pytest.mark.parametrize("module, others", [(_core, []), (dsl, ["Kernel", "kernel", "sys"])])
def test_names_and_parameters_agree(module, others):
    stub = Path(ptxgen.__file__).with_name(module.__name__.removeprefix("ptxgen.") + ".pyi")
    compare(ast.parse(stub.read_text()), module, others)

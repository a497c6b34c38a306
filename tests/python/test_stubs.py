"""The type stubs are held against the compiled module."""

import ast
from pathlib import Path

import ptxgen
from ptxgen import _core

STUBS = ast.parse(Path(ptxgen.__file__).with_name("_core.pyi").read_text())


def parameters(function):
    """A function's parameters and their defaults, without the types."""
    for parameter in ast.walk(function.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return ast.unparse(function.args)


def compare(stub, compiled):
    named = {each.name: each for each in stub.body if hasattr(each, "name")}
    public = {name for name in vars(compiled) if not name.startswith("_")}
    assert {name for name in named if not name.startswith("_")} == public
    for name in public | {"__init__", "__array__", "__dlpack__"} & set(named):
        member = getattr(compiled, name)
        if isinstance(member, type):
            compare(named[name], member)
        elif isinstance(member, property):
            assert [ast.unparse(each) for each in named[name].decorator_list] == ["property"]
        else:
            (signature,) = ast.parse(f"def {member.__doc__.splitlines()[0]}: ...").body
            assert parameters(signature) == parameters(named[name]), name


def test_names_and_parameters_agree():
    compare(STUBS, _core)

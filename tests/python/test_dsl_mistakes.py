"""What a newcomer gets wrong. Each mistake gets one message, at the line marked `# here`."""

import runpy
import textwrap
import traceback
from pathlib import Path

import pytest

import ptxgen

KERNEL = """\
import contextlib, math, types
import numpy as np
import ptxgen
from ptxgen import dsl

F = dsl.Buffer[dsl.f32]
TABLE = [1.0, 2.0]

@dsl.kernel(block=64)
def kernel(k, x: F, y: F, h: dsl.Buffer[dsl.f16], n: dsl.u32):
    i = k.thread_x()
{}

xs, ys, hs = np.ones(64, "f4"), np.ones(64, "f4"), np.ones(64, "f2")
{}
"""
LAUNCH = "kernel[1](xs, ys, hs, 64)"

IN_A_KERNEL = {
    "if": ("if i < n:  # here\n    y[i] = 0", "write `with k.if_(condition):`"),
    "and": ("y[i] = dsl.where(i < n and i > 2, 1.0, 0.0)  # here", "write &, | and ~"),
    "precedence": ("k.return_if(x[i] < 1 & x[i] > 2)  # here", "comparisons in parentheses"),
    "builtin max": ("y[i] = max(x[i], 0.0)  # here", "dsl.max"),
    "assert": ("assert i < n  # here", "k.assert_"),
    "range": ("for j in range(n):  # here\n    y[j] = 0", "with k.for_(begin, end) as i"),
    "for over a block": ("for j in k.for_(n):  # here\n    y[j] = 0", "with k.for_("),
    "no with": ("k.if_(i < n)  # here\ny[i] = 0", "without `with`"),
    "while": ("with k.while_(i < n):  # here\n    y[i] = 0", "k.while_(lambda: i < n)"),
    "else": ("y[i] = 0\nwith k.else_():  # here\n    y[i] = 1", "straight after an if_()"),
    "late else": (
        "with k.if_(i < n):\n    y[i] = 0\nx[i] = 1\nwith k.else_():  # here\n    y[i] = 1",
        "straight after an if_()",
    ),
    "return": ("with k.if_(i >= n):\n    return  # here\ny[i] = 0", "k.return_if(condition)"),
    "break": (
        "for j in range(4):\n    with k.if_(i > j):\n        break  # here\n    y[i] += 1",
        "k.break_if(condition)",
    ),
    "sum in a loop": (
        "total = 0.0\nwith k.for_(n) as j:\n    total += x[j]  # here\ny[i] = total",
        "`total = k.var(...)`",
    ),
    "pointer in a loop": (
        "p = y\nwith k.for_(2):\n    p[i] = 0\n    p = p + 32  # here",
        "keep an index in a k.var",
    ),
    "= in a branch": (
        "best, v = k.var(0.0), x[i]\nwith k.if_(v > best):\n    best = v  # here\ny[i] = best",
        "`best.assign(...)`",
    ),
    "= to an item": (
        "best = [0.0]\nwith k.if_(i < 3):  # here\n    best[0] = 1.0\ny[i] = best[0]",
        "changes `best[0]`",
    ),
    "an item in a loop": (
        "acc = [[0.0]]\nwith k.for_(4) as j:  # here\n    acc[0][0] += x[j]\n    y[i] = acc[0][0]",
        "changes `acc[0][0]`",
    ),
    "an attribute": (
        "s = types.SimpleNamespace(p=x)\nwith k.if_(i < 2):  # here\n    s.p = y\ns.p[i] = 0",
        "changes `s.p`",
    ),
    "append": ("v = []\nwith k.if_(i < 2):  # here\n    v.append(1.0)", "changes `v[0]`"),
    "read in the next turn": (
        "s = 0.0\nfor _ in (0, 1):\n    y[i] = s\n    with k.if_(i < 2):\n        s = 2.0  # here",
        "gives `s` a new meaning",
    ),
    "nonlocal in a pipeline": (
        "s = 0.0\ndef compute(stage, step):\n    nonlocal s\n    s += x[step]\n    y[i] = s\n"
        "dsl.Pipeline(k, 2).run(4, None, compute)  # here",
        "changes `s`",
    ),
    "a wrapped block": (
        "@contextlib.contextmanager\ndef first():\n    with k.if_(i == 0):\n        yield\n"
        "s = 0.0\nwith first():\n    s = 1.0  # here\ny[i] = s",
        "gives `s` a new meaning",
    ),
    "a generator's loop": (
        "def turns():\n    with k.for_(4) as j:\n        yield j\n"
        "s = 0.0\nfor j in turns():  # here\n    s += x[j]\n    y[i] = s",
        "gives `s` a new meaning",
    ),
    "return of a number": (
        "def step():\n    with k.if_(i < 2):\n        return 1.0  # here\n    return 0.0\nstep()",
        "k.return_if(condition)",
    ),
    "return at the end": (
        "with k.for_(4) as j:\n    y[i] = x[j]\n    with k.if_(i == j):\n        return  # here",
        "k.return_if(condition)",
    ),
    "an alias": (
        "m = k.var(0.0)\nold = m\nm.assign(x[i])  # here\ny[i] = m - old",
        "`old` and `m` are one variable",
    ),
    "a repeated variable": ("acc = [k.var(0.0)] * 2\nacc[0] += 1  # here", "many times"),
    "a set": ("k.return_if(i in {0, 1})  # here", "looked for in a set"),
    "a power": ("y[2**i] = 0  # here", "1 << n"),
    "a huge count": ("dsl.load_floats(x, 2**30)  # here", "up to 4096"),
    "out of scope": ("with k.if_(i < n):\n    v = x[i]\ny[i] = v  # here", "block that has ended"),
    "assign": ("i.assign(0)  # here", "k.var("),
    "mixed types": ("y[i] = x[i] + i  # here", "+ has f32 and u32"),
    "float and integer": ("y[i] = i * 0.5  # here", "dsl.f32(...)"),
    "integer division": ("y[i / 2] = 0  # here", "write // to divide integers"),
    "f16 arithmetic": ("h[i] = h[i] * h[i]  # here", "convert it with dsl.f32(...)"),
    "narrowing": ("h[i] = x[i]  # here", "convert it with dsl.f16(...)"),
    "negative": ("k.return_if(i == -1)  # here", "does not fit u32"),
    "float index": ("y[x[i]] = 0  # here", "an index must be an integer, not f32"),
    "two indices": ("y[i, 0] = 0  # here", "dsl.View"),
    "slice": ("y[0:n] = 0  # here", "not slices"),
    "whole arrays": ("y[i] = x * 2  # here", "index the array"),
    "no index": ("y[i] = x  # here", "index it for an element"),
    "len": ("k.return_if(i >= len(x))  # here", "a Buffer has no length"),
    "math": ("y[i] = math.exp(x[i])  # here", "dsl.exp(x)"),
    "numpy": ("y[i] = np.exp(x[i])  # here", "dsl.exp(x)"),
    "host list": ("y[i] = TABLE[i]  # here", "a list's index"),
    "shared size": ("tile = k.shared(dsl.f32, n)  # here", "compile-time constant"),
    "shared type": ("tile = k.shared(np.float32, 4)  # here", "a type such as dsl.f32"),
    "too much shared": ("tile = k.shared(dsl.f32, 1 << 20)  # here", "brings shared memory to"),
    "target": ("k.cluster_barrier()  # here", "needs sm_90"),
    "printf": ('k.printf("%d", x[i])  # here', "value 1 is f32, which %d does not print"),
    "launch within": ("kernel[1](x, y, h, n)  # here", "call a plain Python function"),
    "no barrier": (
        "tile = k.shared(dsl.f32, 64)\ntile[i] = x[i]  # here\ny[i] = tile[63 - i]",
        "[missing-barrier]",
    ),
    "divergent barrier": ("with k.if_(i < 5):\n    k.barrier()  # here\nk.barrier()", "barrier"),
    "past the end": ("y[i + 1] = 0  # here", "[out-of-bounds]"),
    "assertion": ('k.assert_(i < 7, "i is small")  # here', "`i is small` failed at mistake.py"),
}

ON_THE_HOST = {
    "element type": ("kernel[1](xs, ys, xs, 64)", "kernel: h must hold f16, not f32"),
    "float64": ("kernel[1](np.ones(64), ys, hs, 64)", "x must hold f32, not f64"),
    "strided": ('kernel[1](np.ones(128, "f4")[::2], ys, hs, 64)', "must be contiguous"),
    "no grid": ("kernel(xs, ys, hs, 64)", "kernel[blocks](...)"),
    "float grid": ("kernel[64 / 64](xs, ys, hs, 64)", "the grid must be one to three whole"),
    "too few": ("kernel[1](xs, ys, hs)", "n is missing"),
    "too many": ("kernel[1](xs, ys, hs, 1, 2)", "takes 4 arguments, and was given 5"),
    "negative": ("kernel[1](xs, ys, hs, -1)", "must be a number that fits u32"),
    "no block": ("dsl.kernel(lambda k: None)", "@dsl.kernel(block=256)"),
    "no annotation": ("dsl.kernel(block=1)(lambda k, x: None)[1](xs)", "annotate it as dsl.Buffer"),
    "result": ("dsl.kernel(block=1)(lambda k: k.lane())[1]()", "stores its results in an array"),
    "hook's parameters": ("ptxgen.map(lambda a: a, xs, ys)", "is called with 2 arguments"),
    "hook's result": ("ptxgen.map(lambda a: None, xs)", "must return one value, not None"),
    "hook's if": ("ptxgen.map(lambda a: a if a > 0 else 0, xs)", "dsl.where(condition, a, b)"),
    "mask of numbers": (
        "ptxgen.attention(*[xs.reshape(8, 8)] * 3, mask_mod=lambda b, h, q, k: q - k)",
        "mask_mod must return a condition",
    ),
    "captured array": (
        "ptxgen.matmul(xs, xs, epilogue=lambda x, row, col: x * ys[row])",
        "a hook's inputs",
    ),
    "hook's index": (
        "ptxgen.matmul(xs, xs, inputs=[ys], epilogue=lambda x, r, c, y: y[r - 1])",
        "an index is outside the input",
    ),
}


def mistake_in(body, launch):
    source = KERNEL.format(textwrap.indent(body, "    "), launch)
    Path("mistake.py").write_text(source)
    with pytest.raises(ptxgen.Error) as caught:
        runpy.run_path("mistake.py")
    assert caught.value.__context__ is None or caught.value.__suppress_context__
    ((line, text),) = [each for each in enumerate(source.splitlines(), 1) if "# here" in each[1]]
    return caught.value, line, text.strip()


def assert_shows(error, line, text):
    heading, quotation = str(error).splitlines()[:2]
    assert heading.startswith(f"mistake.py:{line}: error: "), error
    assert quotation == f"{line:5} | {text}"
    assert str(error).count("error:") == 1


@pytest.mark.parametrize("name", IN_A_KERNEL)
def test_in_a_kernel(name):
    body, remedy = IN_A_KERNEL[name]
    error, line, text = mistake_in(body, LAUNCH)
    assert_shows(error, line, text)
    assert remedy in str(error).splitlines()[0]


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_on_the_host(name):
    call, remedy = ON_THE_HOST[name]
    error, line, text = mistake_in("y[i] = x[i]", f"{call}  # here")
    assert remedy in str(error).splitlines()[0]
    if not isinstance(error, ptxgen.ArgumentError):
        assert_shows(error, line, text)
    frames = traceback.extract_tb(error.__traceback__)
    assert [each.lineno for each in frames if each.filename == "mistake.py"][-1] == line

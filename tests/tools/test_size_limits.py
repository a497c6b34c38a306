"""The limits of docs/limits.md for shapes, launches and arrays, in 4 GB and 10 seconds each."""

from pathlib import Path

import numpy as np
import pytest
from harness import capped, ptxgen, refusal


@pytest.mark.parametrize(
    "words, reason",
    [
        ("emit gemm --m 2147483648 --n 1 --k 1", "m must be from 0 to 2147483647"),
        ("emit gemm --m 2147483647 --n 2147483647 --k 1", "more than 2147483647 blocks"),
        ("emit attention --seq 1073741824 --head-dim 64", "from 0 to 1073741823"),
        ("emit attention --seq 1 --head-dim 264", "a multiple of 8 up to 256"),
        ("emit softmax --rows 1 --cols 2147483648", "cols must be from 0 to 2147483647"),
        ("run gemm --m 30000 --n 30000 --k 1", "the host is out of memory"),
        ("run attention --seq 100000000 --head-dim 64", "the host is out of memory"),
        ("bench layernorm --rows 1000000 --cols 1000000", "the host is out of memory"),
        ("exec e.ptx --grid 2147483648 --block 1", "to 2147483647,65535,65535 blocks"),
        ("exec e.ptx --grid 1,65536 --block 1", "to 2147483647,65535,65535 blocks"),
        ("exec e.ptx --grid 1 --block 1025", "1 to 1024 threads"),
        ("exec e.ptx --grid 16 --cluster 16 --block 1", "1 to 8 blocks"),
        ("exec e.ptx --grid 1 --block 1 --shared 232449", "over a block's 232448"),
        ("exec e.ptx --grid 1 --block 1 --threads 4097", "from 1 to 4096"),
    ],
)
def test_a_size_past_its_limit_is_refused(words, reason):
    Path("e.ptx").write_text(".version 8.0\n.target sm_90\n.address_size 64\n.entry e() {}\n")
    device = [] if words.startswith("emit") else ["--device=cpu"]
    assert reason in refusal(*words.split(), *device, preexec_fn=capped)


@pytest.mark.parametrize(
    "shape, reason", [((1 << 16, 1 << 16), "out of memory"), ((1,) * 65, "limit of 64 axes")]
)
def test_an_array_past_its_limit_is_not_read(shape, reason):
    with open("x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 4 * shape[0] * shape[1])
    assert reason in refusal("run", "softmax", "x.npy", "-o", "y.npy", preexec_fn=capped)
    assert not Path("y.npy").exists()


def test_an_empty_problem_of_huge_sizes_takes_no_memory():
    words = ["run", "softmax", "--rows=0", "--cols=2000000000", "--check", "--device=cpu"]
    assert "passed" in ptxgen(*words, preexec_fn=capped).stdout

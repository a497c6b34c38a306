#!/usr/bin/env python3
"""Writes the PTX of FlashAttention-4's and quack's sm_90a kernels, for hopper_loops.py.

It needs no GPU. It calls private functions, so it needs these very versions:

    pip install torch==2.11.0 flash-attn-4==4.0.0b43 quack-kernels==0.6.5 nvidia-cutlass-dsl==4.9.1
"""

from __future__ import annotations

import argparse
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock


def attention(head_dim: int, tile: tuple[int, int], causal: bool = False) -> None:
    import torch
    from flash_attn.cute.interface import _flash_attn_fwd

    q, k, v = torch.empty(3, 1, 8192, 32, head_dim, dtype=torch.bfloat16, device="cuda").unbind()
    _flash_attn_fwd(q, k, v, causal=causal, tile_mn=tile, mma_pv_is_rs=True)


def attention_backward(head_dim: int) -> None:
    import torch
    from flash_attn.cute.interface import _flash_attn_bwd

    arrays = torch.empty(5, 1, 8192, 32, head_dim, dtype=torch.bfloat16, device="cuda").unbind()
    _flash_attn_bwd(*arrays, torch.empty(1, 32, 8192, device="cuda"), causal=True)


def plain_gemm() -> None:
    from cutlass import BFloat16
    from quack.gemm import _compile_gemm
    from quack.rounding import RoundingMode

    types_and_layouts = (BFloat16, BFloat16, BFloat16, None, "k", "k", "n", None)
    persistent_pairs = ((128, 256), (2, 1, 1), False, True, False)
    no_epilogue = (None, None, 0, 1, 0, False, (), *[False] * 5)
    _compile_gemm(
        *types_and_layouts, *persistent_pairs, *no_epilogue, (9, 0), RoundingMode.RN, 0, None
    )


def gemm_with_gelu() -> None:
    import torch
    from quack.gemm_config import GemmConfig
    from quack.gemm_interface import gemm_act
    from quack.gemm_runtime import host

    compile_kernel = host._compile_gemm_epi

    def stop_before_launching(*arguments: Any, **keywords: Any) -> None:
        compile_kernel(*arguments, **keywords)
        raise InterruptedError

    tiling = GemmConfig(
        tile_m=128,
        tile_n=256,
        cluster_m=2,
        cluster_n=1,
        pingpong=False,
        is_dynamic_persistent=False,
    )
    x = torch.empty(8192, 8192, dtype=torch.bfloat16, device="cuda")
    with mock.patch.object(host, "_compile_gemm_epi", stop_before_launching):
        try:
            gemm_act(
                x,
                x.T,
                bias=x.new_empty(8192),
                activation="gelu_tanh_approx",
                store_preact=False,
                config=tiling,
            )
        except InterruptedError:
            return


PEERS: dict[str, Callable[[], None]] = {
    "attn128": partial(attention, 128, (128, 128)),
    "attn128c": partial(attention, 128, (128, 128), True),
    "attn128w": partial(attention, 128, (128, 176)),
    "attn64": partial(attention, 64, (192, 128)),
    "attn64c": partial(attention, 64, (192, 128), True),
    "backward128c": partial(attention_backward, 128),
    "backward64c": partial(attention_backward, 64),
    "gemm": plain_gemm,
    "gemm_gelu": gemm_with_gelu,
}


def ptx_of(name: str) -> str:
    """The compilers read their settings once, so each call needs a process of its own."""
    with tempfile.TemporaryDirectory() as dumps:
        os.environ |= {
            "CUTE_DSL_ARCH": "sm_90a",
            "CUTE_DSL_DISABLE_FILE_CACHING": "1",
            "CUTE_DSL_DUMP_DIR": dumps,
            "CUTE_DSL_KEEP": "ptx",
            "FLASH_ATTENTION_ARCH": "sm_90",
            "FLASH_ATTENTION_NUM_SMS": "132",
            "QUACK_ARCH": "90",
            "QUACK_CACHE_ENABLED": "0",
        }
        from torch._subclasses.fake_tensor import FakeTensorMode

        with FakeTensorMode():
            PEERS[name]()
        modules = (path.read_text().replace("\0", "") for path in Path(dumps).rglob("*.ptx"))
        return max(modules, key=lambda ptx: ptx.count("wgmma"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, ptx in zip(PEERS, pool.map(ptx_of, PEERS), strict=True):
            (folder / f"{name}.ptx").write_text(ptx)


if __name__ == "__main__":
    main()

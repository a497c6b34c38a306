import ctypes.util
import json
import subprocess

import pytest
from harness import BUILD, TARGETS, absent, ptxgen, refusal, shown_on_a_terminal, stand_in

SLOW = pytest.mark.slow
WIDE = [SLOW, pytest.mark.wide]
# sm_86 gets the same code as sm_89.
MARKS = {"sm_80": [], "sm_86": WIDE, "sm_90": WIDE}
TINY = ["gemm", "--m", 8, "--n", 8, "--k", 8]


@pytest.mark.parametrize(
    "command",
    ["", "list", "devices", "emit", "run", "exec", "emulate", "selftest", "bench", "tune"],
)
def test_every_command_has_help_and_a_version(command):
    assert "Examples:" in ptxgen(*command.split(), "--help").stdout
    assert ptxgen(*command.split(), "--version").stdout.startswith("ptxgen 0.")
    assert refusal(*command.split(), "--no-such-option")


def test_no_command_is_a_usage_error():
    assert "emit" in refusal()
    assert "frobnicate" in refusal("frobnicate")


def test_list_names_the_kernels():
    names = [line.split()[0] for line in ptxgen("list").stdout.splitlines()]
    assert " ".join(names) == (
        "gemm attention softmax layernorm rmsnorm bias-activation "
        "linear scaled-gemm grouped-gemm rope embedding argmax sample"
    )


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        for words in (["list"], ["emit", *map(str, TINY)]):
            assert subprocess.run([BUILD / "bin/ptxgen", *words], stdout=full).returncode == 2


def test_devices_are_listed_with_the_cpu_last():
    done = ptxgen("devices", env=stand_in(gpus="9.0,6.1,8.7"))
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["cuda:0", "cuda:2", "cpu"]
    assert "compute capability 8.7, sm_86" in done.stdout
    assert "compute capability 6.1, and cannot run sm_75" in done.stderr


@pytest.mark.parametrize(
    "settings, reason",
    [({"fail": f"cuInit={code}"}, f"({code})") for code in (3, 34, 100, 802, 803, 999)]
    + [({"fail": "cuInit=12345"}, "CUDA error 12345"), ({"gpus": ""}, "NO_DEVICE")]
    + [({"gpus": "7.0"}, "cannot run"), ({"fail": "cuDevicePrimaryCtxRetain=46"}, "UNAVAILABLE")],
)
def test_auto_falls_back_and_cuda_does_not(settings, reason):
    env = stand_in(**settings)
    assert "ran on cpu" in ptxgen("run", *TINY, "--check", env=env).stderr
    assert reason in ptxgen("devices", env=env).stderr
    assert reason in refusal("run", *TINY, "--device", "cuda", env=env)


def test_a_jit_failure_is_not_hidden_by_a_fallback():
    assert "INVALID_PTX" in refusal(
        "run", *TINY, status=1, env=stand_in(fail="cuModuleLoadDataEx=218")
    )


@pytest.mark.sweep
@pytest.mark.parametrize("arch", [pytest.param(t, marks=MARKS.get(t, SLOW)) for t in TARGETS])
def test_selftest_passes(arch):
    watched = ["--sanitize", "--worst-error", "--seed", TARGETS.index(arch) % 3]
    lines = ptxgen("selftest", "--device", "cpu", *watched, "--arch", arch).stdout.splitlines()
    assert lines[-1] == f"{len(lines) - 2} passed, 0 failed"
    assert len(lines) > 130


@pytest.mark.parametrize(
    "level, cases",
    [(level, "nt tensor-core small") for level in ("avx512", "avx2", "sse4", "neon", "scalar")]
    + [pytest.param(level, "", marks=SLOW) for level in ("avx512", "avx2", "neon")]
    + [pytest.param(level, "", marks=WIDE) for level in ("sse4", "scalar")],
)
def test_selftest_passes_at_each_simd_level(level, cases):
    if level not in refusal("devices", env={"PTXGEN_SIMD": "?"}):
        pytest.skip(f"this processor has no {level}")
    words = ["selftest", "--device", "cpu", "--filter", cases, "--timeout", 300]
    done = ptxgen(*words, env={"PTXGEN_SIMD": level}, timeout=3600)
    assert f"({level} interpreter)" in done.stdout


@SLOW
@pytest.mark.parametrize("arch", ["sm_80", "sm_90a", "sm_100a"])
def test_selftest_passes_with_every_trace_translated(arch):
    done = ptxgen("selftest", "--device", "cpu", "--arch", arch, env={"PTXGEN_TRANSLATE": "always"})
    assert done.stdout.endswith(" passed, 0 failed\n")


@pytest.mark.parametrize(
    "failure, reason", [("hang", "no answer in 1 s"), ("700", "ILLEGAL_ADDRESS")]
)
def test_a_case_that_hangs_or_faults_costs_only_itself(failure, reason):
    # Only the kernels with dynamic shared memory make this call.
    env = stand_in(gpus="8.6", fail=f"cuFuncSetAttribute={failure}")
    cases = "f16 3x391x"
    done = ptxgen("selftest", "--filter", cases, "--timeout", 1, env=env, status=1)
    verdicts = [line.split()[0] for line in done.stdout.splitlines()[1:-1]]
    assert "ok" in verdicts[verdicts.index("FAIL") :]
    assert reason in done.stdout


def test_selftest_refuses_to_pass_on_nothing():
    assert "no case has 'xyz'" in refusal("selftest", "--filter", "xyz")
    assert "no cuda:5" in refusal("selftest", "--device", "cuda:5", env=stand_in())


def bench(*words, env):
    shape = ["--m", 40, "--n", 24, "--k", 56]
    (result,) = json.loads(ptxgen("bench", "gemm", *shape, "--json", *words, env=env).stdout)[
        "results"
    ]
    return result


@pytest.mark.parametrize("options", [["--trans-a"], ["--trans-b", "--batch", 2]])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bench_agrees_with_its_peer(device, options):
    if device == "cpu" and not ctypes.util.find_library("openblas"):
        absent("OpenBLAS")
    env = {**stand_in(), "PTXGEN_CUBLAS": str(BUILD / "tests" / "libfake_cublas.so")}
    result = bench("--device", device, *options, env=env)
    assert result["results_agree"]
    assert result["time_over_peer"] == pytest.approx(result["run_ms"] / result["peer_ms"], 1e-3)


def test_bench_goes_on_without_a_peer():
    result = bench("--device", "cpu", env={"PTXGEN_OPENBLAS": '/no/such/"library'})
    assert result["peer"] is None
    ratio = result["sanitized_ms"] / result["run_ms"]
    assert result["sanitized_over_plain"] == pytest.approx(ratio, 1e-3)
    assert '/no/such/"library' in result["no_peer_because"]


@pytest.mark.parametrize("command, step", [("run", b"running"), ("bench", b"timing softmax")])
def test_progress_shows_only_on_a_terminal(command, step):
    words = [command, "softmax", "--rows=4", "--cols=8", "--device=cpu"]
    assert b"% " + step in shown_on_a_terminal(*words)
    assert "\x1b" not in ptxgen(*words).stderr

import importlib.util
import os
import re
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
from emulating import emulate_python
from harness import BUILD, absent, call, ptxgen, refusal

HERE = Path(__file__).parent
SUMS = "block 0 has 8128\nsums: 8128 24512 40896\n"


def emulate_script(script, **more):
    """Runs Python that has the driver as `cu`, by way of ctypes."""
    prelude = "import os\nfrom ctypes import *\ncu = CDLL('libcuda.so.1')\n"
    return emulate_python("-c", prelude + textwrap.dedent(script), **more)


@pytest.fixture
def bindings():
    if not importlib.util.find_spec("cuda") or not importlib.util.find_spec("cuda.bindings"):
        absent("cuda-bindings")


@pytest.fixture
def cuda_include():
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
    if not (folder / "cuda.h").exists():
        absent("cuda.h")
    return folder


@pytest.mark.parametrize("options", [[], ["--sanitize", "--schedule", "late", "--arch", "sm_80"]])
def test_a_program_with_nvidias_bindings_and_nvrtc_runs(bindings, options):
    done = emulate_python(HERE / "programs/block_sums.py", options=options)
    assert done.stdout == SUMS


@pytest.mark.parametrize("manner", [[], ["careless"]])
def test_a_planted_race_is_reported_however_the_program_ends(bindings, manner):
    program = [HERE / "programs/block_sums.py", "racy", *manner]
    report = emulate_python(*program, options=["--sanitize"], status=1).stderr
    assert "[missing-barrier]" in report
    assert "block_sums.cu:9" in report
    assert report.endswith("1 fault was reported above\n")


def test_python_keeps_its_own_path_and_sitecustomize():
    Path("sitecustomize.py").write_text("OWNER = 'the user'")
    script = "import sitecustomize; print(sitecustomize.OWNER)"
    assert emulate_script(script, env={"PYTHONPATH": os.getcwd()}).stdout == "the user\n"


def test_a_rule_can_be_left_out(bindings):
    options = ["--sanitize", "--disable", "missing-barrier", "--disable", "uninitialized-memory"]
    assert (
        "sums:" in emulate_python(HERE / "programs/block_sums.py", "racy", options=options).stdout
    )


def test_the_rules_of_the_driver_hold(bindings):
    rules = ["-m", "pytest", "-p", "no:cacheprovider", "--basetemp=rules", HERE / "driver_rules.py"]
    early = emulate_python(*rules, options=["--gpus", 2, "--sanitize"]).stdout
    assert "passed, 2 skipped" in early
    # One of the tests that need this schedule makes a fault.
    late = emulate_python(*rules, options=["--gpus", 2, "--schedule", "late"], status=1).stdout
    assert re.search(r"^\d+ passed in", late, re.MULTILINE), late


@pytest.mark.parametrize("flags, began", [([], 900), (["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"], 0)])
def test_a_linked_program_runs_and_is_told_what_is_lacking(cuda_include, flags, began):
    library = BUILD / "stand-in/libcuda.so.1"
    if "libasan" in call("ldd", library).stdout:
        flags = [*flags, "-fsanitize=address,undefined"]
    call("c++", *flags, "-isystem", cuda_include, HERE / "programs/linked.cpp", library)
    done = ptxgen("emulate", "--", "./a.out")
    assert done.stdout == f"{began} 42 CUDA_ERROR_NOT_SUPPORTED\n"
    assert done.stderr == "stand-in libcuda: cuArrayDestroy is not supported\n"


def test_every_version_of_every_call_is_found_and_no_two_are_confused(cuda_include):
    done = emulate_script(
        f"""
        import re
        text = open("{cuda_include}/cudaTypedefs.h").read()
        pattern = r"PFN_(cu\\w+?)_v(\\d+)(_pt..)?\\)\\((.*?)\\);"
        takes = {{}}
        for name, version, per_thread, parameters in re.findall(pattern, text):
            if int(version) > 13000:
                continue
            found, outcome = c_void_p(), c_int(-1)
            flags = c_uint64(2 if per_thread else 1)
            cu.cuGetProcAddress_v2(name.encode(), byref(found), int(version), flags, byref(outcome))
            assert found.value and outcome.value == 0 and hasattr(cu, name), (name, version)
            count = parameters.count(",")
            if takes.setdefault(found.value, count) != count:
                assert CFUNCTYPE(c_int)(found.value)() == 801, (name, version)
        print(len(takes))
        """
    )
    assert int(done.stdout) > 500


def test_looking_up_a_call_can_fail():
    done = emulate_script(
        """
        found, outcome = c_void_p(), c_int()
        for name, version in (b"cuNothing", 12000), (b"cuMemAllocAsync", 11000), (b"cuInit", 99000):
            code = cu.cuGetProcAddress_v2(name, byref(found), version, c_uint64(), byref(outcome))
            print(code, found.value, outcome.value if code == 0 else "")
        """
    )
    assert done.stdout.splitlines() == ["0 None 1", "0 None 2", "1 None "]


def test_cubins_and_the_runtime_api_are_refused_by_name():
    done = emulate_script(
        """
        handle = c_void_p()
        cu.cuInit(0), cu.cuCtxCreate_v2(byref(handle), 0, 0)
        print(cu.cuModuleLoadData(byref(handle), b"\\x7fELF"), cu.cuGetExportTable(None, None))
        """
    )
    assert done.stdout == "801 801\n"
    assert "cuModuleLoadData is not supported: the image is a cubin" in done.stderr
    assert "the CUDA runtime API" in done.stderr


def test_every_call_survives_arguments_that_are_all_zero():
    calls = (HERE.parents[1] / "stand_in/calls.def").read_text()
    names = ["".join(parts) for parts in re.findall(r"^CALL\((\w+), (\w*),", calls, re.MULTILINE)]
    done = emulate_script(
        f"""
        for name in {names}:
            cu.cuInit(0), cu.cuCtxCreate_v2(byref(c_void_p()), 0, 0)
            assert cu[name](*[None] * 12) != 999, name
        print(name)
        """
    )
    assert done.stdout == names[-1] + "\n"


@pytest.mark.parametrize(
    "options, status",
    [([], 0), (["--worst-error", "--seed", 1], 1), (["--worst-error", "--seed", 2], 0)],
)
def test_approximations_can_have_their_worst_error(options, status):
    body = """.reg .f32 %x; .reg .pred %high;
        tanh.approx.f32 %x, 1.0; setp.gt.f32 %high, %x, 0.7619; @%high trap;"""
    report = emulate_script(launching(body), options=options, status=status).stderr
    assert ("[trap]" in report) == (status == 1)


def launching(body, then=""):
    """A script that launches one thread of a kernel."""
    ptx = f""".version 7.0 .target sm_75 .address_size 64
        .extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d,
                                   .param .b64 e);
        .global .b8 text[2] = {{120, 0}};
        .entry e() {{ .reg .b64 %p, %one; .reg .b32 %line; mov.u32 %line, 1; mov.u64 %one, 1;
                     cvta.global.u64 %p, text; {body} }}"""
    return f"""
        module, kernel = c_void_p(), c_void_p()
        cu.cuInit(0), cu.cuCtxCreate_v2(byref(c_void_p()), 0, 0)
        assert cu.cuModuleLoadData(byref(module), {ptx.encode()}) == 0
        cu.cuModuleGetFunction(byref(kernel), module, b"e")
        assert cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) == 0
        {then}
        """


@pytest.mark.parametrize(
    "body, code",
    [
        ("st.global.u8 [%p+64], %line;", 700),
        ("call __assertfail, (%p, %p, %line, %p, %one);", 710),
        ("trap;", 719),
    ],
)
def test_a_fault_has_the_code_of_its_kind_and_sticks(body, code):
    script = launching(body, then="print(cu.cuCtxSynchronize(), cu.cuCtxSynchronize())")
    assert emulate_script(script, status=1).stdout == f"{code} {code}\n"


def test_a_launch_that_never_ran_is_no_pass():
    late = ["--schedule", "late"]
    assert "never waited for" in emulate_script(launching("ret;"), options=late, status=1).stderr
    assert emulate_script(launching("ret;", "cu.cuCtxSynchronize()"), options=late).stderr == ""


def test_a_call_is_made_to_fail_by_the_name_in_the_source():
    script = "cu.cuInit(0); print(cu.cuMemAlloc_v2(None, 0))"
    assert emulate_script(script, env={"PTXGEN_STANDIN_FAIL": "cuMemAlloc=2"}).stdout == "2\n"
    mistyped = emulate_script(script, env={"PTXGEN_STANDIN_FAIL": "cuMemAloc=2"})
    assert "calls that exist, unlike cuMemAloc" in mistyped.stderr


def test_only_the_program_dumps_modules():
    script = 'mkdir "$PTXGEN_DUMP_DIR"'
    ptxgen("emulate", "--", "sh", "-c", script, env={"PTXGEN_DUMP_DIR": "dumped"})
    assert list(Path("dumped").iterdir()) == []


def test_a_child_forked_after_initialisation_has_no_driver():
    script = "cu.cuInit(0); print(os.wait()[1] >> 8 if os.fork() else os._exit(cu.cuInit(0)))"
    assert emulate_script(script).stdout == "3\n"


def test_the_gpus_are_chosen_by_options_and_by_the_environment():
    def gpus(*options, **env):
        listed = ptxgen("emulate", *options, "--", BUILD / "bin/ptxgen", "devices", env=env)
        return re.findall(r"for a (\S+) GPU", listed.stdout)

    assert gpus() == ["9.0"]
    assert gpus("--gpus", 2, "--arch", "sm_86") == ["8.6", "8.6"]
    assert gpus(PTXGEN_STANDIN_GPUS="7.5,8.0,8.9", CUDA_VISIBLE_DEVICES="2,0,7,1") == ["8.9", "7.5"]


def test_a_bad_setting_is_named():
    done = emulate_script("print(cu.cuInit(0))", env={"PTXGEN_STANDIN_GPUS": "hopper"})
    assert done.stdout == "1\n"
    assert "PTXGEN_STANDIN_GPUS is 'hopper'" in done.stderr


def test_the_program_keeps_its_arguments_input_and_status():
    words = ["--help", "[a,b]", "", "--", "run"]
    script = 'printf "%s|" "$@"; cat; exit 7'
    done = ptxgen("emulate", "--", "sh", "-c", script, "sh", *words, input="in", status=7)
    assert done.stdout == "|".join([*words, "in"])
    assert "never initialised the stand-in" in done.stderr


def test_a_signal_goes_on_to_the_program():
    words = [BUILD / "bin/ptxgen", "emulate", "--", "sh", "-c", "echo; exec sleep 600"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        running.terminate()
        assert running.wait() == 128 + signal.SIGTERM


def test_a_bad_call_is_refused():
    assert "give a command" in refusal("emulate", "--")
    assert "cannot run './absent'" in refusal("emulate", "--", "./absent")
    assert "nonsense" in refusal("emulate", "--sanitize", "--disable", "nonsense", "--", "true")
    Path("bin").mkdir()
    alone = call(shutil.copy(BUILD / "bin/ptxgen", "bin"), "emulate", "--", "true", status=2)
    assert "the stand-in driver is not there" in alone.stderr

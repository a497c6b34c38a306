"""A C++ project in an empty folder gets ptxgen in each way that there is."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, call, require_programs

pytestmark = pytest.mark.packaging

PRODUCT = "58 64 139 154"
ON_CPU = {"PTXGEN_DEVICE": "cpu"}
SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux)")


def package(kind, folder):
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", kind, cwd=folder)
    (made,) = (file for file in folder.iterdir() if file.is_file())
    return made


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The tarball, unpacked under a name that it was not built for."""
    folder = tmp_path_factory.mktemp("tarball")
    unpacked = folder / "some where"
    tarball = package("TGZ", folder)
    unpacked.mkdir()
    call("tar", "xzf", tarball, "--strip-components=1", "-C", unpacked)
    return unpacked


def build_consumer(env, *options):
    shutil.copytree(Path(__file__).with_name("consumer"), ".", dirs_exist_ok=True)
    shutil.copy(ROOT / "tests/validator/cases/index_table.bad.ptx", "racy.ptx")
    call("cmake", "-B", "out", *env["CMAKE_ARGS"].split(), *options, env=env)
    call("cmake", "--build", "out", env=env)


def needed_by(binary):
    names = re.findall(r"NEEDED.*\[(.*)\]", call("readelf", "-d", binary).stdout)
    return [name for name in names if not SYSTEM_LIBRARY.match(name)]


def symbols(*words):
    return call("nm", "-C", *words).stdout


def check_consumer():
    done = call("out/gemm", env=ON_CPU)
    assert (done.stdout, done.stderr) == (f"{PRODUCT} cpu\n", "")
    assert needed_by("out/gemm") == []

    ptx = call("out/generate").stdout
    assert ".entry" in ptx
    assert call("out/validate", input=ptx).stdout == ""
    assert "[missing-barrier]" in call("out/validate", input=ptx.replace("bar.sync", "//")).stdout
    assert not re.search(r"ptxgen::(validator|cpu|cuda)::", symbols("out/generate"))
    assert not re.search(r"ptxgen::(kernels|cpu|cuda)::", symbols("out/validate"))
    exported = symbols("-D", "--defined-only", "out/libplugin.so")
    assert not re.search(r"fmt::|nlohmann::|hwy::|[Xx]byak|ptxgen::(ir|cpu|validator)::", exported)


def check_lint_tests():
    # CTest's status is 8 if a test fails.
    report = call("ctest", "--test-dir", "out", "--output-on-failure", status=8, env=ON_CPU).stdout
    assert dict(re.findall(r"Test +#\d+: (\S+) [ .*]+(\w+)", report)) == {
        "made.ptx-lint": "Passed",
        "racy.ptx-lint": "Failed",
        "excused": "Passed",
        "gemm.ptx-lint.dump": "Passed",
        "gemm.ptx-lint": "Passed",
    }
    assert "[missing-barrier]" in report
    assert list(Path("out/gemm.ptx-lint.ptx.d").glob("gemm*.ptx"))


def test_the_installed_tarball_is_found(prefix, cached_build):
    # make test-newest leaves another major version of fmt than the one that ptxgen is built with.
    prefixes = f"-DCMAKE_PREFIX_PATH={prefix};{BUILD / 'newest-libraries'}"
    build_consumer(cached_build, prefixes, "-DOWN_FMT=ON")
    check_consumer()
    check_lint_tests()
    assert call("out/own_fmt").stdout == "0.5 sm_80\n"
    assert call(prefix / "bin/ptxgen", "emulate", "--", "out/gemm").stdout == f"{PRODUCT} cuda:0\n"


def test_a_git_url_is_fetched(git_url, cached_build):
    build_consumer(cached_build, f"-DGIT_URL={git_url}", "-DOWN_FMT=ON")
    check_consumer()
    assert call("out/own_fmt").stdout == "0.5 sm_80\n"
    assert not Path("out/_deps/ptxgen-build/tests").exists()
    call("cmake", "--install", "out", "--prefix", "installed")
    assert not Path("installed").exists()


def test_a_folder_is_added(git_url, cached_build):
    call("git", "clone", git_url, "vendored")
    build_consumer(cached_build, "-DFOLDER=vendored", "-DPTXGEN_BUILD_TOOLS=ON")
    call("cmake", "--build", "out", "--target", "ptx_lint", env=cached_build)
    check_consumer()
    check_lint_tests()


def test_what_is_installed_stands_alone(prefix):
    for binary in [*(prefix / "bin").iterdir(), prefix / "lib/ptxgen/stand-in/libcuda.so.1"]:
        assert needed_by(binary) == []
    assert {file.parent.name for file in prefix.rglob("libcuda*")} == {"stand-in"}
    for text in [*prefix.rglob("*.hpp"), *prefix.rglob("*.cmake")]:
        assert not re.search(rf"fmt[/:]|nlohmann|hwy|{re.escape(str(ROOT))}", text.read_text()), (
            text
        )


def test_the_libraries_neither_leak_nor_print_nor_exit(prefix):
    archives = sorted(prefix.rglob("*.a"))
    assert len(archives) == 5
    foreign = r"\b(?:fmt|nlohmann)::(?!in_ptxgen::)\w+|\b(?:hwy|Xbyak)::\w+"
    assert not re.findall(foreign, symbols("-g", *archives))
    called = set(re.findall(r" U (\S+)", symbols("-u", *archives)))
    assert not called & {"exit", "_exit", "printf", "puts", "perror", "std::cout", "std::cerr"}


def test_without_optimisation_highway_is_still_neither_needed_nor_leaked():
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    (command,) = (each["command"] for each in commands if each["file"].endswith("simd/simd.cpp"))
    words = shlex.split(command)
    words[words.index("-o") + 1] = "simd.o"
    call(*words, "-O0", "-UNDEBUG", "-w")
    assert "hwy" not in symbols("-u", "simd.o")
    assert "hwy::" not in symbols("-g", "simd.o")


def test_the_stripped_library_is_under_ten_megabytes():
    sizes = json.loads(call(sys.executable, ROOT / "bench/size.py", BUILD, "--json").stdout)
    assert 1e6 < sizes["ptxgen::ptxgen"] < 10e6


def test_the_debian_package_keeps_its_driver_off_the_library_path(tmp_path):
    require_programs("dpkg-deb", "dpkg-shlibdeps", "file")
    deb = package("DEB", tmp_path)
    assert "libstdc++6" in call("dpkg-deb", "--field", deb, "Depends").stdout
    call("dpkg-deb", "--raw-extract", deb, "root")
    assert {file.name for file in Path("root/DEBIAN").iterdir()} == {"control", "md5sums"}
    assert {str(f.parent) for f in Path("root").rglob("libcuda*")} == {
        "root/usr/lib/ptxgen/stand-in"
    }
    tool = "root/usr/bin/ptxgen"
    assert "stand-in" in call(tool, "emulate", "--", tool, "devices").stdout

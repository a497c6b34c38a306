"""PTX as people really save it gives what a clean file does, in ptx-lint and in ptxgen exec."""

import subprocess
from pathlib import Path

import pytest
from harness import BUILD, absent, call, ptxgen, require_programs
from linting import diagnostics

FORMAT = ", ".join(str(byte) for byte in b"%.2f %g\n\0")
CLEAN = f"""// NOTE
.version 8.0
.target sm_80
.address_size 64
.file 1 "NOTE.cu"
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.global .b8 format[] = {{{FORMAT}}};
.entry e() {{ /* NOTE
 */ .reg .b64 %d<3>;
  .reg .b32 %r;
  .local .align 8 .f64 values[2];
  st.local.f64 [values], 1234.5;  // NOTE
  st.local.f64 [values+8], 2.5e-1;
  cvta.global.u64 %d0, format;
  cvta.local.u64 %d1, values;
  call (%r), vprintf, (%d0, %d1);
}}
""".encode()
PRINTED = "1234.50 0.25\n"

WAYS = {
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "cr": CLEAN.replace(b"\n", b"\r"),
    "mixed-line-ends": CLEAN.replace(b";\n", b";\r\n"),
    "byte-order-mark": b"\xef\xbb\xbf" + CLEAN,
    "tabs": CLEAN.replace(b" ", b"\t"),
    "trailing-blanks": CLEAN.replace(b"\n", b" \t\n") + b"\n\n",
    "no-final-line-end": CLEAN.rstrip(),
    "final-nul": CLEAN + b"\0",
    "utf-8": CLEAN.replace(b"NOTE", "Noël à 東京".encode()),
    "latin-1": CLEAN.replace(b"NOTE", "Noël".encode("latin-1")),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_saved_file_gives_the_same(way):
    path = Path("mes données (1)", "café.ptx")
    path.parent.mkdir()
    path.write_bytes(WAYS[way])
    assert ptxgen("exec", path, "--grid=1", "--block=1", "--device=cpu").stdout == PRINTED
    (note,) = diagnostics(path.parent)
    assert (note["file"], note["line"], note["column"]) == (str(path), 11, 24)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_by_name(encoding):
    Path("wide.ptx").write_bytes(CLEAN.decode().encode(encoding))
    (mistake,) = diagnostics("wide.ptx")
    assert "UTF-16" in mistake["message"]


def test_a_decimal_comma_in_the_host_program_changes_nothing():
    require_programs("localedef")
    Path("comma.def").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    # It warns of the categories that are left out.
    subprocess.run(["localedef", "-c", "-i", "comma.def", "./comma"], capture_output=True)
    if not Path("comma", "LC_NUMERIC").exists():
        absent("character map for localedef")
    Path("e.ptx").write_bytes(b"\n" * 1000 + CLEAN)
    # glibc never frees its copy of LOCPATH.
    env = {"LOCPATH": ".", "ASAN_OPTIONS": "detect_leaks=0"}
    plain, comma = (
        call(BUILD / "bin" / "print_in_locale", "e.ptx", env={**env, "LC_ALL": name})
        for name in ["C", "comma"]
    )
    assert (plain.stderr, comma.stderr) == ("0.5", "0,5")
    assert comma.stdout == plain.stdout
    assert plain.stdout.endswith(PRINTED)

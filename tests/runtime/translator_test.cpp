// Translated code and runs of mma, against the interpreter's plain steps.
#include "cpu/translate/translator.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fuzz/random_kernel.hpp"
#include "properties/chance.hpp"
#include "runtime/levels.hpp"
#include "runtime/scratch.hpp"
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

constexpr u32 kRegisters = 24;

bool can_translate() { return cpu::best_simd().name.starts_with("avx"); }
u64 translations() { return cpu::Translator::totals().translations; }

/// A body that fills the cells and %f0... with numbers, runs `middle`, and saves a hash of each
/// thread's registers. Factors are few bits long, so that sums are exact in any order.
std::string around(const std::string& middle, std::string_view values) {
  std::string body = fmt::format(
      R"(.reg .b32 %f<{}>; .reg .b32 %x<4>, %own, %row, %column, %quad, %part;
mov.u32 %r0, %t;
fill: mad.lo.u32 %r1, %r0, 37, %b; and.b32 %r1, %r1, 7; cvt.rn.f32.u32 %r1, %r1;
mad.lo.u32 %r2, %r0, 4, %cells; setp.lt.u32 %p, %r0, 256; @%p st.shared.b32 [%r2], %r1;
mov.u32 %r3, %ntid.x; add.u32 %r0, %r0, %r3; @%p bra fill;
bar.sync 0;
and.b32 %x0, %t, 15; mad.lo.u32 %column, %x0, 4, %cells;
shr.u32 %x1, %t, 4; mad.lo.u32 %row, %x1, 16, %cells;
and.b32 %x3, %t, 28; mad.lo.u32 %quad, %x3, 24, %cells;
and.b32 %r1, %t, 3; mad.lo.u32 %part, %r1, 80, %cells;
and.b32 %x2, %t, 31; mad.lo.u32 %own, %x2, 16, %cells;
)",
      kRegisters);
  for (u32 i = 0; i < kRegisters; ++i) {
    body += fmt::format("mad.lo.u32 %r1, %t, {}, %b; shr.u32 %r1, %r1, 2; and.b32 %r1, %r1, 3; ",
                        2 * i + 3);
    body += fmt::format(fmt::runtime(values), i) + '\n';
  }
  body += "middle:\n" + middle + "end: mov.u32 %r0, 0;\n";
  for (u32 i = 0; i < kRegisters; ++i) body += fmt::format("mad.lo.u32 %r0, %r0, 33, %f{};\n", i);
  return body + "st.global.u32 [%out], %r0;";
}

constexpr std::string_view kFloats = "cvt.rn.f32.u32 %f{}, %r1;";

void check_every_level(const std::string& body, u32 threads) {
  CAPTURE(body, threads);
  const ScopedVariable always("PTXGEN_TRANSLATE", "always");
  const DeviceOptions options{.threads = 1, .checks = Checks::None};
  const Snippet snippet{.body = body, .threads = threads, .blocks = 3};
  const std::vector<u32> wanted = snippet.run(device_at(cpu::simd_levels().back(), options));
  CHECK(std::count(wanted.begin(), wanted.end(), wanted.front()) < std::ssize(wanted));
  for (const cpu::Simd& simd : cpu::simd_levels()) {
    CAPTURE(std::string(simd.name));
    CHECK(snippet.run(device_at(simd, options)) == wanted);
  }
}

TEST_CASE("runs of loads, fma and shuffles give what their steps give", "[translator]") {
  const u32 seed = GENERATE(seeds(150));
  Chance chance(seed);
  const auto reg = [&](u32 among = kRegisters) { return fmt::format("%f{}", chance.below(among)); };
  const auto base = [&] { return chance.among({"%row", "%column", "%column", "%own", "cells"}); };
  const auto offset = [&] { return 16 * chance.below(16); };

  const auto dot_product = [&] {
    const std::array bases{base(), base()};
    const std::string sum = reg();
    std::string text;
    for (int terms = 1 + chance.below(6); terms > 0; --terms) {
      const std::array<std::string, 2> factors{chance.one_in(12) ? reg() : "a", "b"};
      text += "{ .reg .b32 a, b; ";
      for (std::size_t side = 0; side < 2; ++side) {
        const char* from = chance.one_in(16) ? base() : bases[side];
        text += fmt::format("ld.shared.f32 {}, [{}+{}]; ", factors[side], from, offset());
      }
      text += fmt::format("fma.rn.f32 {0}, {1}, b, {0}; }}\n", sum, factors[0]);
    }
    return text;
  };
  const auto vector_load = [&](u32 among) {
    const u32 first = chance.below(among - 3);
    const char* from = chance.among({"%row", "%own", "%quad", "%part", "cells"});
    return chance.one_in(2)
               ? fmt::format("ld.shared.v2.f32 {{%f{}, %f{}}}, [{}+8];\n", first, first + 1, from)
               : fmt::format("ld.shared.v4.f32 {{%f{}, %f{}, %f{}, %f{}}}, [{}];\n", first,
                             first + 1, first + 2, first + 3, from);
  };
  const auto tile = [&] {
    std::string text;
    for (u32 term = 0; term < 24; ++term) {
      const u32 i = term % 12;
      std::array operands{fmt::format("%f{}", 12 + i), fmt::format("%f{}", i / 4),
                          fmt::format("%f{}", 4 + i % 4), fmt::format("%f{}", 12 + i)};
      if (chance.one_in(4)) text += vector_load(chance.one_in(6) ? kRegisters : 12);
      if (chance.one_in(12)) text += fmt::format("ld.shared.f32 {}, [%own+4];\n", reg(12));
      if (chance.one_in(6)) {
        // A chain through a register that lives briefly.
        text += fmt::format(
            "{{ .reg .b32 a; fma.rn.f32 a, {0}, {0}, {1}; fma.rn.f32 {2}, {0}, %f7, a; }}\n",
            operands[1], operands[3], chance.one_in(4) ? reg() : operands[0]);
      }
      if (chance.one_in(20)) operands[chance.below(4U)] = reg();
      text += fmt::format("fma.rn.f32 {}, {}, {}, {};\n", operands[0], operands[1], operands[2],
                          operands[3]);
    }
    return text;
  };
  const auto shuffle = [&] {
    const std::array operands{reg(), reg()};
    const char* mode = chance.among({"up", "down", "bfly", "idx"});
    const int lane = chance.below(32);
    return fmt::format("shfl.sync.{0}.b32 {1}|%q, {2}, {3}, {4}, -1; @!%q neg.f32 {1}, {1};\n",
                       mode, operands[0], operands[1], lane, chance.among({0, 31, 0x181f}));
  };

  const u32 threads = chance.among({32U, 96U, 128U, 200U, 256U});
  std::string middle;
  for (int part = 0; part < 6; ++part) {
    const int kind = chance.below(threads % 32 == 0 ? 4 : 3);
    const bool diverges = kind != 3 && chance.one_in(4);
    if (diverges)
      middle += fmt::format("setp.gt.u32 %p, %t, {}; @%p bra past{};\n", chance.below(150), part);
    middle += kind == 0   ? dot_product()
              : kind == 1 ? tile()
              : kind == 2 ? vector_load(kRegisters)
                          : shuffle();
    if (diverges) middle += fmt::format("past{}:\n", part);
  }
  check_every_level(around(middle, kFloats), threads);
}

TEST_CASE("runs of mma give what their steps give", "[translator]") {
  const u32 seed = GENERATE(seeds(20));
  Chance chance(seed);
  const std::string type = chance.among({"f16", "bf16"});
  std::string middle;
  for (u32 i = 8; i < kRegisters; ++i) middle += fmt::format("mov.b32 %f{}, 0;\n", i);
  for (u32 product = 0; product < 12; ++product) {
    const auto sums = [](u32 tile) {
      const u32 first = 8 + 4 * tile;
      return fmt::format("{{%f{}, %f{}, %f{}, %f{}}}", first, first + 1, first + 2, first + 3);
    };
    const u32 to = chance.one_in(8) ? chance.below(4U) : product % 4;
    const u32 from = chance.one_in(8) ? chance.below(4U) : to;
    middle += fmt::format(
        "mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {1}, {{%f0, %f1, %f2, %f{2}}}, "
        "{{%f{3}, %f7}}, {4};\n",
        type, sums(to), 3 + product / 2 % 2, 5 + product % 2, sums(from));
  }
  const std::string pairs = "cvt.rn.f32.u32 %r2, %r1; sub.f32 %r3, 0f3f800000, %r2; cvt.rn." +
                            type + "x2.f32 %f{}, %r2, %r3;";
  check_every_level(around(middle, pairs), chance.among({32U, 128U, 160U}));
}

TEST_CASE("an mma whose columns are all the same gives what any other does", "[translator]") {
  const std::string type = GENERATE("f16", "bf16");
  // The lanes in which B, and then C, differ from that.
  const std::string odd_ones = GENERATE("99", "5", "37");
  std::string middle = fmt::format(
      R"(and.b32 %r1, %t, 3; setp.eq.u32 %p, %t, {1}; setp.eq.u32 %q, %t, {1} - 32;
@%p mov.u32 %r1, 7; cvt.rn.f32.u32 %r2, %r1; cvt.rn.{0}x2.f32 %f4, %r2, 0f40000000;
cvt.rn.{0}x2.f32 %f5, 0f40400000, %r2; shr.u32 %r1, %t, 2; cvt.rn.f32.u32 %f8, %r1;
neg.f32 %f10, %f8; mov.b32 %f9, %f8; mov.b32 %f11, %f10; @%q mov.b32 %f11, 0f42000000;
mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{%f0, %f4, %f10, %f11}}, {{%f0, %f1, %f2, %f3}},
  {{%f4, %f5}}, {{%f8, %f9, %f10, %f11}};
)",
      type, odd_ones);
  check_every_level(
      around(middle, "cvt.rn.f32.u32 %r2, %r1; cvt.rn." + type + "x2.f32 %f{}, %r2, 0f3f800000;"),
      96);
}

TEST_CASE("random kernels have the same bits and the same faults when translated", "[translator]") {
  const u32 seed = GENERATE(seeds(400));
  Chance chance(seed);
  std::string bytes(20 + chance.below(400U), '\0');
  for (char& byte : bytes) byte = static_cast<char>(chance.bits());
  CAPTURE(seed);
  if (const auto difference = fuzz::find_mistranslation(bytes)) FAIL(*difference);
  SUCCEED();
}

/// A loop that is hot whatever the setting.
Snippet triangular() {
  return {.body = R"(mov.u32 %r0, 0; mov.u32 %r1, %t;
again: add.u32 %r0, %r0, 1; add.u32 %r1, %r1, %r0; st.global.u32 [%out], %r1;
setp.lt.u32 %p, %r0, 1000; @%p bra again;)",
          .threads = 64};
}
std::vector<u32> triangular_numbers() {
  return each(64, [](u32 thread) { return thread + 500'500; });
}

TEST_CASE("a hot loop is translated unless that is turned off", "[translator]") {
  const std::string when = GENERATE("hot", "never");
  const ScopedVariable setting("PTXGEN_TRANSLATE", when);
  const u64 before = translations();
  CHECK(triangular().run() == triangular_numbers());
  CHECK((translations() > before) == (when == "hot" && can_translate()));
}

TEST_CASE("a setting that is mistyped is refused", "[translator]") {
  const ScopedVariable setting("PTXGEN_TRANSLATE", "off");
  CHECK(error_of<ArgumentError>([] { triangular().run(); }) ==
        "PTXGEN_TRANSLATE is 'off', and may be hot, always or never");
}

TEST_CASE("addresses with no pattern are not translated again and again", "[translator]") {
  const Snippet snippet{.body = R"(mov.u32 %r0, 0; mov.u32 %r1, %t; mov.u32 %r3, 0;
again: shr.u32 %r2, %r1, 25; mad.wide.u32 %d0, %r2, 4, %base; ld.global.u32 %r2, [%d0+512];
add.u32 %r3, %r3, %r2; mad.lo.u32 %r1, %r1, 1664525, 1013904223; add.u32 %r0, %r0, 1;
setp.lt.u32 %p, %r0, 20000; @%p bra again; st.global.u32 [%out], %r3;)",
                        .threads = 128,
                        .words = std::vector<u32>(256, 3)};
  const u64 before = translations();
  CHECK(snippet.run().front() == 60'000);
  CHECK(translations() - before < 64);
}

/// What a snippet leaves when all is translated, which must be what it leaves when nothing is.
void check_translated(const Snippet& snippet) {
  const auto run = [&](const char* when) {
    const ScopedVariable setting("PTXGEN_TRANSLATE", when);
    return snippet.run(Device::open("cpu", {.threads = 1, .checks = Checks::None}));
  };
  CHECK(run("always") == run("never"));
}

TEST_CASE("a long chain is translated on a small stack", "[translator]") {
  const std::string link =
      GENERATE("ex2.approx.f32 %r0, %r0; neg.f32 %r0, %r0;\n",
               "add.u32 %r1, %r0, %b; selp.b32 %r0, %r1, %t, %p; setp.lt.s32 %p, %r0, 9;\n");
  Snippet snippet{.body = "mov.u32 %r0, %t; setp.lt.u32 %p, %t, 9;\n", .blocks = 2};
  for (int i = 0; i < 500; ++i) snippet.body += link;
  snippet.body += "st.global.u32 [%out], %r0;";
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, std::size_t{256} << 10);
  const auto check = [](void* given) -> void* {
    check_translated(*static_cast<Snippet*>(given));
    return nullptr;
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &small, check, &snippet) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
}

TEST_CASE("copies that are never awaited land at the same time when translated", "[translator]") {
  check_translated({.body = R"(mov.u32 %r0, 0; mov.u32 %r3, 0; mad.lo.u32 %r1, %t, 4, %cells;
again: and.b32 %r2, %r0, 31; mad.wide.u32 %d0, %r2, 4, %base; cp.async.ca.shared.global [%r1], [%d0+128], 4;
ld.shared.u32 %r2, [%r1]; add.u32 %r3, %r3, %r2; add.u32 %r0, %r0, 1; setp.lt.u32 %p, %r0, 1100; @%p bra again;
st.global.u32 [%out], %r3;)",
                    .words = ramp<u32>(64)});
}

TEST_CASE("results of any width can be discarded when translated", "[translator]") {
  check_translated(
      {.body = R"(cvt.u64.u32 %d0, %b; mov.v2.b64 {_, %d1}, {%d0, %d0}; setp.lt.u32 %p, %t, 9;
mov.u32 %r0, 7; @%p ld.global.v2.u32 {_, %r0}, [%base+128]; call nothing; st.global.u32 [%out], %r0;)",
       .items = ".func nothing() { ret; }",
       .words = ramp<u32>(64)});
}

#ifdef __x86_64__
/// Runs the loop in a child for which `mmap` and `mprotect` fail if they ask for all of some
/// rights. Gives 1 if it was translated, 0 if not, and 2 if its result is wrong.
int run_without(u32 rights) {
  const pid_t child = fork();
  if (child == 0) {
    std::array<sock_filter, 8> rules{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, rights),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, rights, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog filter{rules.size(), rules.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
      _exit(3);
    const u64 before = translations();
    _exit(triangular().run() != triangular_numbers() ? 2 : translations() > before ? 1 : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_CASE("no page is ever both writable and executable", "[translator]") {
  CHECK(run_without(PROT_WRITE | PROT_EXEC) == (can_translate() ? 1 : 0));
}

TEST_CASE("where executable memory is forbidden, all is interpreted", "[translator]") {
  CHECK(run_without(PROT_EXEC) == 0);
}
#endif

TEST_CASE("a load in the middle of a run still faults at its own line", "[translator]") {
  const ScopedVariable always("PTXGEN_TRANSLATE", "always");
  std::string body;
  for (const int offset : {0, 4, 1024, 8}) {
    body += fmt::format(
        "{{ .reg .b32 a, b; ld.shared.f32 a, [%cells]; ld.shared.f32 b, [%cells+{}]; "
        "fma.rn.f32 %r0, a, b, %r0; }}\n",
        offset);
  }
  const std::string fault = Snippet{.body = body}.fault();
  CHECK(fault.starts_with(fmt::format("e.ptx:{}:", Snippet::kFirstLine + 2)));
  CHECK(fault.find("[shared-out-of-bounds]") != std::string::npos);
}

TEST_CASE("an address that never changes is checked again for other lanes", "[translator]") {
  const Snippet snippet{.body = R"(mad.lo.u32 %r0, %t, 16, %cells; mov.u32 %r1, 32;
again: setp.lt.u32 %p, %t, %r1; @%p st.shared.u32 [%r0], %t;
add.u32 %r1, %r1, 32; setp.le.u32 %q, %r1, 96; @%q bra again;)",
                        .threads = 96};
  CHECK(snippet.fault().find("thread (64,0,0)") != std::string::npos);
}

}  // namespace
}  // namespace ptxgen::test

// The interpreter's shortcuts against its plain steps, which are all that the scalar level has.
#include "properties/chance.hpp"
#include "runtime/levels.hpp"
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

constexpr u32 kRegisters = 24;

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
  const DeviceOptions options{.threads = 1, .checks = Checks::None};
  const Snippet snippet{.body = body, .threads = threads, .blocks = 3};
  const std::vector<u32> wanted = snippet.run(device_at(cpu::simd_levels().back(), options));
  CHECK(std::count(wanted.begin(), wanted.end(), wanted.front()) < std::ssize(wanted));
  for (const cpu::Simd& simd : cpu::simd_levels()) {
    CAPTURE(std::string(simd.name));
    CHECK(snippet.run(device_at(simd, options)) == wanted);
  }
}

TEST_CASE("runs of loads, fma and shuffles give what their steps give", "[shortcuts]") {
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

TEST_CASE("runs of mma give what their steps give", "[shortcuts]") {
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

TEST_CASE("a load in the middle of a run still faults at its own line", "[shortcuts]") {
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

TEST_CASE("an address that never changes is checked again for other lanes", "[shortcuts]") {
  const Snippet snippet{.body = R"(mad.lo.u32 %r0, %t, 16, %cells; mov.u32 %r1, 32;
again: setp.lt.u32 %p, %t, %r1; @%p st.shared.u32 [%r0], %t;
add.u32 %r1, %r1, 32; setp.le.u32 %q, %r1, 96; @%q bra again;)",
                        .threads = 96};
  CHECK(snippet.fault().find("thread (64,0,0)") != std::string::npos);
}

}  // namespace
}  // namespace ptxgen::test

// wgmma against a plain product. The layouts here are CuTe's, as the manual tabulates them.
#include <fmt/ranges.h>

#include <random>

#include "cpu/simd/simd.hpp"
#include "isa/floats.hpp"
#include "runtime/scratch.hpp"
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

using isa::Mod;

constexpr u32 kColumns = 40;
constexpr u32 kMatrixBytes = 16384;
constexpr u32 kLeadingOffset = 2048;
constexpr u32 kStrideOffset = 1024;

/// Small whole numbers, whose products and sums are exact in every type.
struct Operand {
  Mod format;
  u32 rows;
  u32 swizzle = 0;
  bool is_transposed = false;
  std::vector<int> values{};

  u32 bits() const { return static_cast<u32>(isa::bits_in(format)); }
  u32 depth() const { return 256 / bits(); }
  int at(u32 row, u32 k) const { return values[row * depth() + k]; }

  void draw(std::minstd_rand& random) {
    const bool is_unsigned = format == Mod::U8 || format == Mod::B1;
    values.resize(std::size_t{rows} * depth());
    for (int& value : values)
      value = static_cast<int>(random() % (format == Mod::B1 ? 2 : 7)) - (is_unsigned ? 0 : 3);
  }

  void put(u32* words, u32 bit, u32 row, u32 k) const {
    const bool is_integer = format == Mod::S8 || format == Mod::U8 || format == Mod::B1;
    const u64 encoded =
        is_integer ? static_cast<u8>(at(row, k)) : isa::encode_float(at(row, k), format);
    words[bit / 32] |= static_cast<u32>(encoded) << bit % 32;
  }

  void lay_out(u32* words) const {
    const u32 t = 128 / bits();
    const u32 line = std::max(swizzle / 16, 1U) * t;
    const u32 lbo = kLeadingOffset * 8 / bits();
    const u32 sbo = kStrideOffset * 8 / bits();
    for (u32 r = 0; r < rows; ++r) {
      for (u32 k = 0; k < depth(); ++k) {
        const u32 element = !is_transposed ? r % 8 * line + r / 8 * sbo + k % t +
                                                 k / t * (swizzle != 0 ? t : lbo / 4)
                            : swizzle != 0 ? r % line + r / line * lbo + k % 8 * line + k / 8 * sbo
                                           : r % t + r / t * sbo + k % 8 * t + k / 8 * lbo / 4;
        const u32 bit = element * bits();
        put(words, bit ^ (bit / 1024 % (line / t) * 128), r, k);
      }
    }
  }

  /// Four words for each thread.
  void hand_out(u32* words) const {
    const u32 per_word = 32 / bits();
    for (u32 r = 0; r < rows; ++r) {
      for (u32 k = 0; k < depth(); ++k) {
        const u32 thread = r / 16 * 32 + r % 8 * 4 + k / per_word % 4;
        put(words, (4 * thread + r / 8 % 2 + k / (4 * per_word) * 2) * 32 + k % per_word * bits(),
            r, k);
      }
    }
  }

  u64 descriptor() const {
    const u64 mode = swizzle == 0 ? 0 : swizzle == 128 ? 1 : swizzle == 64 ? 2 : 3;
    return u64{kLeadingOffset / (swizzle != 0 ? 16 : 64)} << 16 | u64{kStrideOffset / 16} << 32 |
           mode << 62;
  }
};

/// One warpgroup computes A·B twice, the first time over old values, and stores the sum.
struct Case {
  Mod sums;
  Operand a;
  Operand b;
  bool has_a_in_registers = false;
  int sign = 1;
  std::string wait = "wgmma.wait_group.sync.aligned 0;";

  u32 columns() const { return b.rows; }
  u32 registers() const { return columns() / (sums == Mod::F16 ? 4 : 2); }

  std::string product(int accumulates) const {
    std::vector<std::string> d;
    d.reserve(registers());
    for (u32 i = 0; i < registers(); ++i) d.push_back(fmt::format("%sum{}", i));
    std::string text = fmt::format(
        "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{}{} {{{}}}, {}, %d2, {}", columns(),
        a.depth(), isa::name_of(sums), isa::name_of(a.format), isa::name_of(b.format),
        a.format == Mod::B1 ? ".and.popc" : "", fmt::join(d, ", "),
        has_a_in_registers ? "{%r4, %r5, %r6, %r7}" : "%d1", accumulates);
    if (sums != Mod::S32) text += fmt::format(", 1, {}", sign);
    if (a.bits() == 16 && !has_a_in_registers) text += fmt::format(", {:d}", a.is_transposed);
    if (a.bits() == 16) text += fmt::format(", {:d}", b.is_transposed);
    return text + ";";
  }

  Snippet snippet() {
    std::minstd_rand random(a.swizzle + 1);
    a.draw(random);
    b.draw(random);
    std::vector<u32> words(kMatrixBytes / 2);
    has_a_in_registers ? a.hand_out(words.data()) : a.lay_out(words.data());
    b.lay_out(words.data() + kMatrixBytes / 4);

    std::string body =
        fmt::format(R"(
      .shared .align 1024 .b8 tiles[{0}]; .reg .b32 %sum<128>; mov.u32 %r0, tiles; shl.b32 %r1, %t, 4;
      fill: cvt.u64.u32 %d0, %r1; add.u64 %d0, %d0, %base; add.u32 %r2, %r0, %r1;
      cp.async.cg.shared.global [%r2], [%d0], 16;
      add.u32 %r1, %r1, 2048; setp.lt.u32 %p, %r1, {0}; @%p bra fill;
      mad.wide.u32 %d0, %t, 16, %base; ld.global.v4.u32 {{%r4, %r5, %r6, %r7}}, [%d0];
      cp.async.wait_all; fence.proxy.async; bar.sync 0;
      shr.u32 %r1, %r0, 4; cvt.u64.u32 %d0, %r1; add.u64 %d1, %d0, {1:#x}; add.u64 %d2, %d0, {2:#x};)",
                    2 * kMatrixBytes, a.descriptor(), b.descriptor() + kMatrixBytes / 16);
    for (u32 i = 0; i < registers(); ++i) body += fmt::format("mov.b32 %sum{}, -1;", i);
    body += "wgmma.fence.sync.aligned;" + product(0) + product(1) +
            "wgmma.commit_group.sync.aligned;" + wait;
    for (u32 i = 0; i < registers(); ++i)
      body += fmt::format("st.global.b32 [%out+{}], %sum{};", 512 * i, i);
    return {.body = body, .threads = 128, .words = words};
  }

  void check() {
    CAPTURE(product(0), a.swizzle, b.swizzle);
    const std::vector<u32> words = snippet().run_soundly();
    int wrong = 0;
    for (u32 m = 0; m < 64; ++m) {
      for (u32 n = 0; n < columns(); ++n) {
        int wanted = 0;
        for (u32 k = 0; k < a.depth(); ++k) wanted += 2 * sign * a.at(m, k) * b.at(n, k);
        const u32 element = n / 8 * 4 + m / 8 % 2 * 2 + n % 2;
        const u32 thread = m / 16 * 32 + m % 8 * 4 + n % 8 / 2;
        const u32 bits = sums == Mod::F16
                             ? words[element / 2 * 128 + thread] >> 16 * (n % 2) & 0xffff
                             : words[element * 128 + thread];
        wrong += isa::decode_element(bits, sums) != wanted ? 1 : 0;
      }
    }
    CHECK(wrong == 0);
  }
};

TEST_CASE("wgmma reads every layout of 16-bit elements", "[wgmma]") {
  const u32 swizzle = GENERATE(0U, 32U, 64U, 128U);
  for (const bool transposes_a : {false, true}) {
    for (const bool transposes_b : {false, true})
      Case{Mod::F32,
           {Mod::BF16, 64, swizzle, transposes_a},
           {Mod::BF16, kColumns, swizzle, transposes_b}}
          .check();
  }
}

TEST_CASE("wgmma multiplies every type, at every SIMD level", "[wgmma]") {
  for (const cpu::Simd& level : cpu::simd_levels()) {
    CAPTURE(level.name);
    const ScopedVariable setting("PTXGEN_SIMD", std::string(level.name));
    for (const auto [sums, a, b] : {std::array{Mod::F32, Mod::F16, Mod::F16},
                                    {Mod::F16, Mod::F16, Mod::F16},
                                    {Mod::F32, Mod::BF16, Mod::BF16},
                                    {Mod::F32, Mod::TF32, Mod::TF32},
                                    {Mod::F32, Mod::E4m3, Mod::E5m2},
                                    {Mod::F16, Mod::E5m2, Mod::E4m3},
                                    {Mod::S32, Mod::S8, Mod::U8},
                                    {Mod::S32, Mod::B1, Mod::B1}}) {
      Case{sums, {a, 64, 64}, {b, 48, 0}}.check();
      Case{sums, {a, 64}, {b, 24, 128}, true, sums == Mod::S32 ? 1 : -1}.check();
    }
  }
}

TEST_CASE("a product's accumulators and operands are its own until the wait", "[wgmma]") {
  Case product{Mod::F32, {Mod::F16, 64}, {Mod::F16, 8}};
  product.wait = "mov.b32 %r9, %sum0; wgmma.wait_group.sync.aligned 0; mov.b32 %sum0, %r9;";
  product.check();
  product.wait = "mov.b32 %r9, %sum0; add.u32 %r9, %r9, 1; wgmma.wait_group.sync.aligned 0;";
  CHECK_THAT(product.snippet().finding(), Says("is read while wgmma may still be writing it"));

  product.wait = "wgmma.wait_group.sync.aligned 1;";
  CHECK(product.snippet().run()[0] == ~0U);
  CHECK_THAT(product.snippet().finding(),
             Says("is read while wgmma may still be writing it") && Says("[missing-async-wait]"));
  product.wait = "bar.sync 0; st.shared.u32 [tiles], 12345; wgmma.wait_group.sync.aligned 0;";
  CHECK_THAT(product.snippet().finding(), Says("byte 0 of 'tiles'"));

  product.wait = "add.u64 %d2, %d2, 2000;" + product.product(1) +
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
  CHECK_THAT(product.snippet().fault(), Says("a matrix descriptor reaches offset"));
  Snippet partial = product.snippet();
  partial.threads = 96;
  CHECK_THAT(partial.fault(), Says("a whole warpgroup"));
}

}  // namespace
}  // namespace ptxgen::test

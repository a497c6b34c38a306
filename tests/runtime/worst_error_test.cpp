// Inspection::worst_error, held against long double and the bounds in the manual.
#include <cmath>
#include <numbers>
#include <random>

#include "levels.hpp"
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

using Real = long double;

/// Runs an instruction from %r1 to %r0, in a thread for each word.
std::vector<u32> apply(std::string_view instruction, const std::vector<u32>& words, u64 seed,
                       const Device& on = Device::open("cpu")) {
  return Snippet{
      .body = fmt::format("ld.global.u32 %r1, [%out]; {}; st.global.u32 [%out], %r0;", instruction),
      .threads = static_cast<u32>(words.size()),
      .words = words,
      .inspection = {.seed = seed, .worst_error = true}}
      .run(on);
}

u32 word(f32 value) { return std::bit_cast<u32>(value); }
Real ulp(Real y) { return std::ldexp(1.0L, std::ilogb(y) - 23); }

struct Function {
  std::string_view instruction;
  f32 from;
  f32 to;
  Real (*exact)(Real x);
  Real (*bound)(Real y);
};

// clang-format off
const Function kFunctions[] = {
    {"rcp.approx.f32 %r0, %r1", -9, 9, [](Real x) { return 1 / x; }, ulp},
    {"div.approx.f32 %r0, 3.0, %r1", -9, 9, [](Real x) { return 3 / x; }, [](Real y) { return 2 * ulp(y); }},
    {"div.full.ftz.f32 %r0, %r1, 7.0", -9, 9, [](Real x) { return x / 7; }, [](Real y) { return 2 * ulp(y); }},
    {"sqrt.approx.f32 %r0, %r1", 0, 99, sqrtl, [](Real y) { return y * 0x1p-23L; }},
    {"rsqrt.approx.ftz.f32 %r0, %r1", 0, 99, [](Real x) { return 1 / sqrtl(x); }, [](Real y) { return y * exp2l(-22.9L); }},
    {"ex2.approx.ftz.f32 %r0, %r1", -99, 99, [](Real x) -> Real { return static_cast<f32>(exp2l(x)); }, [](Real y) { return 2 * ulp(y); }},
    {"lg2.approx.f32 %r0, %r1", 0.5F, 2, log2l, [](Real) { return 0x1p-22L; }},
    {"lg2.approx.f32 %r0, %r1", 2, 1e9F, log2l, [](Real y) { return y * 0x1p-22L; }},
    {"sin.approx.f32 %r0, %r1", -1, 1, sinl, [](Real) { return exp2l(-20.5L); }},
    {"cos.approx.f32 %r0, %r1", 7, 9, cosl, [](Real) { return exp2l(-14.7L); }},
    {"tanh.approx.f32 %r0, %r1", -3, 3, tanhl, [](Real y) { return fabsl(y) * 0x1p-11L; }},
};
// clang-format on

TEST_CASE("the worst error gives the last number within the manual's bound", "[worst-error]") {
  const Function& function = kFunctions[GENERATE(range(std::size_t{0}, std::size(kFunctions)))];
  const u64 seed = GENERATE(0U, 1U, 2U);
  CAPTURE(std::string(function.instruction), seed);
  std::mt19937 engine(1);
  std::uniform_real_distribution<f32> operand(function.from, function.to);
  const std::vector<u32> words = each(256, [&](u32) { return word(operand(engine)); });
  const std::vector<u32> results = apply(function.instruction, words, seed);
  int too_high = 0;
  int at_the_edge = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Real exact = function.exact(std::bit_cast<f32>(words[i]));
    const auto is_allowed = [&](f32 y) { return fabsl(y - exact) <= function.bound(exact); };
    const auto got = std::bit_cast<f32>(results[i]);
    too_high += got > exact ? 1 : 0;
    const f32 further = std::nextafter(got, got > exact ? INFINITY : -INFINITY);
    at_the_edge += is_allowed(got) && !is_allowed(further) ? 1 : 0;
  }
  CHECK(at_the_edge == 256);
  CHECK(too_high >= (seed == 0 ? 96 : seed == 1 ? 256 : 0));
  CHECK(too_high <= (seed == 0 ? 160 : seed == 1 ? 256 : 0));
}

TEST_CASE("the worst error of halves is that of each", "[worst-error]") {
  // 2^1 and 2^0.5. Below 2 an f16 has steps of 2^-10, and a bf16 of 2^-7.
  CHECK(apply("ex2.approx.f16x2 %r0, %r1", {0x3c00'3800}, 1)[0] == 0x4001'3da9);
  CHECK(apply("ex2.approx.f16x2 %r0, %r1", {0x3c00'3800}, 2)[0] == 0x3ffe'3da7);
  CHECK(apply("ex2.approx.ftz.bf16x2 %r0, %r1", {0x3f80'0000}, 2)[0] == 0x3ffe'3f80);
  // tanh(1/8) is 0.124353; less 2^-10.987 it is 0.123860, and less 2^-8 it is 0.120447.
  CHECK(apply("tanh.approx.f16x2 %r0, %r1", {0x3000'7c00}, 2)[0] == 0x2fee'3c00);
  CHECK(apply("tanh.approx.bf16x2 %r0, %r1", {0x3e00'8000}, 2)[0] == 0x3df7'8000);
}

TEST_CASE("the worst error leaves special values, and each function's range", "[worst-error]") {
  const auto [name, x, y] = GENERATE(table<std::string, f32, f32>({
      {"ex2", 0, 1},
      {"ex2", -INFINITY, 0},
      {"ex2", 200, INFINITY},
      {"ex2", -200, 0},
      {"cos", -0.0F, 1},
      {"sin", -0.0F, -0.0F},
      {"lg2", 0, -INFINITY},
      {"rcp", -INFINITY, -0.0F},
      {"sqrt", -0.0F, -0.0F},
      {"rsqrt", INFINITY, 0},
      {"tanh", -INFINITY, -1},
      {"tanh", 1e-40F, 1e-40F},
  }));
  CAPTURE(name, x);
  for (const u64 seed : {1U, 2U})
    CHECK(apply(name + ".approx.f32 %r0, %r1", {word(x)}, seed)[0] == word(y));
}

TEST_CASE("the worst error stops at the end of a function's range", "[worst-error]") {
  CHECK(apply("tanh.approx.f32 %r0, %r1", {word(9)}, 1)[0] == word(1));
  CHECK(apply("cos.approx.f32 %r0, %r1", {word(std::numbers::pi_v<f32>)}, 2)[0] == word(-1));
  CHECK(apply("ex2.approx.f32 %r0, %r1", {word(-149)}, 2)[0] == 0);
}

TEST_CASE("the worst error depends only on the seed and the operands", "[worst-error]") {
  constexpr std::string_view kChain = "ex2.approx.ftz.f32 %r2, %r1; rsqrt.approx.ftz.f32 %r0, %r2";
  const std::vector<u32> words =
      each(200, [](u32 i) { return word(0.1F * static_cast<f32>(i % 50)); });
  const std::vector<u32> results = apply(kChain, words, 7);
  CHECK(results == each(200, [&](u32 i) { return results[i % 50]; }));
  CHECK(results != apply(kChain, words, 8));
  for (const cpu::Simd& simd : cpu::simd_levels())
    CHECK(apply(kChain, words, 7, device_at(simd, {})) == results);
}

}  // namespace
}  // namespace ptxgen::test

// Which kernel fit() chooses, on an H100.
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/gemm.hpp>

#include "testing/catch.hpp"

namespace ptxgen::test {
namespace {

using namespace kernels;

constexpr Target kHopper{90, Target::Reach::Exact};
constexpr int kProcessors = 132;

template <class Spec, class CallOfSpec>
bool gets_wgmma(const Spec& spec, const CallOfSpec& call, Target target = kHopper) {
  return fit(spec, call, kProcessors, target).schedule.tma.has_value();
}

TEST_CASE("few rows swap the operands, and a long epilogue overlaps MMAs", "[gemm][hopper]") {
  const auto tiling_for = [](Activation activation, const GemmCall& call) {
    const GemmSpec spec{.type = Type::BF16, .trans_b = true, .activation = activation};
    return fit(spec, call, kProcessors, kHopper).schedule.tma.value();
  };
  CHECK(tiling_for(Activation::None, {.m = GENERATE(1, 32), .n = 128256, .k = 4096}).swapped);
  CHECK(tiling_for(Activation::Gelu, {.m = 4096, .n = 16384, .k = 4096}).ping_pong);
}

TEST_CASE("a GEMM gets wgmma unless TMA cannot load it", "[gemm][hopper]") {
  const GemmSpec spec{.type = Type::F16};
  const GemmCall call{.m = 2048, .n = 2048, .k = 2048};
  const auto changed = [&](const auto& change) {
    GemmCall other = call;
    change(other);
    return gets_wgmma(spec, other);
  };
  CHECK(gets_wgmma(spec, call));
  CHECK_FALSE(gets_wgmma(spec, call, Target{90}));
  CHECK_FALSE(gets_wgmma(GemmSpec{.type = Type::F32}, call));
  CHECK(gets_wgmma(GemmSpec{.type = Type::F16, .output = Type::F32}, call));
  CHECK_FALSE(gets_wgmma(GemmSpec{.type = Type::F16, .variant = GemmVariant::TensorCore}, call));
  CHECK(changed([](GemmCall& c) { c.beta = 1; }));
  CHECK_FALSE(changed([](GemmCall& c) { c.k = 0; }));
  CHECK(changed([](GemmCall& c) { c.m = 1; }));
  CHECK_FALSE(changed([](GemmCall& c) { c.a.data.address = 8; }));
  CHECK(changed([](GemmCall& c) { c.c.row_stride = 2052; }));
  CHECK(changed([](GemmCall& c) { c.m = c.n = 64; }));
  CHECK_FALSE(changed([](GemmCall& c) { c.batch = 2, c.b.batch_stride = s64{1} << 39; }));

  const GemmSpec fitted = fit(spec, call, kProcessors, kHopper);
  CHECK_FAILS(ArgumentError, "sm_90 has no wgmma-", gemm(fitted, Target{90}));
  const GemmCall adds{{{16}}, {{16}}, {{16}}, {}, 64, 64, 64, 1, 1, 1};
  CHECK_FAILS(ArgumentError, "a beta of 0", gemm(fitted, kHopper).plan(arguments(fitted, adds)));
}

TEST_CASE("attention gets wgmma unless it decodes, or TMA cannot load it", "[attention][hopper]") {
  const AttentionSpec spec{Type::BF16, 128, true};
  const AttentionCall call{.heads = 4, .queries = 512, .keys = 512};
  AttentionCall paged = call;
  paged.pages = 40;
  const auto changed = [&](const auto& change) {
    AttentionCall other = call;
    change(other);
    return gets_wgmma(spec, other);
  };
  CHECK(gets_wgmma(spec, call));
  CHECK_FALSE(gets_wgmma(spec, call, Target{90}));
  CHECK_FALSE(gets_wgmma(AttentionSpec{Type::F32, 128}, call));
  CHECK(gets_wgmma(AttentionSpec{Type::F16, 96}, call));
  CHECK(gets_wgmma(AttentionSpec{Type::F16, 128, true, 16}, paged));
  CHECK_FALSE(gets_wgmma(AttentionSpec{Type::F16, 128, true, 24}, paged));
  CHECK_FALSE(changed([](AttentionCall& c) { c.queries = 1; }));
  CHECK_FALSE(changed([](AttentionCall& c) { c.keys = 0; }));
  CHECK_FALSE(changed([](AttentionCall& c) { c.scale = -1; }));
  CHECK(changed([](AttentionCall& c) { c.window = 9; }));
  CHECK(changed([](AttentionCall& c) { c.key_lengths.address = 16; }));
  CHECK_FALSE(changed([](AttentionCall& c) { c.v.data.address = 2; }));
  CHECK_FALSE(changed([](AttentionCall& c) { c.k.strides = {0, 0, 128}; }));

  const AttentionSpec fitted = fit(spec, call, kProcessors, kHopper);
  CHECK_FAILS(ArgumentError, "sm_90 has no wgmma-", attention(fitted, Target{90}));
  const AttentionCall negated{{{16}}, {{16}}, {{16}}, {{16}}, 1, 1, 1, 512, 512, -1};
  CHECK_FAILS(ArgumentError, "a positive scale",
              attention(fitted, kHopper).plan(arguments(fitted, negated)));
}

TEST_CASE("a tiling can be forced by its name", "[gemm][attention][hopper]") {
  const auto check = [](auto spec, const auto& call, Target target) {
    const std::vector<std::string> names = tilings(spec, call, kProcessors, target);
    CHECK(names.size() > 1);
    CHECK(names.front() == tiling_of(fit(spec, call, kProcessors, target)));
    for (const std::string& name : names) {
      spec.tiling = name;
      CHECK(tiling_of(fit(spec, call, kProcessors, target)) == name);
      CHECK(std::count(names.begin(), names.end(), name) == 1);
    }
    spec.tiling = "huge";
    CHECK_FAILS(ArgumentError, "no tiling 'huge'; it has " + names.front(),
                fit(spec, call, kProcessors, target));
  };
  const Target target = GENERATE(Target{80}, kHopper);
  const s64 rows = GENERATE(2, 1024);
  check(GemmSpec{.type = Type::F16}, GemmCall{.m = rows, .n = 512, .k = 4096}, target);
  check(AttentionSpec{Type::F16, 128}, AttentionCall{.queries = rows, .keys = 4096}, target);
}

}  // namespace
}  // namespace ptxgen::test

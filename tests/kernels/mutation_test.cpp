// The barriers and tickets of our kernels that the linter cannot judge, which the sanitizer must.
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/kernels/rows.hpp>

#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

constexpr Target kHopper{90, Target::Reach::Exact};

/// A kernel with its arguments, whose text can be changed.
struct Subject {
  Device on;
  Kernel kernel;
  Arguments arguments;

  bool is_faulted_with(std::size_t start, std::size_t count, std::string_view instead) const {
    const std::string text = std::string(kernel.ptx()).replace(start, count, instead);
    try {
      on.load(Module::parse(text)).run(kernel.plan(arguments));
    } catch (const KernelFault&) {
      return true;
    }
    return false;
  }
  bool needs_instruction_at(std::size_t start) const {
    return is_faulted_with(start, kernel.ptx().find(';', start) + 1 - start, "");
  }

  void check_ticket() const {
    constexpr std::string_view kOrder = "acq_rel";
    const std::size_t order = kernel.ptx().find(kOrder);
    REQUIRE(order != std::string::npos);
    CHECK_FALSE(is_faulted_with(0, 0, ""));
    for (const char* weaker : {"acquire", "release", "relaxed"})
      CHECK(is_faulted_with(order, kOrder.size(), weaker));
    CHECK(needs_instruction_at(kernel.ptx().rfind("bar.sync", order)));
    // Only the last ticket's holder comes to the epilogue.
    for (auto at = order; (at = kernel.ptx().find("bar.warp", at + 1)) != std::string::npos;)
      CHECK(needs_instruction_at(at));
  }
};

Subject attending(const Device& on, const Tensor& x, const Tensor& out, const Tensor& length,
                  s64 queries, int processors) {
  const kernels::AttentionCall call{.q = {x.span()},
                                    .k = {x.span()},
                                    .v = {x.span()},
                                    .o = {out.span()},
                                    .heads = 4,
                                    .kv_heads = 1,
                                    .queries = queries,
                                    .keys = x.size(0),
                                    .key_lengths = length.span()};
  const auto spec = fit(kernels::AttentionSpec{Type::F16, 64}, call, processors, on.target());
  return {on, attention(spec, on.target()), arguments(spec, call)};
}

TEST_CASE("a split needs its ticket's release, its acquire and its barrier", "[sanitizer]") {
  const Device on = open_checked("cpu", {.target = kHopper});
  const Tensor x = random({1024, 64}, Type::F16, on);
  const Tensor out = nans({1024, 64}, Type::F16, on);
  for (const auto& [tiling, rows] :
       {std::pair("small-split", 60), {"vector-split", 4}, {"wgmma-64x64-pingpong-split", 60}}) {
    CAPTURE(tiling);
    const kernels::GemmCall call{{x.span()}, {x.span()}, {out.span()}, {}, rows, 64, 1024};
    const auto spec = fit(kernels::GemmSpec{.type = Type::F16, .tiling = tiling}, call, 4, kHopper);
    Subject{on, gemm(spec, kHopper), arguments(spec, call)}.check_ticket();
  }
  const Tensor singles = random({1024, 64}, Type::F32, on);
  const Tensor sums = nans({60, 64}, Type::F32, on);
  const kernels::GemmCall call{{singles.span()}, {singles.span()}, {sums.span()}, {}, 60, 64, 1024};
  const auto spec = fit(kernels::GemmSpec{.tiling = "small-split"}, call, 4, kHopper);
  Subject{on, gemm(spec, kHopper), arguments(spec, call)}.check_ticket();
  const Tensor length = Tensor::from(on, std::array{1000}, {1});
  attending(on, x, out, length, 16, 4).check_ticket();
}

TEST_CASE("attention over a loaded length needs the barriers of its consumers", "[sanitizer]") {
  const Device on = open_checked("cpu", {.target = kHopper});
  const Tensor x = random({1024, 64}, Type::F16, on);
  const Tensor out = nans({1024, 64}, Type::F16, on);
  const Tensor length = Tensor::from(on, std::array{400}, {1});
  const Subject subject = attending(on, x, out, length, 100, 1);
  const std::string& text = subject.kernel.ptx();
  REQUIRE_THAT(text, Says("wgmma"));
  CHECK_FALSE(subject.is_faulted_with(0, 0, ""));
  for (std::size_t at = text.find(" bar."); at != std::string::npos;
       at = text.find(" bar.", at + 1)) {
    const std::string instruction = text.substr(at, text.find(';', at) - at);
    // The wait for a turn orders no memory: it only keeps two consumers' MMAs apart.
    if (instruction.starts_with(" bar.sync %") && instruction.ends_with("256")) continue;
    CAPTURE(instruction);
    CHECK(subject.needs_instruction_at(at));
  }
}

TEST_CASE("a norm over a cluster needs each arrival, where it rescales too", "[sanitizer]") {
  const Device on = open_checked("cpu", {.target = kHopper});
  const Tensor x = random({20001}, Type::F32, on);
  x.slice(0, 0, 9).fill(1e30);
  const Tensor y = nans(x.shape(), Type::F32, on);
  const kernels::RowCall call{{x.span()}, {y.span()}, 1, x.count()};
  const auto spec = fit(kernels::RowSpec{kernels::RowOperation::LayerNorm}, call, kHopper);
  const Subject subject{on, row_kernel(spec, kHopper), arguments(spec, call)};
  constexpr std::string_view kArrival = "barrier.cluster.arrive";
  const std::string& text = subject.kernel.ptx();
  REQUIRE_THAT(text, Says("barrier.cluster"));
  CHECK_FALSE(subject.is_faulted_with(0, 0, ""));
  for (auto at = text.find(kArrival); at != std::string::npos; at = text.find(kArrival, at + 1))
    CHECK(subject.needs_instruction_at(at));
}

}  // namespace
}  // namespace ptxgen::test

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <ptxgen/ops/tuning.hpp>
#include <thread>

#include "runtime/scratch.hpp"
#include "stored_tilings.hpp"
#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

using kernels::GemmCall;
using kernels::GemmSpec;

/// A tuning file for the length of a test.
class ScratchTuning {
 public:
  ScratchTuning() { use(path().c_str()); }
  ~ScratchTuning() { use(""); }
  ScratchTuning(const ScratchTuning&) = delete;
  ScratchTuning& operator=(const ScratchTuning&) = delete;

  std::filesystem::path path() const { return folder_.path() / "tuning.tsv"; }

 private:
  static void use(const char* file) {
    setenv("PTXGEN_TUNING_FILE", file, 1);
    ops::reload_tuning();
  }

  ScratchFolder folder_;
};

std::string class_of(const GemmCall& call, const GemmSpec& spec = {}) {
  return ops::shape_class(fit(spec, call, 1), call);
}

std::string stored_for(const GemmCall& call, const GemmSpec& spec = {}) {
  return ops::fit_tuned(spec, call, device()).tiling;
}

TEST_CASE("a shape class spans half an octave of each size", "[tuning]") {
  const auto with_rows = [](s64 m) { return class_of({.m = m, .n = 64, .k = 64}); };
  CHECK(with_rows(1000) == "gemm f32>f32 nn m=1024 n=64 k=64 batch=1 align=16,16");
  CHECK(with_rows(769) == with_rows(1024));
  CHECK(with_rows(768) != with_rows(769));
  CHECK(with_rows(1025) == with_rows(1536));
  for (const s64 m : {1, 2, 3, 4}) CHECK(with_rows(m) != with_rows(m + 1));
  CHECK(class_of({.m = 64, .n = 64, .k = 63}) != with_rows(64));
  CHECK(class_of({.m = 64, .n = 64, .k = 64}, {.trans_b = true}) != with_rows(64));
}

TEST_CASE("the ops launch the stored tiling", "[tuning]") {
  const ScratchTuning file;
  const Device cpu = Device::open("cpu", {.threads = 1});
  const Tensor x = random({64, 64}, Type::F32, cpu);
  const auto compiles_another = [&](const std::function<Tensor()>& op, const std::string& shapes,
                                    const std::string& tiling) {
    ops::clear_kernel_cache();
    const Doubles before = values_of(op());
    ops::store_tiling(cpu, shapes, tiling);
    CHECK(excess(op(), before) <= 1);
    return ops::cached_modules().size() == 2;
  };
  CHECK(compiles_another([&] { return ops::matmul(x, x); }, class_of({.m = 64, .n = 64, .k = 64}),
                         "large"));
  CHECK(compiles_another([&] { return ops::attention(x, x, x); },
                         "attention f32 dim=64 queries=64 keys=64 heads=1 group=1", "mma-decode"));
  // The classes that `ptxgen tune` gives to a layer and to a step of decoding.
  const ops::MatmulOptions fused{.bias = x.select(0, 1), .activation = ops::Activation::Gelu};
  CHECK(compiles_another([&] { return ops::matmul(x.slice(0, 0, 1), x.transpose(), fused); },
                         "gemm f32>f32 nt m=1 n=64 k=64 batch=1 align=16,16 bias activation",
                         "small"));
  const Tensor q = x.slice(0, 0, 8).view({2, 4, 1, 64});
  const Tensor cache = x.view({2, 2, 16, 64});
  CHECK(compiles_another([&] { return ops::attention(q, cache, cache); },
                         "attention f32 dim=64 queries=1 keys=16 heads=8 group=2", "mma"));
  CHECK_FALSE(compiles_another([&] { return ops::matmul(x, x.transpose()); },
                               class_of({.m = 64, .n = 64, .k = 64}, {.trans_b = true}), "huge"));
}

TEST_CASE("a stored tiling yields to the caller, and serves one device", "[tuning]") {
  const ScratchTuning file;
  const GemmCall call{.m = 64, .n = 64, .k = 64};
  ops::store_tiling(device(), class_of(call), "large");
  CHECK(tiling_of(ops::fit_tuned(GemmSpec{}, call, device())) == "large");
  CHECK(stored_for(call, {.tiling = "medium"}) == "medium");
  CHECK(stored_for(call, {.variant = kernels::GemmVariant::Tiled}).empty());
  CHECK(
      ops::fit_tuned(GemmSpec{}, call, Device::open("cpu", {.target = Target{75}})).tiling.empty());
  CHECK_THROWS_AS(ops::store_tiling(device(), class_of(call), "two\nlines"), ArgumentError);
}

TEST_CASE("a stored tiling is passed over for a call that cannot take it", "[tuning]") {
  const ScratchTuning file;
  const Device hopper = Device::open("cpu", {.target = Target::parse("sm_90a")});
  const GemmSpec spec{.type = Type::F16};
  const GemmCall call{.m = 2, .n = 64, .k = 64};
  const GemmSpec invariant{.type = Type::F16, .batch_invariant = true};
  ops::store_tiling(hopper, class_of(call, spec), "vector");
  ops::store_tiling(hopper, class_of(call, invariant), "small");
  for (int turn = 0; turn < 2; ++turn) {
    CHECK(tiling_of(ops::fit_tuned(spec, call, hopper)) == "vector");
    CHECK(ops::fit_tuned(invariant, call, hopper).schedule.tma);
  }
}

TEST_CASE("the tuning file is read once", "[tuning]") {
  const ScratchTuning file;
  const GemmCall call{.m = 64, .n = 64, .k = 64};
  ops::store_tiling(device(), class_of(call), "large");
  CHECK(stored_for(call) == "large");
  std::ofstream(file.path()) << "ptxgen-tuning 1\n";
  CHECK(stored_for(call) == "large");
  ops::reload_tuning();
  CHECK(stored_for(call).empty());
}

TEST_CASE("tilings stored at once are all kept", "[tuning]") {
  const ScratchTuning file;
  const auto call = [](int a, int b) { return GemmCall{.m = 8 << a, .n = 8 << b, .k = 8}; };
  std::vector<std::thread> threads(6);
  int started = 0;
  for (std::thread& thread : threads) {
    thread = std::thread([&, a = started++] {
      for (int b = 0; b < 6; ++b) ops::store_tiling(device(), class_of(call(a, b)), "large");
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (int i = 0; i < 36; ++i) CHECK(stored_for(call(i / 6, i % 6)) == "large");
}

}  // namespace
}  // namespace ptxgen::test

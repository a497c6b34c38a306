// What `ptxgen selftest` leaves out: strides, offsets, mixed types, special values and refusals.
#include <algorithm>
#include <cmath>
#include <ptxgen/kernels/gemm.hpp>
#include <random>

#include "support/array.hpp"
#include "support/reference.hpp"
#include "testing/catch.hpp"
#include "testing/device.hpp"

namespace ptxgen::test {
namespace {

using namespace kernels;
using tools::Array;
using tools::Element;
namespace reference = tools::reference;

/// A batch of matrices in a buffer that ends with the last of them. Every other element is a NaN.
class Strided {
 public:
  Strided(Type type, s64 rows, s64 cols, s64 batch, s64 padding, s64 offset, std::mt19937& engine)
      : type_(type),
        offset_(offset),
        row_stride_(cols + padding),
        batch_stride_(rows * row_stride_ + padding),
        values(static_cast<std::size_t>(offset + (batch - 1) * batch_stride_ +
                                        (rows - 1) * row_stride_ + cols),
               NAN) {
    // Sixteenths are exact in every type.
    for (s64 i = 0; i < batch * rows * cols; ++i)
      at(i / cols / rows, i / cols % rows, i % cols) = static_cast<double>(engine() % 33) / 16 - 1;
  }

  double& at(s64 item, s64 row, s64 col, bool is_transposed = false) {
    if (is_transposed) std::swap(row, col);
    return values[static_cast<std::size_t>(offset_ + item * batch_stride_ + row * row_stride_ +
                                           col)];
  }

  GemmOperand upload() {
    const Array array = Array::of(values, Element::of(type_), {});
    memory_ = device().allocate_bytes(array.data.size());
    memory_.write(array.data);
    return {DeviceSpan(memory_).skip_bytes(static_cast<std::size_t>(offset_ * size_of(type_))),
            row_stride_, batch_stride_};
  }

  std::vector<double> download() const {
    Array array{Element::of(type_),
                {static_cast<s64>(values.size())},
                std::vector<std::byte>(memory_.bytes())};
    memory_.read(array.data);
    return array.values();
  }

 private:
  Type type_;
  s64 offset_;
  s64 row_stride_;
  s64 batch_stride_;
  Allocation memory_;

 public:
  std::vector<double> values;
};

void launch(const GemmSpec& loose, const GemmCall& call, Target target = device().target()) {
  const GemmSpec spec = fit(loose, call, device().processors());
  device().load(gemm(spec, target)).launch(arguments(spec, call));
}

/// Gives a call operands with gaps before and within them, and checks what `run` leaves in C.
void check_strided(const GemmSpec& spec, GemmCall call, std::mt19937& engine,
                   const std::function<s64()>& gap,
                   const std::function<void(const GemmCall&)>& run) {
  const auto operand = [&](Type element, s64 rows, s64 cols, bool is_transposed) {
    const s64 padding = gap();
    return Strided(element, is_transposed ? cols : rows, is_transposed ? rows : cols, call.batch,
                   padding, gap(), engine);
  };
  Strided a = operand(spec.type, call.m, call.k, spec.trans_a);
  Strided b = operand(spec.type, call.k, call.n, spec.trans_b);
  Strided c = operand(spec.output.value(), call.m, call.n, false);
  Strided bias = operand(spec.bias_type.value_or(spec.output.value()), 1, call.n, false);
  Strided residual = operand(spec.residual.value_or(Type::F32), call.m, call.n, false);
  if (spec.residual) call.residual = residual.upload();
  call.a = a.upload();
  call.b = b.upload();
  call.c = c.upload();
  if (spec.bias) call.bias = bias.upload().data;
  run(call);

  for (s64 i = 0; i < call.batch * call.m * call.n; ++i) {
    const auto [item, row, col] = std::array{i / call.n / call.m, i / call.n % call.m, i % call.n};
    double sum = 0;
    for (s64 l = 0; l < call.k; ++l)
      sum += a.at(item, row, l, spec.trans_a) * b.at(item, l, col, spec.trans_b);
    double& result = c.at(item, row, col);
    result = reference::activate(spec.activation, call.alpha * sum + call.beta * result +
                                                      (spec.bias ? bias.at(0, 0, col) : 0));
    if (spec.residual) result += residual.at(item, row, col);
  }
  CHECK(reference::relative_error(c.download(), c.values) <=
        reference::tolerance(spec.output.value()));
}

TEST_CASE("GEMM takes any strides, offsets and scales, and touches only C", "[device][gemm]") {
  const unsigned seed = GENERATE(range(0U, 60U));
  std::mt19937 engine(seed);
  const auto pick = [&](const auto& choices) { return choices[engine() % std::size(choices)]; };
  const auto flip = [&] { return engine() % 2 == 0; };
  const s64 unit = pick(std::array<s64, 5>{1, 2, 4, 8, 8});
  const auto some = [&](s64 least, s64 most) {
    return unit * (least + static_cast<s64>(engine() % static_cast<u64>(most / unit)));
  };

  const Type type = pick(std::array{Type::F32, Type::F16, Type::BF16});
  const Type output = flip() ? type : Type::F32;
  GemmSpec spec{type, output, flip(), flip(), flip(), pick(all_activations())};
  if (flip()) spec.bias_type = flip() ? type : Type::F32;
  if (flip()) spec.residual = flip() ? type : Type::F32;
  const GemmCall call{.m = seed % 4 == 0 ? some(1, 8) : some(1, 300),
                      .n = some(1, 300),
                      .k = some(1, seed % 4 == 0 ? 1500 : 150),
                      .batch = pick(std::array{1, 1, 3}),
                      .alpha = 0.25F,
                      .beta = flip() ? 0.0F : -1.5F};
  CAPTURE(seed);
  check_strided(
      spec, call, engine, [&] { return some(0, 20); },
      [&](const GemmCall& filled) { launch(spec, filled, pick(targets())); });
}

TEST_CASE("so does every tiling for sm_90a", "[device][gemm]") {
  constexpr Target kHopper{90, Target::Reach::Exact};
  if (!kHopper.runs_on(device().capability()) && device().is_gpu()) return;
  const unsigned seed = GENERATE(range(0U, 18U));
  std::mt19937 engine(seed);
  const auto flip = [&] { return engine() % 2 == 0; };
  const auto type = [&] { return flip() ? Type::F16 : Type::BF16; };
  const auto some = [&](u64 most) { return static_cast<s64>(8 * (1 + engine() % (most / 8))); };
  GemmSpec loose{type(), type(), flip(), flip(), flip(), Activation::Relu};
  const GemmCall call{.m = some(300) - (loose.trans_a ? 0 : 3),
                      .n = some(300),
                      .k = some(150),
                      .batch = flip() ? 1 : 3,
                      .alpha = 0.25F};
  std::vector<std::string> names = tilings(loose, call, 3, kHopper);
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("wgmma"); });
  std::sort(names.begin(), names.end());
  REQUIRE(!names.empty());
  loose.tiling = names[seed % names.size()];
  CAPTURE(seed, loose.tiling);
  check_strided(
      loose, call, engine, [&] { return some(24); },
      [&](const GemmCall& filled) {
        const GemmSpec spec = fit(loose, filled, 3, kHopper);
        device().load(gemm(spec, kHopper)).launch(arguments(spec, filled));
      });
}

TEST_CASE("wgmma takes any epilogue, output and split", "[device][gemm]") {
  constexpr Target kHopper{90, Target::Reach::Exact};
  if (!kHopper.runs_on(device().capability()) && device().is_gpu()) return;
  const unsigned seed = GENERATE(range(0U, 40U));
  std::mt19937 engine(seed);
  const auto pick = [&](const auto& choices) { return choices[engine() % std::size(choices)]; };
  const auto flip = [&] { return engine() % 2 == 0; };
  const auto below = [&](u64 limit) { return static_cast<s64>(engine() % limit); };
  const Type type = flip() ? Type::F16 : Type::BF16;
  const auto either = [&] { return flip() ? type : Type::F32; };
  GemmSpec loose{type, either(), false, true, flip(), pick(all_activations())};
  loose.bias_type = either();
  if (flip()) loose.residual = either();
  loose.tiling = std::string(pick(std::array{"wgmma-64x48-pingpong", "wgmma-64x160-pingpong",
                                             "wgmma-128x128-pingpong-pairs", "wgmma-128x112",
                                             "wgmma-128x256-pairs", "wgmma-16x64-swapped",
                                             "wgmma-64x24-pingpong", "wgmma-64x128-swapped"})) +
                 (flip() ? "-split" : "");
  const s64 unit = pick(std::array{1, 2, 8});
  const u64 most_rows =
      loose.tiling.starts_with("wgmma-16x")                                                 ? 16
      : loose.tiling.starts_with("wgmma-64x128") || loose.tiling.starts_with("wgmma-64x24") ? 64
                                                                                            : 140;
  const GemmCall call{.m = 1 + below(flip() ? 8 : most_rows),
                      .n = unit * (1 + below(300 / static_cast<u64>(unit))),
                      .k = 8 * (1 + below(110)),
                      .batch = 1 + below(2),
                      .alpha = 0.125F,
                      .beta = flip() ? 0.0F : -1.5F};
  const int processors = pick(std::array{2, 4, 10});
  CAPTURE(seed, loose.tiling);
  check_strided(
      loose, call, engine, [&] { return 8 * below(3); },
      [&](const GemmCall& filled) {
        const GemmSpec spec = fit(loose, filled, processors, kHopper);
        const Kernel kernel = gemm(spec, kHopper);
        const Plan plan = kernel.plan(arguments(spec, filled));
        CHECK(plan.launches.size() == 1);
        Buffer<u8> dirty = device().upload(std::vector<u8>(plan.workspace_bytes + 1, 0xff));
        device().load(kernel).run(plan, {.workspace = dirty});
      });
}

TEST_CASE("every GEMM's text parses back to its module, and is the same each time", "[gemm]") {
  const Target target = GENERATE(from_range(Target::all().begin(), Target::all().end()));
  const Type type = GENERATE(Type::F32, Type::F16, Type::BF16);
  const int alignment = GENERATE(4, 16);
  const GemmSpec spec{
      .type = type, .bias = true, .activation = Activation::GeluErf, .input_alignment = alignment};
  const Kernel kernel = gemm(spec, target);
  const Module parsed = Module::parse(kernel.ptx());
  CHECK(parsed == kernel.module());
  CHECK(parsed.print() == kernel.ptx());
  CHECK(gemm(spec, target).ptx() == kernel.ptx());
}

TEST_CASE("activations keep their limits and their NaNs", "[device][gemm]") {
  const Activation activation =
      GENERATE(from_range(all_activations().begin(), all_activations().end()));
  std::vector<f32> inputs{0, 10.5F, 1e30F, -1e30F, 3e38F, -3e38F, 1e-30F, INFINITY, NAN};
  for (int i = -2000; i < 2000; ++i) inputs.push_back(static_cast<f32>(i) / 128);
  const Buffer<f32> x = device().upload(inputs);
  const Buffer<f32> one = device().upload(std::vector<f32>{1});
  const Buffer<f32> y = poisoned<f32>(device(), inputs.size());
  launch({.activation = activation},
         {.a = {x}, .b = {one}, .c = {y}, .m = static_cast<s64>(inputs.size()), .n = 1, .k = 1});
  const std::vector<f32> got = y.download();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double wanted = reference::activate(activation, inputs[i]);
    CAPTURE(std::string(name_of(activation)), inputs[i], got[i]);
    REQUIRE((std::isnan(wanted)
                 ? std::isnan(got[i])
                 : got[i] == wanted || std::abs(got[i] - wanted) <= 1e-6 * std::abs(inputs[i])));
  }
}

TEST_CASE("empty dimensions", "[device][gemm]") {
  const Buffer<f32> bias = device().upload(std::vector<f32>{1, -2});
  const Buffer<f32> c = poisoned<f32>(device(), 4);
  launch({.bias = true}, {.c = {c}, .bias = bias, .m = 2, .n = 2, .k = 0});
  CHECK(c.download() == std::vector<f32>{1, -2, 1, -2});

  const Kernel kernel = gemm({}, Target{80});
  for (const GemmCall& empty : {GemmCall{.m = 0, .n = 4, .k = 4}, GemmCall{.m = 4, .n = 0, .k = 4},
                                GemmCall{.m = 4, .n = 4, .k = 4, .batch = 0}}) {
    CHECK(kernel.plan(arguments({}, empty)).launches.empty());
  }
}

TEST_CASE("a call that the kernel cannot take is refused by name", "[gemm]") {
  const GemmSpec spec{.type = Type::F16};
  const Kernel kernel = gemm(spec, Target{80});
  const DeviceSpan memory{4096, 2 * 64 * 64, Type::F16};
  const auto refusal = [&](const auto& change) {
    GemmCall call{.a = {memory}, .b = {memory}, .c = {memory}, .m = 64, .n = 64, .k = 64};
    change(call);
    return error_of<ArgumentError>([&] { kernel.plan(arguments(spec, call)); });
  };
  CHECK(refusal([](GemmCall&) {}) == "no error");
  CHECK_THAT(refusal([](GemmCall& call) { call.m = 65; }),
             Says("reaches 4160 elements of 'a', which has 4096"));
  CHECK_THAT(refusal([](GemmCall& call) { call.n = -1; }), Says("n must be from 0"));
  CHECK_THAT(refusal([](GemmCall& call) { call.k = 62; }),
             Says("aligned to 4; generate a kernel that fits"));
  CHECK_THAT(refusal([](GemmCall& call) { call.b.row_stride = 56; }),
             Says("row stride must be from that"));
  CHECK_THAT(refusal([](GemmCall& call) { call.c.data.element = Type::BF16; }),
             Says("'c' must be a buffer of f16"));
  CHECK_THAT(refusal([&](GemmCall& call) { call.bias = memory; }),
             Says("GemmSpec::bias is not set"));
  CHECK_THAT(refusal([](GemmCall& call) {
               call.batch = 2;
               call.a.batch_stride = call.b.batch_stride = call.c.batch_stride = 0;
             }),
             Says("c has strides with which it overlaps itself"));

  CHECK_FAILS(ArgumentError, "no tensor-core variant for f32",
              gemm({.variant = GemmVariant::TensorCore}, Target{80}));
  CHECK_FAILS(ArgumentError, "not s32", gemm({.type = Type::S32}, Target{80}));
}

TEST_CASE("a batch may pass the grid's 65,535", "[.][slow][device][gemm]") {
  constexpr s64 kBatch = 65537;
  const Buffer<f32> a = device().upload(ramp<f32>(kBatch));
  const Buffer<f32> b = device().upload(std::vector<f32>{1});
  const Buffer<f32> c = poisoned<f32>(device(), kBatch);
  launch({}, {.a = {a}, .b = {b, {}, 0}, .c = {c}, .m = 1, .n = 1, .k = 1, .batch = kBatch});
  CHECK(c.download() == ramp<f32>(kBatch));
}

TEST_CASE("offsets may pass 32 bits", "[.][slow][device][gemm]") {
  // Three rows each of A, B and C share one buffer, of which little is ever touched.
  constexpr s64 kStride = (s64{1} << 31) - 8;
  Buffer<f16> memory = device().allocate<f16>(2 * kStride + 24);
  for (std::size_t row = 0; row < 3; ++row)
    memory.upload(std::vector<f16>(16, f16(static_cast<double>(row) + 1)), row * kStride);
  const bool by_batch = GENERATE(false, true);
  const auto operand = [&](std::size_t first) {
    return by_batch ? GemmOperand{memory.from(first), {}, kStride}
                    : GemmOperand{memory.from(first), kStride};
  };
  const s64 rows = by_batch ? 1 : 3;
  launch({.type = Type::F16}, {.a = operand(0),
                               .b = operand(8),
                               .c = operand(16),
                               .m = rows,
                               .n = 8,
                               .k = rows,
                               .batch = 4 - rows});
  f16 last;
  memory.memory().read(std::as_writable_bytes(std::span(&last, 1)),
                       memory.memory().bytes() - sizeof last);
  CHECK(static_cast<f32>(last) == (by_batch ? 3 * 3 : 3 * (1 + 2 + 3)));
}

}  // namespace
}  // namespace ptxgen::test

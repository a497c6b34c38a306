#include <random>
#include <thread>

#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

namespace reference = tools::reference;

auto types() { return Catch::Generators::values({Type::F32, Type::F16, Type::BF16}); }

Doubles product_of(const Tensor& a, const Tensor& b) {
  const auto [m, n, k] =
      std::array{static_cast<std::size_t>(a.size(0)), static_cast<std::size_t>(b.size(1)),
                 static_cast<std::size_t>(a.size(1))};
  return reference::product({values_of(a).data(), k, 1}, {values_of(b).data(), n, 1}, m, n, k);
}

template <class Function>
Doubles by_rows(Doubles values, s64 cols, const Function& function) {
  const auto length = static_cast<std::size_t>(cols);
  for (std::size_t start = 0; start < values.size(); start += length)
    function(std::span(&values[start], length));
  return values;
}

TEST_CASE("matmul adds a residual last, in place too, and mixes in f32", "[device][ops]") {
  const Type type = GENERATE(Type::F16, Type::BF16);
  const Type wide = GENERATE(true, false) ? type : Type::F32;
  const Tensor a = random({2, 9, 24}, type);
  const Tensor b = random({24, 18}, type);
  const Tensor bias = random({18}, Type::F32);
  const Tensor both = random({19, 18}, wide);
  const Tensor residual = GENERATE(true, false) ? both.slice(0, 0, 18).view({2, 9, 18})
                                                : random({2, 18, 9}, wide).transpose();
  const Tensor out = GENERATE(true, false) ? residual : both.slice(0, 1, 19).view({2, 9, 18});
  Doubles wanted = product_of(a.view({18, 24}), b);
  const std::array terms{values_of(bias), values_of(residual)};
  for (std::size_t i = 0; i < wanted.size(); ++i)
    wanted[i] = std::max(wanted[i] + terms[0][i % 18], 0.0) + terms[1][i];
  ops::matmul(
      a, b,
      {.bias = bias, .activation = ops::Activation::Relu, .residual = residual, .into = {out}});
  CHECK(excess(out, wanted) <= 1);
}

TEST_CASE("matmul takes any strides and broadcasts its batches", "[device][ops]") {
  const Type type = GENERATE(types());
  const Tensor a = random({2, 1, 9, 40}, type).transpose();
  const Tensor b = random({3, 9, 24, 2}, type).select(-1, 1);
  const Tensor c = ops::matmul(a, b);
  REQUIRE(c.shape() == Shape{2, 3, 40, 24});
  for (s64 i = 0; i < 6; ++i)
    CHECK(excess(c.select(0, i / 3).select(0, i % 3),
                 product_of(a.select(0, i / 3).select(0, 0), b.select(0, i % 3))) <= 1);

  const Tensor square = random({9, 9}, type);
  const Tensor vector = random({9}, type);
  CHECK(ops::matmul(square, vector).shape() == Shape{9});
  CHECK(excess(ops::matmul(vector, square), product_of(vector.view({1, 9}), square)) <= 1);
  const Doubles squared = product_of(square, square);
  CHECK(excess(ops::matmul(square, square, {.into = {square}}), squared) <= 1);
}

TEST_CASE("a deep product with few rows is split, and gives the same bits every time", "[ops]") {
  const Device wide = open_checked("cpu", {.threads = 16});
  const s64 m = GENERATE(1, 4, 20);
  const Tensor a = random({m, 3000}, Type::F32, wide);
  const Tensor b = random({16, 3000}, Type::F32, wide).transpose();
  const Tensor first = ops::matmul(a, b, {.into = {nans({m, 16}, Type::F32, wide)}});
  CHECK(excess(first, product_of(a, b)) <= 1);
  CHECK(values_of(ops::matmul(a, b)) == values_of(first));
}

TEST_CASE("an op is inspected as its device says, whoever compiled its kernel", "[ops]") {
  const auto profile = std::make_shared<Profile>();
  const Device plain = Device::open("cpu");
  const Device watchful =
      Device::open("cpu", {.inspection = {.sanitize = true, .profile = profile}});
  ops::softmax(Tensor::ones(plain, Type::F32, {3, 40}));
  ops::softmax(Tensor::from(watchful, std::vector<f32>(120), {3, 40}));
  REQUIRE(profile->kernels().size() == 1);
  CHECK(profile->kernels()[0].total().global_bytes_used == u64{2} * 480);
  CHECK_FAILS(KernelFault, "[uninitialized-memory]",
              ops::softmax(Tensor::empty(watchful, Type::F32, {3, 40})));
}

TEST_CASE("row ops match float64 on ragged, strided, unaligned rows", "[device][ops]") {
  const unsigned seed = GENERATE(range(0U, 24U));
  std::mt19937 engine(seed);
  const Type type = std::array{Type::F32, Type::F16, Type::BF16}[seed % 3];
  const s64 unit = 1 << engine() % 4;
  const s64 cols = unit * (1 + static_cast<s64>(engine() % (1U << (2 + seed / 2))));
  const s64 rows = 1 + static_cast<s64>(engine() % 5);
  CAPTURE(seed, rows, cols);
  const Tensor x = random({rows, cols + 2 * unit}, type).slice(1, unit, unit + cols);
  const Tensor around = nans({rows, cols + unit}, type);
  const Tensor out = around.slice(1, 0, cols);
  CHECK(excess(ops::softmax(x, {out}), by_rows(values_of(x), cols, reference::softmax)) <= 1);

  const bool centres = seed % 2 == 0;
  const Tensor residual = random({rows, cols}, type);
  const Tensor gamma = random({cols}, type);
  Doubles sum = values_of(x);
  const Doubles added = values_of(residual);
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += added[i];
  const Doubles gains = values_of(gamma);
  const Doubles wanted = by_rows(sum, cols, [&](std::span<double> row) {
    reference::normalize(row, centres, 0.25);
    for (std::size_t j = 0; j < row.size(); ++j) row[j] = row[j] * gains[j] + gains[j];
  });
  CHECK(excess((centres ? ops::layer_norm : ops::rms_norm)(
                   x, {gamma, gamma, 0.25F, residual, residual, {out}}),
               wanted) <= 1);
  CHECK(excess(residual, sum) <= 1);
  CHECK(excess(around.slice(1, cols, cols + unit),
               Doubles(static_cast<std::size_t>(rows * unit), NAN)) == 0);
}

TEST_CASE("softmax of -inf and then 0 is zeros and then 1", "[device][ops]") {
  const Type type = GENERATE(types());
  const s64 cols = GENERATE(2, 4096, 100001);
  Doubles x(static_cast<std::size_t>(cols), -HUGE_VAL);
  CHECK(std::isnan(values_of(ops::softmax(tensor_of(x, {cols}, type)))[0]));
  x.back() = 0;
  Doubles wanted(x.size());
  wanted.back() = 1;
  CHECK(values_of(ops::softmax(tensor_of(x, {cols}, type))) == wanted);
  x.front() = GENERATE(NAN, INFINITY);
  CHECK(std::isnan(values_of(ops::softmax(tensor_of(x, {cols}, type))).back()));
}

TEST_CASE("softmax takes rows that begin and end anywhere", "[device][ops]") {
  const Type type = GENERATE(types());
  const s64 cols = GENERATE(64, 67, 1021, 33001);
  const s64 shift_of_y = GENERATE(3, 4);
  CAPTURE(type, cols, shift_of_y);
  // The odd stride puts each row at another alignment.
  const s64 stride = (cols + 8) | 1;
  const Tensor x = random({9, stride}, type).slice(1, 3, 3 + cols);
  const Tensor whole = Tensor::zeros(device(), type, {9, stride});
  const Tensor y = whole.slice(1, shift_of_y, shift_of_y + cols);
  ops::softmax(x, {y});
  CHECK(excess(y, by_rows(values_of(x), cols, reference::softmax)) <= 1);
  for (const Tensor& margin :
       {whole.slice(1, 0, shift_of_y), whole.slice(1, shift_of_y + cols, stride)})
    CHECK(values_of(margin) == Doubles(static_cast<std::size_t>(margin.count())));
}

TEST_CASE("a large offset costs a norm no digits", "[device][ops]") {
  const s64 cols = GENERATE(4, 2000000);
  Doubles x;
  Doubles wanted;
  for (s64 i = 0; i < cols; ++i) {
    x.push_back(static_cast<double>(40000 + i % 4));
    wanted.push_back(
        std::array{-1.341635, -0.447212, 0.447212, 1.341635}[static_cast<std::size_t>(i % 4)]);
  }
  CHECK(excess(ops::layer_norm(tensor_of(x, {cols})), wanted) <= 0.1);
}

TEST_CASE("an outlier costs the rest of its row no digits", "[device][ops]") {
  const s64 cols = GENERATE(4096, 50000);
  const Tensor x = random({cols});
  x.select(0, 0).fill(1e4);
  const Doubles wanted = by_rows(
      values_of(x), cols, [](std::span<double> row) { reference::normalize(row, true, 1e-5); });
  CHECK(excess(ops::layer_norm(x).slice(0, 1, cols), {wanted.begin() + 1, wanted.end()}) <= 1);
}

TEST_CASE("batch statistics do not drift over many equal values", "[device][ops]") {
  Doubles x(200000);
  for (std::size_t i = 0; i < x.size(); i += 10) x[i] = 1;
  const Doubles wanted = by_rows(
      x, 200000, [](std::span<double> channel) { reference::normalize(channel, true, 1e-5); });
  CHECK(excess(ops::batch_norm(tensor_of(x, {200000, 1})), wanted) <= 0.1);
}

/// Rows about each of `sizes`: of either sign, of one sign, and all equal.
Tensor rows_of_sizes(std::initializer_list<double> sizes, s64 cols, Type type) {
  std::mt19937 engine(1);
  std::uniform_real_distribution<double> fraction(-1, 1);
  Doubles x;
  for (const double size : sizes) {
    for (const double spread : {1.0, 0.25, 0.0}) {
      for (s64 i = 0; i < cols; ++i) x.push_back(size * (1 - spread + spread * fraction(engine)));
    }
  }
  return tensor_of(x, {3 * std::ssize(sizes), cols}, type);
}

TEST_CASE("the norms are right where squares overflow or vanish", "[device][ops]") {
  const Type type = GENERATE(Type::F32, Type::BF16);
  const s64 cols = GENERATE(3, 100, 1000, 9001);
  const f32 eps = GENERATE(1e-5F, 0.0F);
  CAPTURE(type, cols, eps);
  const Tensor x = rows_of_sizes({1, 1e10, 3e18, 1e25, 3.3e38, 1e-21, 1e-30, 1e-39}, cols, type);
  const auto wanted = [&](bool centres) {
    return by_rows(values_of(x), cols,
                   [&](std::span<double> row) { reference::normalize(row, centres, eps); });
  };
  CHECK(excess(ops::rms_norm(x, {.eps = eps}), wanted(false)) <= 1);
  CHECK(excess(ops::layer_norm(x, {.eps = eps}), wanted(true)) <= 1);
  CHECK(excess(ops::batch_norm(x.transpose(), {.eps = eps}).transpose(), wanted(true)) <= 1);
  CHECK(excess(ops::batch_norm(x.view({1, x.size(0), cols}), {.eps = eps}), wanted(true)) <= 1);
}

TEST_CASE("a norm is right where the sum with the residual overflows", "[device][ops]") {
  const Tensor x = tensor_of({3e38, -3e38, 1e-20, 0, 1, 2, 3, 4}, {2, 4});
  const Tensor residual = ops::copy(x);
  const Doubles twice = by_rows(values_of(x), 4, [](std::span<double> row) {
    for (double& value : row) value *= 2;
  });
  ops::layer_norm(x, {.residual = residual, .sum = residual, .into = {x}});
  CHECK(excess(x, by_rows(twice, 4, [](std::span<double> row) {
                 reference::normalize(row, true, 1e-5);
               })) <= 1);
  CHECK(values_of(residual) == Doubles{INFINITY, -INFINITY, twice[2], 0, 2, 4, 6, 8});
}

TEST_CASE("batch norm is right where the distance from a given mean overflows", "[device][ops]") {
  const ops::BatchNormOptions given{.mean = tensor_of({-3e38}, {1}),
                                    .variance = tensor_of({1e38}, {1})};
  CHECK(excess(ops::batch_norm(tensor_of({3e38}, {1, 1}), given), {6e19}) <= 1);
}

TEST_CASE("RMSnorm of ones", "[device][ops]") {
  const s64 cols = GENERATE(3584, 16384, 70000);
  CHECK(excess(ops::rms_norm(Tensor::ones(device(), Type::F32, {2, cols})),
               Doubles(static_cast<std::size_t>(2 * cols), 0.999995)) <= 0.02);
}

TEST_CASE("GELU keeps large arguments, and ReLU keeps NaN", "[device][ops]") {
  const Tensor x = tensor_of({10.5, 1e30, -1e30}, {3});
  const Tensor zero = tensor_of({0}, {});
  for (const ops::Activation activation : {ops::Activation::Gelu, ops::Activation::GeluErf}) {
    CHECK(ops::bias_activation(x, zero, activation).read<f32>() ==
          std::vector<f32>{10.5F, 1e30F, 0});
  }
  CHECK(std::isnan(values_of(ops::bias_activation(nans({1}), zero, ops::Activation::Relu))[0]));
}

TEST_CASE("map broadcasts, converts and finishes ragged rows", "[device][ops]") {
  const s64 cols = GENERATE(1, 5, 64, 9001);
  const Tensor x = random({3, 2, round_up<s64>(cols, 8)}, Type::F16).slice(-1, 0, cols);
  const Tensor y =
      GENERATE_COPY(random({3, 1, 1}), random({cols}, Type::BF16), random({cols, 2}).transpose());
  const Tensor out = nans({3, 2, round_up<s64>(cols, 8)}).slice(-1, 0, cols);
  for (const f32 factor : {2.0F, 3.0F}) {
    ops::map(std::tuple(x, y), [&](const auto& a, const auto& b) { return a * factor - b; }, {out});
    Doubles wanted = values_of(x);
    const Doubles taken = values_of(y.broadcast_to(x.shape()));
    for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i] = wanted[i] * factor - taken[i];
    CHECK(excess(out, wanted) <= 1);
  }
}

TEST_CASE("an output may overlap its input in any way", "[device][ops]") {
  const Tensor x = random({300, 300});
  const Doubles transposed = values_of(x.transpose());
  CHECK(values_of(ops::copy(x.transpose(), {x})) == transposed);
  CHECK(values_of(ops::convert(tensor_of({1 + 0x1p-9}, {1}), Type::BF16)) == Doubles{1});
}

TEST_CASE("batch norm uses the batch's statistics, or those given", "[device][ops]") {
  const s64 length = GENERATE(1, 50);
  const Tensor x = ops::map(std::tuple(random({30, 37, length})),
                            [](const auto& value) { return value + 100.0F; });
  const Doubles wanted =
      by_rows(values_of(x.transpose(0, 1)), 30 * length,
              [](std::span<double> channel) { reference::normalize(channel, true, 1e-5); });
  CHECK(excess(ops::batch_norm(x).transpose(0, 1), wanted) <= 1);

  const auto pair = [](double first, double second) { return tensor_of({first, second}, {2}); };
  CHECK(excess(ops::batch_norm(tensor_of({5, 8}, {1, 2}),
                               {pair(2, 3), pair(10, 20), pair(1, 2), pair(3, 8), 1}),
               {14, 26}) <= 1);
}

TEST_CASE("an empty dimension gives an empty result, and no kernel", "[device][ops]") {
  ops::clear_kernel_cache();
  const Tensor none = random({0, 8});
  const Tensor some = random({8, 8});
  CHECK(ops::matmul(none, some).shape() == Shape{0, 8});
  CHECK(ops::attention(none, some, some).shape() == Shape{0, 8});
  CHECK(ops::softmax(none.transpose()).shape() == Shape{8, 0});
  CHECK(ops::layer_norm(none).count() + ops::rms_norm(none).count() +
            ops::batch_norm(none).count() ==
        0);
  CHECK(ops::bias_activation(none, some.select(0, 0), ops::Activation::Relu).count() == 0);
  CHECK(ops::cached_modules().empty());
  CHECK(values_of(ops::matmul(none.transpose(), none)) == Doubles(64));
  CHECK(values_of(ops::attention(some, none, none)) == Doubles(64));
}

TEST_CASE("threads on their own streams share one compilation", "[device][ops]") {
  const Tensor x = random({5, 77});
  ops::clear_kernel_cache();
  std::vector<Doubles> results(6);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Doubles& result : results)
    threads.emplace_back(
        [&] { result = values_of(ops::softmax(x, {.stream = x.device().create_stream()})); });
  for (std::thread& thread : threads) thread.join();
  CHECK(ops::cached_modules().size() == 1);
  CHECK(results == std::vector(6, values_of(ops::softmax(x))));
}

TEST_CASE("a mismatch is refused by name", "[device][ops]") {
  const Tensor x = random({4, 8});
  CHECK_FAILS(ShapeError, "matmul: a has shape [4, 8] and b has shape [4, 8]", ops::matmul(x, x));
  CHECK_FAILS(ArgumentError, "matmul: a is f32, and b is f16",
              ops::matmul(x, random({8, 2}, Type::F16)));
  CHECK_FAILS(ShapeError, "gamma must have shape [8]", ops::layer_norm(x, {.gamma = random({4})}));
  CHECK_FAILS(ArgumentError, "softmax: x must be f32, f16 or bf16, not s32",
              ops::softmax(Tensor::zeros(device(), Type::S32, {1})));
  CHECK_FAILS(ShapeError, "input 1 has shape [4]",
              ops::map({x, random({4})}, [](const Vals<f32>& in) { return in[0]; }));
  CHECK_FAILS(ShapeError, "may overlap itself",
              ops::softmax(x, {random({8}).broadcast_to({4, 8})}));
  CHECK_FAILS(ShapeError, "head dimensions differ",
              ops::attention(x, random({4, 16}), random({4, 16})));
  CHECK_FAILS(ShapeError, "multiple of 8 up to 256, not 4",
              ops::attention(x.transpose(), x.transpose(), x.transpose()));
  CHECK_FAILS(ArgumentError, "a window needs the causal mask",
              ops::attention(x, x, x, {.window = 2}));
  if (device().is_gpu())
    CHECK_FAILS(ArgumentError, "and b on cpu",
                ops::matmul(x, x.transpose().to(Device::open("cpu"))));
}

TEST_CASE("softmax reaches rows past 2^31 elements", "[.][slow][device][ops]") {
  const Tensor x = Tensor::zeros(device(), Type::F16, {2097153, 1024});
  ops::softmax(x, {x});
  CHECK(values_of(x.select(0, 2097152)) == Doubles(1024, 1.0 / 1024));
}

}  // namespace
}  // namespace ptxgen::test

// Users' own code inside GEMM and attention.
#include <ptxgen/runtime/trace.hpp>

#include "ops/attention_data.hpp"

namespace ptxgen::test {
namespace {

using Index = Val<s32>;

Device any_card() {
  const auto* name = GENERATE("sm_75", "sm_80", "sm_90a");
  return open_checked("cpu", {.target = Target::parse(name), .processors = 4});
}

Tensor integers(const Device& on, const std::vector<s32>& values) {
  return Tensor::from(on, values, {std::ssize(values)});
}

TEST_CASE("an epilogue comes between the activation and the residual", "[gemm][hooks]") {
  const Device on = any_card();
  const Type type = GENERATE(Type::F32, Type::F16);
  const auto [batch, m, n, k] =
      GENERATE(std::array<s64, 4>{2, 70, 136, 40}, std::array<s64, 4>{1, 3, 61, 1104});
  const Tensor a = random({batch, m, k}, type, on);
  const Tensor b = random({n, k}, type, on);
  const Tensor bias = random({n}, type, on);
  const Tensor residual = random({batch, m, n}, type, on);
  const Tensor scales = random({m}, Type::F32, on);
  const Tensor terms = random({n, m}, Type::BF16, on).transpose();
  const Tensor got = ops::matmul(
      a, b.transpose(),
      {.bias = bias,
       .activation = ops::Activation::Relu,
       .alpha = 0.125F,
       .residual = residual,
       .epilogue =
           [](const Val<f32>& x, const Index& row, const Index& col, const HookTensors& in) {
             const Val<f32> scaled = x * in[0].at(row);
             return select(col > row, scaled + in[1].at(row, col), scaled);
           },
       .inputs = {scales, terms},
       .into = {nans({batch, m, n}, type, on)}});

  const auto [rows, cols, depth] = std::array{
      static_cast<std::size_t>(m), static_cast<std::size_t>(n), static_cast<std::size_t>(k)};
  const std::array values{values_of(a),      values_of(b),     values_of(bias),
                          values_of(scales), values_of(terms), values_of(residual)};
  Doubles wanted =
      tools::reference::product({values[0].data(), depth, 1}, {values[1].data(), 1, depth},
                                static_cast<std::size_t>(batch) * rows, cols, depth);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::size_t row = i / cols % rows;
    const std::size_t col = i % cols;
    wanted[i] = std::max(wanted[i] / 8 + values[2][col], 0.0) * values[3][row] +
                (col > row ? values[4][row * cols + col] : 0) + values[5][i];
  }
  CHECK(excess(got, wanted) <= 1);
}

/// ALiBi, within documents.
ops::AttentionOptions with_hooks(const Tensor& slopes, const Tensor& documents) {
  return {.causal = true,
          .score_mod =
              [](const Val<f32>& score, const Index& /*batch*/, const Index& head,
                 const Index& query, const Index& key,
                 const HookTensors& in) { return score + in[0].at(head) * cast<f32>(key - query); },
          .mask_mod =
              [](const Index& batch, const Index& /*head*/, const Index& query, const Index& key,
                 const HookTensors& in) {
                return in[1].at<s32>(batch, query) == in[1].at<s32>(batch, key);
              },
          .inputs = {slopes, documents}};
}

TEST_CASE("score_mod and mask_mod do what a mask of their values would", "[attention][hooks]") {
  const Device on = any_card();
  const s64 queries = GENERATE(2, 150);
  constexpr s64 kKeys = 290;
  const Tensor q = random({2, 2, queries, 64}, Type::F16, on);
  const Tensor k = random({2, 1, kKeys, 64}, Type::F16, on);
  const Tensor v = random(k.shape(), Type::F16, on);
  const Doubles slopes{1.0 / 64, -1.0 / 32};
  const auto document_of = [](s64 item, s64 position) { return position / (40 + item * 50) % 2; };
  std::vector<s32> documents;
  documents.reserve(2 * kKeys);
  for (s64 i = 0; i < 2 * kKeys; ++i)
    documents.push_back(static_cast<s32>(document_of(i / kKeys, i % kKeys)));
  Doubles terms;
  for (s64 i = 0; i < 4 * queries * kKeys; ++i) {
    const auto [item, head, query, key] = std::array{
        i / kKeys / queries / 2, i / kKeys / queries % 2, i / kKeys % queries, i % kKeys};
    const double bias = slopes[static_cast<std::size_t>(head)] * static_cast<double>(key - query);
    terms.push_back(document_of(item, query) == document_of(item, key) ? bias : -kInfinity);
  }

  const Trace trace;
  const Tensor got = ops::attention(
      q, k, v,
      with_hooks(tensor_of(slopes, {2}, Type::F32, on), integers(on, documents).view({2, kKeys})));
  REQUIRE(trace.launches().size() == 1);
  const Tensor mask = tensor_of(terms, {2, 2, queries, kKeys}, Type::F32, on);
  CHECK(excess(got, reference_for(q, k, v, {.causal = true, .mask = mask}, {kKeys, kKeys}).o) <= 1);
}

TEST_CASE("hooks count within each packed sequence, and ask about no other place", "[hooks]") {
  const Device on = any_card();
  // Two sequences of 30 and 100, and 10 queries past them.
  const Tensor x = random({140, 1, 16}, Type::F16, on);
  const Tensor offsets = integers(on, {0, 30, 130});
  const Tensor slope = tensor_of({0.25}, {1}, Type::F32, on);
  std::vector<s32> documents(200);
  std::fill(documents.begin() + 150, documents.end(), 1);
  const Tensor got = ops::packed_attention(
      x, x, x, offsets, offsets, with_hooks(slope, integers(on, documents).view({2, 100})));

  // A mask of documents makes them as good as sequences.
  for (const auto& [begin, end] : {std::pair(0, 30), {30, 80}, {80, 130}}) {
    const Tensor own = x.slice(0, begin, end).view({1, 1, end - begin, 16});
    Doubles by_key;
    for (int key = 0; key < end - begin; ++key) by_key.push_back(key / 4.0);
    const Tensor mask = tensor_of(by_key, {end - begin}, Type::F32, on);
    CHECK(excess(got.slice(0, begin, end),
                 reference_for(own, own, own, {.causal = true, .mask = mask}, {end - begin}).o) <=
          1);
  }
  CHECK(values_of(got.slice(0, 130, 140)) == Doubles(160, 0));
}

TEST_CASE("an index may be out of range where the result is dropped", "[hooks]") {
  const Device on = any_card();
  const Tensor x = random({1, 1, 70, 16}, Type::F16, on);
  const Tensor by_distance = random({9}, Type::F32, on);
  const auto biased = [](auto score, auto, auto, auto query, auto key, const HookTensors& in) {
    return score + in[0].at(query - key);
  };
  const auto is_near = [](auto, auto, auto query, auto key, const HookTensors&) {
    return query - key < 9;
  };
  CHECK(excess(ops::attention(
                   x, x, x,
                   {.causal = true, .window = 9, .score_mod = biased, .inputs = {by_distance}}),
               values_of(ops::attention(x, x, x,
                                        {.causal = true,
                                         .score_mod = biased,
                                         .mask_mod = is_near,
                                         .inputs = {by_distance}}))) <= 1);

  // Every element of the product is 8, and those past its edges are 0.
  const Tensor ones = Tensor::ones(on, Type::F16, {8, 24});
  const auto look_up = [](auto sum, auto, auto, const HookTensors& in) {
    return in[0].at(cast<s32>(sum) - 8);
  };
  CHECK(values_of(ops::matmul(ones.slice(0, 0, 5).slice(1, 0, 8), ones,
                              {.epilogue = look_up, .inputs = {integers(on, {3})}})) ==
        Doubles(120, 3));
}

TEST_CASE("a kernel is kept for each trace, and serves any size of input", "[hooks]") {
  const Device cpu = Device::open("cpu");
  const auto result = [&](f32 factor, s64 cols) {
    const Tensor b = Tensor::ones(cpu, Type::F32, {4, cols});
    return values_of(ops::matmul(
        b.slice(1, 0, 4), b,
        {.epilogue = [factor](auto x, auto row, auto col,
                              const HookTensors& in) { return x * factor + in[0].at(row, col); },
         .inputs = {b}}));
  };
  ops::clear_kernel_cache();
  CHECK(result(2, 8) == Doubles(32, 9));
  CHECK(result(3, 8) == Doubles(32, 13));
  CHECK(result(2, 12) == Doubles(48, 9));
  CHECK(ops::cached_modules().size() == 2);
}

TEST_CASE("a hook may read the output as it was", "[hooks]") {
  const Device cpu = open_checked("cpu", {});
  const Tensor ones = Tensor::ones(cpu, Type::F32, {2, 2});
  const Tensor out = tensor_of({1, 2, 3, 4}, {2, 2}, Type::F32, cpu);
  const auto add_transpose = [](auto x, auto row, auto col, const HookTensors& in) {
    return x + in[0].at(col, row);
  };
  ops::matmul(ones, ones, {.epilogue = add_transpose, .inputs = {out}, .into = {out}});
  CHECK(values_of(out) == Doubles{3, 5, 4, 6});
}

TEST_CASE("a hook's mistakes are named", "[hooks]") {
  const Device cpu = Device::open("cpu");
  const Tensor x = Tensor::ones(cpu, Type::F32, {8, 8});
  const auto with = [&](const kernels::GemmEpilogue::Function& epilogue) {
    ops::matmul(x, x, {.epilogue = epilogue, .inputs = {x}}).read<f32>();
  };
  CHECK_FAILS(KernelFault, "trapped", with([](auto, auto row, auto col, const auto& in) {
                return in[0].at(row, col - 1);
              }));
  CHECK_FAILS(BuildError, "input 0 takes 2 indices, not 1",
              with([](auto, auto row, auto, const auto& in) { return in[0].at(row); }));
  CHECK_FAILS(BuildError, "only arithmetic", with([](auto sum, auto, auto, const auto&) {
                return warp_reduce(Reduce::Sum, sum);
              }));
  CHECK_FAILS(ArgumentError, "no hook to read them", with(nullptr));
}

}  // namespace
}  // namespace ptxgen::test

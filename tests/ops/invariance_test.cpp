// With batch_invariant, a row's bits do not depend on what else is in the call.
#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

constexpr Target kHopper{90, Target::Reach::Exact};

Device card() {
  const Target target = GENERATE(Target{75}, Target{80}, kHopper);
  return Device::open("cpu", {.target = target, .processors = 132});
}

TEST_CASE("a row of a GEMM has the same bits in batches of 1, 7 and 300", "[invariance]") {
  const Device on = card();
  const Type type = GENERATE(Type::F16, Type::F32);
  // As columns, the rows of a batch of 7 are less aligned than those of 1.
  const bool is_transposed = GENERATE(false, true);
  const Tensor a =
      is_transposed ? random({1032, 300}, type, on).transpose() : random({300, 1032}, type, on);
  const Tensor b = random({136, 1032}, type, on).transpose();
  const Tensor bias = random({136}, type, on);
  const auto last_row = [&](s64 rows) {
    const Tensor c = ops::matmul(a.slice(0, 300 - rows, 300), b,
                                 {.bias = bias,
                                  .batch_invariant = true,
                                  .into = {Tensor::empty(on, Type::F32, {rows, 136})}});
    return values_of(c.select(0, rows - 1));
  };
  const Doubles alone = last_row(1);
  CHECK(last_row(7) == alone);
  CHECK(last_row(300) == alone);
}

TEST_CASE("so has an item whose B is copied only in a batch", "[invariance]") {
  const Device on = card();
  const Tensor q = random({2, 3, 9, 256}, Type::F16, on);
  const Tensor k = random({2, 13, 3, 256}, Type::F16, on).transpose(1, 2).transpose();
  const auto first = [&](s64 batch) {
    const ops::MatmulOptions options{.batch_invariant = true,
                                     .into = {Tensor::empty(on, Type::F32, {batch, 3, 9, 13})}};
    return values_of(ops::matmul(q.slice(0, 0, batch), k.slice(0, 0, batch), options).select(0, 0));
  };
  CHECK(first(2) == first(1));
}

TEST_CASE("so has a sequence of attention, beside longer ones", "[invariance]") {
  const Device on = card();
  const auto [queries, keys] = GENERATE(std::pair(1, 1100), std::pair(70, 150));
  const s64 longest = keys + 600 / queries;
  const Tensor q = random({1, 2, queries, 32}, Type::F16, on);
  const Tensor cache = random({1, 1, longest, 32}, Type::F16, on);
  const auto first = [&, keys = keys](s64 batch) {
    const auto repeated = [&](const Tensor& one) {
      return one.broadcast_to({batch, one.size(1), one.size(2), 32});
    };
    std::vector lengths(static_cast<std::size_t>(batch), static_cast<s32>(longest));
    lengths[0] = keys;
    const Tensor k = repeated(cache.slice(2, 0, batch == 1 ? keys : longest));
    return values_of(ops::attention(repeated(q), k, k,
                                    {.causal = true,
                                     .key_lengths = Tensor::from(on, lengths, {batch}),
                                     .batch_invariant = true})
                         .select(0, 0));
  };
  const Doubles alone = first(1);
  CHECK(first(7) == alone);
  CHECK(first(300) == alone);
}

TEST_CASE("and a packed one, beside scores that leap", "[invariance]") {
  const Device on = card();
  const Tensor x = random({400, 1, 64}, Type::F16, on);
  const Tensor q = ops::copy(x);
  q.slice(0, 5, 400).fill(100);
  const auto first = [&](const std::vector<s32>& of_queries, const std::vector<s32>& of_keys) {
    const Shape count{std::ssize(of_keys)};
    const Tensor k = x.slice(0, 0, of_keys.back());
    return values_of(ops::packed_attention(q.slice(0, 0, of_queries.back()), k, k,
                                           Tensor::from(on, of_queries, count),
                                           Tensor::from(on, of_keys, count),
                                           {.batch_invariant = true})
                         .slice(0, 0, 5));
  };
  CHECK(first({0, 5, 400}, {0, 350, 400}) == first({0, 5}, {0, 350}));
}

}  // namespace
}  // namespace ptxgen::test

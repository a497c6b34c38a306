#include "textbook.hpp"

#include <cmath>
#include <ptxgen/dsl.hpp>

namespace ptxgen::bench {
namespace {

constexpr u32 kTile = 16;
constexpr u32 kBlock = 256;

template <class Combine>
Val<f32> reduce(Builder& k, const Shared<f32>& tree, const Val<f32>& own, const Combine& combine) {
  const auto node = tree + k.thread_x();
  store(node, own);
  k.barrier();
  for (u32 half = kBlock / 2; half > 0; half /= 2) {
    k.if_(k.thread_x() < half, [&] { store(node, combine(load(node), load(node + half))); });
    k.barrier();
  }
  return load(tree);
}

}  // namespace

Kernel tiled_sgemm(Target target) {
  Builder k("tiled_sgemm", target, {kTile, kTile});
  const auto c = k.buffer<f32>("c");
  const auto a = k.buffer<f32>("a");
  const auto b = k.buffer<f32>("b");
  const auto n = k.scalar<u32>("n");
  const auto a_tile = k.shared<f32>("a_tile", std::size_t{kTile} * kTile);
  const auto b_tile = k.shared<f32>("b_tile", std::size_t{kTile} * kTile);
  const auto x = k.thread_x();
  const auto y = k.thread_y();
  const auto row = k.block_y() * kTile + y;
  const auto col = k.block_x() * kTile + x;

  auto sum = k.var<f32>(0.0F);
  k.for_(0, n, kTile, [&](const Val<u32>& first) {
    store(a_tile + (y * kTile + x), load(a + (row * n + first + x)));
    store(b_tile + (y * kTile + x), load(b + ((first + y) * n + col)));
    k.barrier();
    for (u32 i = 0; i < kTile; ++i) {
      const auto left = load(a_tile + y * kTile + i);
      const auto right = load(b_tile + x + i * kTile);
      sum = fma(left, right, sum);
    }
    k.barrier();
  });
  store(c + (row * n + col), sum);
  return k.finish([](const Call& call) {
    const u32 tiles = call.get<u32>("n") / kTile;
    return Dim3{tiles, tiles};
  });
}

Kernel softmax(Target target) {
  Builder k("softmax", target, {kBlock});
  const auto all_y = k.buffer<f32>("y");
  const auto all_x = k.buffer<f32>("x");
  k.scalar<u32>("rows");
  const auto cols = k.scalar<u32>("cols");
  const auto peaks = k.shared<f32>("peaks", kBlock);
  const auto sums = k.shared<f32>("sums", kBlock);
  const auto y = all_y + k.block_x() * cols;
  const auto x = all_x + k.block_x() * cols;
  const auto each_column = [&](auto body) { k.for_(k.thread_x(), cols, kBlock, body); };

  auto own_peak = k.var<f32>(-INFINITY);
  each_column([&](const Val<u32>& col) { own_peak = max(own_peak, load(x + col)); });
  const auto peak =
      reduce(k, peaks, own_peak, [](const auto& a, const auto& b) { return max(a, b); });
  auto own_sum = k.var<f32>(0.0F);
  each_column([&](const Val<u32>& col) { own_sum += exp_approx(load(x + col) - peak); });
  const auto scale = 1.0F / reduce(k, sums, own_sum, std::plus());
  each_column(
      [&](const Val<u32>& col) { store(y + col, exp_approx(load(x + col) - peak) * scale); });
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("rows")}; });
}

Kernel bias_gelu(Target target) {
  Builder k("bias_gelu", target, {kBlock});
  const auto y = k.buffer<f32>("y");
  const auto x = k.buffer<f32>("x");
  const auto bias = k.buffer<f32>("bias");
  k.scalar<u32>("rows");
  const auto cols = k.scalar<u32>("cols");
  const auto col = k.block_x() * kBlock + k.thread_x();
  const auto at = k.block_y() * cols + col;
  const auto v = load(x + at) + load(bias + col);
  // The tanh form: (1 + tanh u) / 2 is the sigmoid of 2u.
  store(y + at, v / (1.0F + exp_approx(v * fma(v * v, -0.07135482F, -1.5957691F))));
  return k.finish([](const Call& call) {
    return Dim3{call.get<u32>("cols") / kBlock, call.get<u32>("rows")};
  });
}

}  // namespace ptxgen::bench

// Attention's features, in random combinations, on both main loops.
#include <algorithm>
#include <numeric>
#include <ptxgen/kernels/attention.hpp>
#include <random>

#include "ops/attention_data.hpp"

namespace ptxgen::test {
namespace {

constexpr Target kHopper{90, Target::Reach::Exact};
constexpr std::array kTargetsWithTma{kHopper, Target{100, Target::Reach::Exact}, kHopper,
                                     Target{100, Target::Reach::Exact},
                                     Target{120, Target::Reach::Exact}};

/// The random choices of one case. Every other one suits the kernel that TMA feeds.
struct Draw {
  unsigned seed;
  std::mt19937 engine{seed};
  bool is_for_tma = seed % 2 == 1;
  Target target = is_for_tma ? kTargetsWithTma[seed / 2 % kTargetsWithTma.size()]
                             : targets()[static_cast<std::size_t>(!one_in(4)) % targets().size()];
  Device on = open_checked(is_for_tma ? "cpu" : device().label(),
                           {.threads = is_for_tma ? 3 : 12, .target = target});
  Type type = std::array{Type::F16, Type::BF16, Type::F32}[seed / 2 % (is_for_tma ? 2 : 3)];
  s64 width = is_for_tma ? std::min(pick({40, 64, 64, 80, 96, 128, 128, 192, 256}), widest())
                         : 8 * (1 + below(one_in(4) ? 32 : 8));
  s64 value_width = width == 192 ? 128 : one_in(5) ? 8 * (1 + below(16)) : width;
  s64 kv_heads = 1 + below(2);
  s64 heads = kv_heads * (1 + below(is_for_tma ? 2 : 3));
  s64 skew = !is_for_tma && one_in(5) ? 1 : 0;

  s64 widest() const { return target == kHopper ? 256 : target.sm == 100 ? 192 : 128; }
  s64 below(s64 limit) { return static_cast<s64>(engine() % static_cast<u64>(limit)); }
  bool one_in(s64 count) { return below(count) == 0; }
  s64 pick(std::initializer_list<s64> all) { return all.begin()[below(std::ssize(all))]; }

  /// [batch, positions, heads, head_dim], as a fused projection leaves it.
  Tensor array(s64 batch, s64 positions, s64 count, s64 cols) const {
    return random({batch, positions, count, cols + skew}, type, on).slice(3, skew, cols + skew);
  }

  ops::AttentionOptions options(s64 keys) {
    ops::AttentionOptions drawn{.causal = !one_in(3)};
    if (drawn.causal && one_in(3)) drawn.window = 1 + below(keys);
    if (one_in(4)) drawn.scale = static_cast<f32>(is_for_tma ? 3 : pick({0, -2, 3})) / 10;
    if (one_in(4)) drawn.softcap = static_cast<f32>(pick({1, 5, 10000}));
    if (one_in(3)) drawn.sinks = random({heads}, Type::F32, on);
    drawn.batch_invariant = one_in(5);
    return drawn;
  }

  /// Of any type, repeated along any axes, and perhaps transposed.
  Tensor mask(Shape shape) {
    for (s64& size : shape) size = one_in(4) ? 1 : size;
    const bool is_transposed = one_in(4);
    if (is_transposed) std::swap(shape[2], shape[3]);
    std::vector<u8> flags(tools::count_of(shape));
    for (u8& flag : flags) flag = static_cast<u8>(pick({0, 1, 1, 2}));
    Doubles terms = values_of(random(shape, Type::F32, on));
    for (double& term : terms) term = one_in(4) ? -kInfinity : term;
    const Tensor made = one_in(2) ? Tensor::from(on, flags, shape)
                                  : tensor_of(terms, shape, one_in(2) ? type : Type::F32, on);
    return is_transposed ? made.transpose() : made;
  }
};

/// Runs an op, and checks that it is one launch, on the loop meant.
template <class Op>
Tensor in_one_launch(const Draw& draw, const Op& op) {
  std::vector<bool> has_tma;
  const Trace trace([&](const TracedLaunch& launch) {
    if (launch.name.starts_with("flash"))
      has_tma.push_back(launch.module.text().find("cp.async.bulk") != std::string::npos);
  });
  Tensor result = op();
  CHECK(has_tma == std::vector{draw.is_for_tma});
  return result;
}

TEST_CASE("attention matches float64 with any mix of its features", "[device][attention]") {
  Draw draw{GENERATE(range(0U, 130U))};
  const Device& on = draw.on;
  const s64 batch = 1 + draw.below(2);
  const s64 queries =
      draw.is_for_tma ? 65 + draw.below(150) : 1 + draw.below(draw.one_in(2) ? 4 : 100);
  const s64 page_size = draw.is_for_tma ? draw.pick({16, 48, 256}) : draw.pick({16, 24, 256});
  const s64 cache_kind = draw.below(3);
  const s64 keys = round_up(1 + draw.below(queries < 5       ? 700
                                           : draw.is_for_tma ? 330
                                                             : 150),
                            cache_kind == 2 ? page_size : 1);
  CAPTURE(draw.seed, draw.target.sm, draw.width, draw.value_width, batch, queries, keys,
          cache_kind);

  const Tensor q = draw.array(batch, queries, draw.heads, draw.width).transpose(1, 2);
  const Tensor k = draw.array(batch, keys, draw.kv_heads, draw.width).transpose(1, 2);
  const Tensor v = draw.array(batch, keys, draw.kv_heads, draw.value_width).transpose(1, 2);
  ops::AttentionOptions options = draw.options(keys);
  options.into.out = nans({batch, draw.heads, queries, draw.value_width}, draw.type, on);
  if (draw.one_in(2)) options.log_sum_exp = nans({batch, draw.heads, queries}, Type::F32, on);
  if (draw.one_in(3)) options.mask = draw.mask({batch, draw.heads, queries, keys});
  std::vector lengths(static_cast<std::size_t>(batch), static_cast<s32>(keys));
  if (cache_kind != 0) {
    for (s32& length : lengths) length = static_cast<s32>(draw.below(keys + 1));
    options.key_lengths = Tensor::from(on, lengths, {batch});
  }
  const Wanted wanted = reference_for(q, k, v, options, lengths);

  std::array caches{k, v};
  std::vector<s32> table = ramp<s32>(static_cast<std::size_t>(batch * keys / page_size));
  std::shuffle(table.begin(), table.end(), draw.engine);
  for (Tensor& cache : caches) {
    for (s64 item = 0; item < batch; ++item) {
      const s64 length = lengths[static_cast<std::size_t>(item)];
      const s64 unseen = options.window != 0 ? length - queries + 1 - options.window : 0;
      cache.select(0, item).slice(1, 0, std::max<s64>(unseen, 0)).fill(NAN);
      cache.select(0, item).slice(1, length, keys).fill(NAN);
    }
    if (cache_kind == 2) cache = paged(cache, lengths, table, page_size);
  }
  if (cache_kind == 2) {
    options.block_table = Tensor::zeros(on, Type::S32, {batch, 99}).slice(1, 0, keys / page_size);
    options.block_table->write(table);
  }
  const auto attend = [&] { return ops::attention(q, caches[0], caches[1], options); };
  CHECK(excess(in_one_launch(draw, attend), wanted.o) <= 1);
  if (options.log_sum_exp) CHECK(excess(*options.log_sum_exp, wanted.log_sum_exp) <= 1);
}

TEST_CASE("packed sequences match float64, whatever their neighbours hold", "[device][attention]") {
  Draw draw{GENERATE(range(0U, 40U))};
  const Device& on = draw.on;
  const bool decodes = !draw.is_for_tma && draw.one_in(3);
  std::vector<s32> of_queries{0};
  std::vector<s32> of_keys{0};
  for (s64 left = 2 + draw.below(3); left > 0; --left) {
    const s64 least = draw.is_for_tma && of_keys.size() == 1 ? 270 : 0;
    const auto some = [&](s64 most) { return draw.one_in(6) ? 0 : draw.below(most); };
    of_queries.push_back(of_queries.back() + static_cast<s32>(least + some(decodes ? 3 : 140)));
    of_keys.push_back(of_keys.back() + static_cast<s32>(some(decodes ? 900 : 200)));
  }
  const s64 queries = of_queries.back() + 1 + draw.below(3);
  const s64 keys = of_keys.back() + 1;
  CAPTURE(draw.seed, draw.target.sm, draw.width, draw.value_width, of_queries, of_keys);

  const Tensor q = draw.array(1, queries, draw.heads, draw.width);
  const Tensor k = draw.array(1, keys, draw.kv_heads, draw.width);
  const Tensor v = draw.array(1, keys, draw.kv_heads, draw.value_width);
  const auto sequence = [](const Tensor& all, const std::vector<s32>& offsets, std::size_t i) {
    return all.slice(1, offsets[i], offsets[i + 1]).transpose(1, 2);
  };
  constexpr std::size_t kSpoilt = 1;
  for (const Tensor& cache : {k, v}) {
    sequence(cache, of_keys, kSpoilt).fill(NAN);
    cache.slice(1, keys - 1, keys).fill(NAN);
  }
  sequence(q, of_queries, kSpoilt).fill(NAN);
  ops::AttentionOptions options = draw.options(200);
  const Tensor out = nans({1, queries, draw.heads, draw.value_width}, draw.type, on);
  const Tensor logs = nans({draw.heads, queries}, Type::F32, on);
  options.into.out = out.select(0, 0);
  options.log_sum_exp = logs;
  const Shape count{std::ssize(of_keys)};
  in_one_launch(draw, [&] {
    return ops::packed_attention(q.select(0, 0), k.select(0, 0), v.select(0, 0),
                                 Tensor::from(on, of_queries, count),
                                 Tensor::from(on, of_keys, count), options);
  });

  // The queries that are left over are a sequence with no keys.
  of_queries.push_back(static_cast<s32>(queries));
  of_keys.push_back(of_keys.back());
  for (std::size_t i = 0; i + 1 < of_keys.size(); ++i) {
    if (i == kSpoilt) continue;
    const Wanted wanted =
        reference_for(sequence(q, of_queries, i), sequence(k, of_keys, i), sequence(v, of_keys, i),
                      options, {of_keys[i + 1] - of_keys[i]});
    CAPTURE(i);
    CHECK(excess(sequence(out, of_queries, i), wanted.o) <= 1);
    CHECK(excess(logs.slice(1, of_queries[i], of_queries[i + 1]), wanted.log_sum_exp) <= 1);
  }
}

TEST_CASE("a cache's unwritten tail is no fault, but an unwritten key is", "[attention]") {
  const Device on = open_checked("cpu", {.target = kHopper});
  const Tensor q = random({1, 1, 70, 64}, Type::F16, on);
  const Tensor whole = random({1, 1, 200, 64}, Type::F16, on);
  const Tensor begun = Tensor::empty(on, Type::F16, whole.shape());
  ops::copy(whole.slice(2, 0, 150), {begun.slice(2, 0, 150)});
  const auto attend = [&](const Tensor& k, const Tensor& v, s32 length) {
    return ops::attention(q, k, v, {.key_lengths = Tensor::from(on, std::array{length}, {1})});
  };
  CHECK(values_of(attend(begun, begun, 150)) == values_of(attend(whole, whole, 150)));
  CHECK_FAILS(KernelFault, "[uninitialized-memory]", attend(begun, whole, 151));
  CHECK_FAILS(KernelFault, "[uninitialized-memory]", attend(whole, begun, 151));
}

TEST_CASE("NaNs before the window, in a page that is seen, reach no result", "[attention]") {
  const Device on = open_checked("cpu", {.target = GENERATE(Target{80}, kHopper)});
  const s64 window = GENERATE(8, 200);
  const Tensor q = random({1, 1, 80, 16}, Type::F16, on);
  const Tensor pool = Tensor::ones(on, Type::F16, {20, 1, 16, 16});
  pool.view({320, 16}).slice(0, 0, 320 - 80 + 1 - window).fill(NAN);
  const Tensor table = Tensor::from(on, ramp<s32>(20), {1, 20});
  CHECK(excess(
            ops::attention(q, pool, pool, {.causal = true, .window = window, .block_table = table}),
            Doubles(1280, 1)) <= 1);
}

TEST_CASE("a mask of the lowest float hides keys, and a sink may dwarf them all", "[attention]") {
  const Device on = open_checked("cpu", {.target = GENERATE(Target{80}, kHopper)});
  const Tensor q = random({1, 2, 70, 64}, Type::F16, on);
  const Tensor k = random({1, 2, 300, 64}, Type::F16, on);
  Doubles terms(300, 0);
  std::fill_n(terms.begin(), 200, std::numeric_limits<f32>::lowest());
  const ops::AttentionOptions options{.log_sum_exp = nans({1, 2, 70}, Type::F32, on),
                                      .mask = tensor_of(terms, {300}, Type::F32, on),
                                      .sinks = tensor_of({-kInfinity, 500}, {2}, Type::F32, on)};
  const Wanted wanted = reference_for(q, k, k, options, {300});
  CHECK(excess(ops::attention(q, k, k, options), wanted.o) <= 1);
  CHECK(excess(*options.log_sum_exp, wanted.log_sum_exp) <= 1);
}

TEST_CASE("bad offsets are named, and the kernel traps at them", "[attention]") {
  const Device on = Device::open("cpu", {.target = GENERATE(Target{80}, kHopper)});
  const Tensor x = random({300, 1, 64}, Type::F16, on);
  const Tensor out = nans(x.shape(), Type::F16, on);
  const Tensor good = Tensor::from(on, std::array{0, 10, 20, 300}, {4});
  const auto [wrong, message] =
      GENERATE(table<std::array<s32, 4>, const char*>({{{1, 10, 20, 300}, "[0] is 1"},
                                                       {{0, 20, 10, 300}, "[2] is 10"},
                                                       {{0, -5, 20, 300}, "[1] is -5"},
                                                       {{0, 10, 20, 301}, "[3] is 301"}}));
  const Tensor bad = Tensor::from(on, wrong, {4});
  const bool is_of_keys = GENERATE(false, true);
  const Tensor& of_queries = is_of_keys ? good : bad;
  const Tensor& of_keys = is_of_keys ? bad : good;
  CHECK_FAILS(ArgumentError, message, ops::packed_attention(x, x, x, of_queries, of_keys));

  const kernels::AttentionCall call{.q = {x.span()},
                                    .k = {x.span()},
                                    .v = {x.span()},
                                    .o = {out.span()},
                                    .batch = 3,
                                    .queries = 300,
                                    .keys = 300,
                                    .query_offsets = of_queries.span(),
                                    .key_offsets = of_keys.span()};
  const auto spec = kernels::fit({.type = Type::F16}, call, 1, on.target());
  CHECK_FAILS(KernelFault, "trapped",
              on.load(kernels::attention(spec, on.target())).launch(arguments(spec, call)));
}

TEST_CASE("a mask, a softcap or sinks that do not fit are refused", "[attention]") {
  const Tensor x = random({2, 5, 8});
  CHECK_FAILS(ShapeError, "broadcast to [2, 5, 5]",
              ops::attention(x, x, x, {.mask = random({5, 4})}));
  CHECK_FAILS(ArgumentError, "mask must be",
              ops::attention(x, x, x, {.mask = Tensor::zeros(device(), Type::S32, {5})}));
  CHECK_FAILS(ArgumentError, "softcap is from", ops::attention(x, x, x, {.softcap = -1}));
  CHECK_FAILS(ShapeError, "sinks must have shape", ops::attention(x, x, x, {.sinks = random({5})}));
}

}  // namespace
}  // namespace ptxgen::test

#include <ptxgen/kernels/attention.hpp>
#include <random>

#include "ops/attention_data.hpp"

namespace ptxgen::test {
namespace {

TEST_CASE("on sm_90a, attention matches float64 on any lengths and strides", "[attention]") {
  constexpr Target kHopper{90, Target::Reach::Exact};
  const unsigned seed = GENERATE(range(0U, 12U));
  std::mt19937 engine(seed);
  const auto below = [&](s64 limit) {
    return static_cast<s64>(engine() % static_cast<u64>(limit));
  };
  const Device on = open_checked("cpu", {.threads = 3, .target = kHopper});
  const Type type = below(2) == 0 ? Type::F16 : Type::BF16;
  const s64 width = 64 << seed % 3;
  const s64 batch = 1 + below(2);
  const s64 heads = 1 + below(2);
  const s64 queries = 65 + below(330);
  const s64 keys = seed % 4 == 0 ? 1 + below(9) : 1 + below(400);
  CAPTURE(seed, width, batch, heads, queries, keys);

  const auto strided = [&](s64 count, s64 positions) {
    return random({batch, positions, count, width + 8}, type, on)
        .slice(3, 8, width + 8)
        .transpose(1, 2);
  };
  const Tensor q = strided(heads, queries);
  const Tensor k = strided(seed % 5 < 2 ? 1 : heads, keys);
  const Tensor v = strided(k.size(1), keys);
  ops::AttentionOptions options{.causal = seed % 2 == 0, .into = {strided(heads, queries)}};
  options.log_sum_exp = nans({batch, heads, queries}, Type::F32, on);
  // Scores that are this large take the softmax's other path.
  if (seed % 7 == 1) options.scale = 64;
  const Wanted wanted = reference_for(
      q, k, v, options, std::vector(static_cast<std::size_t>(batch), static_cast<s32>(keys)));
  CHECK(excess(ops::attention(q, k, v, options), wanted.o) <= 1);
  CHECK(excess(*options.log_sum_exp, wanted.log_sum_exp) <= 1);
}

TEST_CASE("on sm_90a, heads whose keys pass the cache are dealt in bands", "[attention][.slow]") {
  const Device on = Device::open("cpu", {.threads = 2, .target = Target{90, Target::Reach::Exact}});
  // Two heads fill a band. With equal scores, each result is its head's only value.
  constexpr s64 kKeys = 60000;
  const Tensor q = Tensor::zeros(on, Type::F16, {3, 200, 64});
  const Tensor v = Tensor::zeros(on, Type::F16, {3, kKeys, 64});
  Doubles wanted;
  for (int head = 0; head < 3; ++head) {
    v.select(0, head).fill(static_cast<f32>(head + 1));
    wanted.resize(wanted.size() + std::size_t{200} * 64, head + 1);
  }
  CHECK(excess(ops::attention(q, v, v, {.into = {nans(q.shape(), Type::F16, on)}}), wanted) <= 1);
}

TEST_CASE("a query that sees no key gives zeros", "[device][attention]") {
  const Type type = GENERATE(Type::F32, Type::F16, Type::BF16);
  Doubles wanted(8, 0);
  wanted.resize(16, 5);
  const Tensor o = ops::attention(random({2, 8}, type), random({1, 8}, type),
                                  tensor_of(Doubles(8, 5), {1, 8}, type), {.causal = true});
  CHECK(excess(o, wanted) <= 0.05);
  CHECK(values_of(o.select(0, 0)) == Doubles(8, 0));
}

TEST_CASE("huge scores pick out one value", "[device][attention]") {
  const Type type = GENERATE(Type::F32, Type::F16, Type::BF16);
  const Tensor k = tensor_of(Doubles(1600, -30011), {200, 8}, type);
  k.select(0, 150).fill(GENERATE(-29000, 30011));
  const Tensor v = random({200, 8}, type);
  CHECK(excess(ops::attention(tensor_of(Doubles(8, 60013), {1, 8}, type), k, v),
               values_of(v.select(0, 150))) <= 0.05);
}

TEST_CASE("scores may creep or leap past a row's peak", "[device][attention]") {
  const Device on =
      GENERATE(true, false) ? device() : open_checked("cpu", {.target = Target::parse("sm_90a")});
  const Type type = GENERATE(Type::F16, Type::BF16);
  constexpr s64 kQueries = 80;
  constexpr s64 kKeys = 600;
  constexpr s64 kWidth = 64;
  // Every warp of queries has its own slope: from under 1 to over 30 in 128 keys.
  const Tensor q = Tensor::zeros(on, type, {1, 1, kQueries, kWidth});
  for (s64 row = 0; row < kQueries; row += 16)
    q.slice(2, row, row + 16).fill(std::pow(2.6F, static_cast<f32>(row) / 16) / 16);
  Doubles ramp;
  for (s64 key = 0; key < kKeys; ++key)
    ramp.resize(ramp.size() + kWidth, static_cast<double>(key) / 80);
  const Tensor k = tensor_of(ramp, {1, 1, kKeys, kWidth}, type, on);
  const Tensor v = random(k.shape(), type, on);
  const ops::AttentionOptions options{.log_sum_exp = nans({1, 1, kQueries}, Type::F32, on)};
  const Wanted wanted = reference_for(q, k, v, options, {kKeys});
  CHECK(excess(ops::attention(q, k, v, options), wanted.o) <= 1);
  CHECK(excess(*options.log_sum_exp, wanted.log_sum_exp) <= 1);
}

TEST_CASE("splits are weighed rightly however high their scores", "[attention]") {
  const Device wide = open_checked("cpu", {.threads = 16});
  const Tensor k = tensor_of(Doubles(2056, GENERATE(64, 4096)), {257, 8}, Type::F32, wide);
  const Tensor v = Tensor::zeros(wide, Type::F32, {257, 8});
  v.slice(0, 160, 257).fill(1);
  CHECK(excess(ops::attention(k.slice(0, 0, 1), k, v), Doubles(8, 97.0 / 257)) <= 0.1);
}

TEST_CASE("one query is split however many heads share its keys", "[attention]") {
  CHECK(kernels::fit({.type = Type::F16}, {.heads = 71, .kv_heads = 1, .queries = 1, .keys = 32768},
                     132)
            .schedule.splits);
}

TEST_CASE("a length or a page out of range is named, in a replayed call too", "[attention]") {
  const Device cpu = Device::open("cpu");
  const Tensor x = random({1, 1, 4, 8}, Type::F32, cpu);
  const Tensor number = Tensor::zeros(cpu, Type::S32, {1});
  const auto with_length = [&] { ops::attention(x, x, x, {.key_lengths = number}); };
  const auto with_page = [&] { ops::attention(x, x, x, {.block_table = number.view({1, 1})}); };
  with_length();
  with_page();
  const s32 wrong = GENERATE(-1, 5);
  number.fill(wrong);
  CHECK_FAILS(ArgumentError, "key_lengths[0] is " + std::to_string(wrong), with_length());
  CHECK_FAILS(ArgumentError, "block_table[0, 0] is " + std::to_string(wrong), with_page());
}

TEST_CASE("the kernel traps at a bad length or page before it reads with it", "[attention]") {
  const Device cpu = Device::open("cpu");
  const Tensor x = random({1, 1, 4, 8}, Type::F32, cpu);
  const Tensor out = nans(x.shape(), Type::F32, cpu);
  const Tensor number = Tensor::from(cpu, std::array{GENERATE(-1, 5, INT32_MAX)}, {1});
  const bool is_paged = GENERATE(true, false);
  kernels::AttentionCall call{.q = {x.span()},
                              .k = {x.span()},
                              .v = {x.span()},
                              .o = {out.span()},
                              .queries = 4,
                              .keys = 4,
                              .pages = is_paged ? 1 : 0};
  (is_paged ? call.block_table : call.key_lengths) = number.span();
  const auto spec =
      kernels::fit({.type = Type::F32, .head_dim = 8, .page_size = is_paged ? 4 : 0}, call, 1);
  const Program program = cpu.load(kernels::attention(spec, cpu.target()));
  CHECK_FAILS(KernelFault, "trapped", program.launch(kernels::arguments(spec, call)));
}

TEST_CASE("pages that no query sees may have any number", "[device][attention]") {
  const Tensor q = random({1, 1, 1, 8});
  const Tensor pool = Tensor::ones(device(), Type::F32, {1, 1, 4, 8});
  const auto attend = [&](s64 window) {
    return ops::attention(q, pool, pool,
                          {.causal = true,
                           .window = window,
                           .key_lengths = Tensor::from(device(), std::array{7}, {1}),
                           .block_table = Tensor::from(device(), std::array{-1, 0, 99}, {1, 3})});
  };
  CHECK(excess(attend(3), Doubles(8, 1)) <= 1);
  if (!device().is_gpu()) CHECK_FAILS(ArgumentError, "block_table[0, 0] is -1", attend(4));
}

TEST_CASE("an empty block table gives zeros", "[device][attention]") {
  const Tensor x = random({2, 1, 4, 8});
  const Tensor table = Tensor::wrap(device(), nullptr, Type::S32, {2, 0}, Shape{0, 0});
  CHECK(values_of(ops::attention(x, x, x, {.block_table = table})) == Doubles(64, 0));
}

TEST_CASE("a growing cache takes two kernels", "[attention]") {
  const Device cpu = open_checked("cpu", {.threads = 4});
  const Tensor cache = random({600, 16}, Type::F16, cpu);
  ops::clear_kernel_cache();
  for (s64 length = 1; length <= 600; length += 3)
    ops::attention(cache.slice(0, 0, 1), cache.slice(0, 0, length), cache.slice(0, 0, length),
                   {.causal = true});
  CHECK(ops::cached_modules().size() == 2);
}

TEST_CASE("a batch of 65,536 with one key gives V", "[device][attention]") {
  const Tensor v = random({65536, 1, 1, 8}, Type::F16);
  CHECK(values_of(ops::attention(random(v.shape(), Type::F16), v, v)) == values_of(v));
}

}  // namespace
}  // namespace ptxgen::test

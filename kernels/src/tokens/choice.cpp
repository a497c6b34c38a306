// argmax and sampling, with a block for each row.
//
// A draw is an argmax too: each column waits a random, exponential time, divided by its weight, and
// the first to finish wins. Top-k and top-p are each a threshold, found by bisection on the logits'
// bits, so nothing is sorted.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <ptxgen/kernels/tokens.hpp>

#include "checks.hpp"
#include "indexing.hpp"

namespace ptxgen::kernels {
namespace {

/// Accesses in flight for each thread.
constexpr int kUnrolled = 2;
/// A count of columns is exact in f32 up to this.
constexpr s64 kMostCandidates = 1 << 24;
constexpr u32 kSign = 0x8000'0000;
constexpr u32 kKeyOfNan = ~0U;

std::string_view name_of(const ChoiceSpec& spec) { return spec.draws ? "sample" : "argmax"; }

/// Keys rise as floats do, and a NaN's is the highest. None is 0.
Val<u32> key_of(const Val<f32>& value) {
  const Val<u32> bits = bitcast<u32>(value + 0.0F);
  const Val<u32> flips = cast<u32>(cast<s32>(bits) >> 31) | kSign;
  return select(is_nan(value), kKeyOfNan, bits ^ flips);
}

Val<f32> value_of(const Val<u32>& key) {
  return bitcast<f32>(select(key >= kSign, key ^ kSign, ~key));
}

/// SplitMix64's output for the `index`th step from a state.
Val<u64> random_bits(const Val<u64>& state, const Val<u64>& index) {
  const Val<u64> a = fma(index + 1, 0x9e37'79b9'7f4a'7c15, state);
  const Val<u64> b = (a ^ (a >> 30)) * 0xbf58'476d'1ce4'e5b9;
  const Val<u64> c = (b ^ (b >> 27)) * 0x94d0'49bb'1331'11eb;
  return c ^ (c >> 31);
}

/// −ln(1 − u). The short times decide a long row's draw, so they take the series, not `lg2`.
Val<f32> exponential(const Val<u64>& bits) {
  const Val<f32> u = min(fma(cast<f32>(cast<s32>(bits >> 33)), 0x1p-31F, 0x1p-32F), 1 - 0x1p-24F);
  const Val<f32> series = u * fma(u, fma(u, fma(u, 0.25F, 1 / 3.0F), 0.5F), 1.0F);
  return select(u < 0x1p-5F, series, log2_approx(1.0F - u) * -std::numbers::ln2_v<f32>);
}

class Logits {
 public:
  struct Best {
    Val<u32> key;
    Val<u32> col;
  };
  using Weight = std::function<Val<f32>(const Val<f32>& value)>;

  Logits(Builder& k, const ChoiceSpec& spec, const View& x) : k_(k), spec_(spec), x_(x) {}

  /// The first column with the highest key.
  Best best(
      const std::function<Val<u32>(const Val<f32>& value, const Val<u32>& col)>& key_for) const {
    Var<u32> highest = k_.var<u32>(0, "highest");
    Var<u32> place = k_.var<u32>(0, "place");
    visit([&](const Val<f32>& value, const Val<u32>& col, const Val<bool>& exists) {
      const Val<u32> key = key_for(value, col);
      const Val<bool> is_higher = exists & (key > highest);
      highest = select(is_higher, key, highest);
      place = select(is_higher, col, place);
    });
    const Val<u64> upper = cast<u64>(highest) << 32;
    const Val<u64> of_warp = warp_reduce(Reduce::Max, upper | cast<u64>(~place));
    const int warps = k_.threads() / kWarpSize;
    const Shared<u64> all = k_.shared<u64>("bests", static_cast<std::size_t>(warps));
    store_if(k_.lane() == 0, all + k_.warp_index(), of_warp);
    k_.barrier();
    const Val<u64> both = warp_reduce(Reduce::Max, load(all + k_.lane() % warps), warps);
    return {cast<u32>(both >> 32), ~cast<u32>(both)};
  }

  /// For each of some keys, the weight of the columns that have at least it.
  Vals<f32> weigh(const Vals<u32>& keys, const Weight& weight_of) const {
    std::vector<Var<f32>> sums;
    sums.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) sums.push_back(k_.var<f32>(0.0F, "weight"));
    visit([&](const Val<f32>& value, const Val<u32>& /*col*/, const Val<bool>& exists) {
      const Val<u32> key = key_of(value);
      const Val<f32> weight = select(exists, weight_of(value), 0.0F);
      for (std::size_t i = 0; i < keys.size(); ++i) sums[i] += select(key >= keys[i], weight, 0.0F);
    });
    Vals<f32> totals;
    for (const Var<f32>& sum : sums) totals.push_back(block_reduce(k_, Reduce::Sum, sum));
    return totals;
  }

  /// The highest key from which the columns weigh at least `wanted`. Each pass finds two bits.
  Val<u32> threshold(const Weight& weight_of, const Val<f32>& wanted) const {
    const int bits = spec_.type == Type::F32 ? 32 : spec_.type == Type::F16 ? 20 : 16;
    Var<u32> found = k_.var<u32>(0, "threshold");
    k_.for_(0, bits, 2, [&](const Val<u32>& known) {
      k_.no_unroll();
      const Val<u32> unit = constant<u32>(1U << 30) >> known;
      const Vals<u32> keys{found + unit, fma(unit, 2, found), fma(unit, 3, found)};
      for (const Val<f32>& weight : weigh(keys, weight_of))
        found += select(weight >= wanted, unit, 0U);
    });
    return found;
  }

 private:
  void visit(
      const std::function<void(const Val<f32>&, const Val<u32>&, const Val<bool>&)>& body) const {
    const int width = spec_.alignment / size_of(spec_.type);
    const int turn = k_.threads() * width;
    const Val<u32> cols = x_.size(1);
    k_.for_(k_.thread_x() * width, cols, kUnrolled * turn, [&](const Val<u32>& first) {
      k_.no_unroll();
      const Global<std::byte> start = x_.at({k_.block_x(), first});
      std::vector<Vals<f32>> loaded;
      loaded.reserve(kUnrolled);
      for (int i = 0; i < kUnrolled; ++i)
        loaded.push_back(load_floats(start + i * turn * size_of(spec_.type), spec_.type, width,
                                     first + i * turn < cols));
      for (int i = 0; i < kUnrolled; ++i) {
        int ahead = i * turn;
        for (const Val<f32>& value : loaded[static_cast<std::size_t>(i)])
          body(value, first + ahead++, first + i * turn < cols);
      }
    });
  }

  Builder& k_;
  const ChoiceSpec& spec_;
  const View& x_;
};

/// Declares the rest of the parameters. A row with a NaN, or with only −∞, gives −1.
Val<s32> draw(Builder& k, const ChoiceSpec& spec, const Logits& row, const Val<u32>& highest) {
  const Val<f32> scale = k.scalar<f32>("log2_scale");
  const Val<u64> seed = k.scalar<u64>("seed");
  const Val<f32> peak = value_of(highest);
  const auto log2_weight = [&](const Val<f32>& value) {
    return select(value == peak, 0.0F, (value - peak) * scale);
  };
  const auto weight = [&](const Val<f32>& value) { return exp2_approx(log2_weight(value)); };

  Vals<u32> least{constant<u32>(0)};
  if (spec.top_k) {
    const auto one = [](const Val<f32>& /*value*/) { return constant<f32>(1.0F); };
    least.push_back(row.threshold(one, cast<f32>(k.scalar<u32>("top_k"))));
  }
  if (spec.top_p) {
    const Val<f32> total = row.weigh({least.back()}, weight)[0];
    const Val<u32> key = row.threshold(weight, total * k.scalar<f32>("top_p"));
    least.push_back(min(max(least.back(), key), highest));
  }

  const Val<u64> offset =
      spec.offset ? cast<u64>(load_index(View(k, "offset", *spec.offset, {1}).at({}), *spec.offset))
                  : constant<u64>(0);
  const Val<u64> of_call = random_bits(random_bits(seed, constant<u64>(0)), offset);
  const Val<u64> of_row = random_bits(of_call, cast<u64>(k.block_x()));
  const Logits::Best first = row.best([&](const Val<f32>& value, const Val<u32>& col) {
    const Val<f32> time = exponential(random_bits(of_row, cast<u64>(col)));
    const Val<u32> key = key_of(log2_weight(value) - log2_approx(time));
    return select(key_of(value) >= least.back(), key, 0U);
  });
  return select(peak > -INFINITY, cast<s32>(first.col), -1);
}

}  // namespace

ChoiceSpec fit(ChoiceSpec spec, const ChoiceCall& call) {
  check_type(name_of(spec), spec.type);
  if (!(call.temperature >= 0) || std::isinf(call.temperature))
    throw ArgumentError(fmt::format("sample: the temperature must be finite and 0 or more, not {}",
                                    call.temperature));
  if (call.top_k < 0)
    throw ArgumentError(fmt::format("sample: top_k must be 0 or more, not {}", call.top_k));
  if (!(call.top_p > 0 && call.top_p <= 1))
    throw ArgumentError(
        fmt::format("sample: top_p must be above 0 and at most 1, not {}", call.top_p));
  spec.top_k = spec.draws && call.top_k > 0 && call.top_k < call.cols;
  spec.top_p = spec.draws && call.top_p < 1;
  spec.offset =
      spec.draws && call.offset.address != 0 ? std::optional(call.offset_type) : std::nullopt;
  spec.alignment =
      std::max(alignment_of(call.x.data.address,
                            call.cols | (call.rows > 1 ? call.x.stride.value_or(0) : 0), spec.type),
               size_of(spec.type));
  spec.threads = call.cols <= 512 ? kWarpSize : call.cols <= 8192 ? 256 : 1024;
  return spec;
}

Kernel choose(const ChoiceSpec& spec, Target target) {
  const std::string_view name = name_of(spec);
  check_type(name, spec.type);
  check_alignment(name, spec.type, spec.alignment);
  if (spec.offset && (!is_integer(*spec.offset) || size_of(*spec.offset) < 4))
    throw ArgumentError(fmt::format("sample: offset must be an integer of 32 or 64 bits, not {}",
                                    ptxgen::name_of(*spec.offset)));
  Builder k(name, target, {static_cast<u32>(spec.threads)});
  k.min_blocks_per_sm(1);
  k.describe(spec.draws
                 ? "chosen = a draw from each row's softmax; log2_scale is log2(e) / temperature"
                 : "chosen = the first column with each row's largest value");
  k.describe("Grid: x = rows");
  k.await_earlier_kernel();
  const Val<u32> rows = k.scalar<u32>("rows");
  const Val<u32> cols = k.scalar<u32>("cols");
  const View x = declare_rows(k, "x", spec.type, rows, cols, View::Access::Read, spec.alignment);
  const View chosen(k, "chosen", Type::S32, {rows}, View::Access::Written);

  const Logits row(k, spec, x);
  const Logits::Best best =
      row.best([](const Val<f32>& value, const Val<u32>& /*col*/) { return key_of(value); });
  const Val<s32> result = spec.draws ? draw(k, spec, row, best.key) : cast<s32>(best.col);
  const Global<s32> place = chosen.at({k.block_x()}).as<s32>();
  store_if(k.thread_x() == 0, place, result);
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("rows")}; });
}

Arguments arguments(const ChoiceSpec& spec, const ChoiceCall& call) {
  check_range(name_of(spec), "the length of a row", call.cols, 1,
              spec.draws ? kMostCandidates : kMaxSize);
  Arguments all{call.rows, call.cols, call.x.data, call.x.stride.value_or(call.cols), call.chosen};
  if (!spec.draws) return all;
  // A scale of 0 or of ∞ would make a NaN of a logit of −∞, or of a tiny difference.
  const f64 scale = std::clamp(std::numbers::log2e / call.temperature, 0x1p-126, 0x1p127);
  all.insert(all.end(), {static_cast<f32>(scale), call.seed});
  if (spec.top_k) all.emplace_back(call.top_k);
  if (spec.top_p) all.emplace_back(call.top_p);
  if (spec.offset) all.emplace_back(call.offset);
  return all;
}

}  // namespace ptxgen::kernels

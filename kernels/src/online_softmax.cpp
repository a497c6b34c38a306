#include <cmath>
#include <numbers>
#include <ptxgen/kernels/online_softmax.hpp>

namespace ptxgen::kernels {
namespace {

/// One fma makes each exponent, as score × scale - peak × scale. The second product is rounded,
/// which past this size would be enough to matter. The peak is then taken from the scores first.
constexpr f32 kLargestShift = 256;
/// A peak stays until some weight would pass two to this power, which f16 holds with room to spare.
constexpr f32 kLargestExponent = 8;

/// A row with nothing in it yet must give weights of 0, not exp(-∞ + ∞).
Val<f32> base_for(const Val<f32>& peak) { return select(peak == -INFINITY, 0.0F, peak); }

Val<bool> in_any_lane(Builder& k, const Val<bool>& condition) {
  return k.op<bool>("vote.sync.any.pred", condition, ~0U);
}

}  // namespace

OnlineSoftmax::OnlineSoftmax(Builder& k, int own_rows, Arg<f32> scale)
    : k_(&k), scale_(scale), scale_log2_(scale_ * std::numbers::log2e_v<f32>) {
  for (int i = 0; i < own_rows; ++i)
    rows_.push_back({k.var<f32>(-INFINITY, "peak"), k.var<f32>(0.0F, "total")});
}

void OnlineSoftmax::absorb(Accumulator& scores, Accumulator& results) {
  std::vector<Var<f32>> shifts;
  correct(results, raise_peaks(scores, shifts));
  exponentiate(scores, shifts);
}

OnlineSoftmax::Correction OnlineSoftmax::weigh(Accumulator& scores) {
  std::vector<Var<f32>> shifts;
  Correction correction = raise_peaks(scores, shifts);
  exponentiate(scores, shifts);
  // The assembler would hoist the caller's wait above the exponentials, which would then overlap no
  // MMA. So a seldom taken branch ends their basic block. Its shuffle changes nothing.
  Var<f32>& last = scores.own(scores.own_rows() - 1, scores.own_cols() - 1);
  k_->if_(correction.is_needed, [&] { last = shuffle(Shuffle::Xor, last, 0); });
  return correction;
}

OnlineSoftmax::Correction OnlineSoftmax::raise_peaks(Accumulator& scores,
                                                     std::vector<Var<f32>>& shifts) {
  // An empty row's shift is infinite, so it counts as large.
  const auto is_large = [](const Var<f32>& shift) { return abs(shift) > kLargestShift; };
  const auto leaps = [&](const Val<f32>& score, const Var<f32>& shift) {
    return fma(score, scale_log2_, shift) > kLargestExponent;
  };
  const Vals<f32> highest = scores.fold_rows(Reduce::Max);
  std::vector<Var<f32>> factors;
  Var<bool> is_unusual = k_->var<bool>(false);
  for (const Row& row : rows_) {
    is_unusual |= is_large(shifts.emplace_back(k_->var<f32>(-row.peak * scale_log2_)));
    factors.push_back(k_->var<f32>(1.0F));
  }
  for (std::size_t i = 0; i < rows_.size(); ++i) is_unusual |= leaps(highest.at(i), shifts[i]);

  const Val<bool> is_needed = in_any_lane(*k_, is_unusual);
  k_->if_(is_needed, [&] {
    Vals<f32> taken;
    Var<bool> takes = k_->var<bool>(false);
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      Row& row = rows_[i];
      const Val<f32> peak = scores.across_row(Reduce::Max, highest[i]);
      const Val<bool> is_higher = peak > row.peak;
      const Val<bool> would_leap = leaps(peak, shifts[i]);
      const Val<bool> rises = is_higher & (would_leap | is_large(shifts[i]));
      factors[i] = select(rises, exp2_approx((row.peak - peak) * scale_log2_), 1.0F);
      row.peak = select(rises, peak, row.peak);
      row.sum *= factors[i];

      const Val<f32> base = base_for(row.peak);
      shifts[i] = -base * scale_log2_;
      const Val<bool> takes_own = is_large(shifts[i]);
      taken.push_back(select(takes_own, base, 0.0F));
      shifts[i] = select(takes_own, 0.0F, shifts[i]);
      takes |= takes_own;
    }
    k_->if_(takes, [&] { scores -= taken; });
  });
  return {{factors.begin(), factors.end()}, is_needed};
}

void OnlineSoftmax::exponentiate(Accumulator& scores, const std::vector<Var<f32>>& shifts) {
  scores.map([&](const Var<f32>& score, int i, int /*j*/) {
    return exp2_approx(fma(score, scale_log2_, shifts[static_cast<std::size_t>(i)]));
  });
  const Vals<f32> sums = scores.fold_rows(Reduce::Sum);
  for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i].sum += sums[i];
}

void OnlineSoftmax::correct(Accumulator& results, const Correction& correction) {
  k_->if_(correction.is_needed, [&] { results *= correction.factors; });
}

OnlineSoftmax::Total OnlineSoftmax::finish(int i) {
  const Row& row = rows_.at(static_cast<std::size_t>(i));
  const Val<f32> sum = warp_reduce(Reduce::Sum, row.sum, Accumulator::kLanesPerRow);
  return Total::of(row.peak, sum, scale_);
}

OnlineSoftmax::Total OnlineSoftmax::Total::of(const Val<f32>& peak, const Val<f32>& sum,
                                              const Val<f32>& scale) {
  const Val<bool> is_empty = sum == 0.0F;
  const Val<f32> reciprocal = select(is_empty, 0.0F, rcp_approx(sum));
  return {reciprocal, fma(peak, scale, log2_approx(sum) * std::numbers::ln2_v<f32>), peak, sum};
}

OnlineSoftmax::Total OnlineSoftmax::Total::with_sink(const Val<f32>& logit) const {
  const Val<f32> higher = max(log_sum_exp, logit);
  const Val<f32> base = base_for(higher);
  const Val<f32> of_keys = exp_approx(log_sum_exp - base);
  const Total both = of(higher, of_keys + exp_approx(logit - base), constant<f32>(1.0F));
  const Val<f32> share = of_keys * both.reciprocal;
  return {reciprocal * share, both.log_sum_exp, peak, sum};
}

}  // namespace ptxgen::kernels

#include <cmath>
#include <numbers>
#include <ptxgen/kernels/online_softmax.hpp>

namespace ptxgen::kernels {
namespace {

/// One fma makes each exponent, as score × scale - peak × scale. The second product is rounded,
/// which past this size would be enough to matter.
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
  correct(results, raise_peaks(scores));
  exponentiate(scores);
}

OnlineSoftmax::Correction OnlineSoftmax::weigh(Accumulator& scores) {
  Correction correction = raise_peaks(scores);
  exponentiate(scores);
  // No sum is ever negative. But unless something depends on them here, the assembler moves the
  // exponentials past the caller's wait, and they overlap nothing. The vote lets it keep
  // descriptors in uniform registers.
  Var<f32> least = k_->var<f32>(0.0F);
  for (const Row& row : rows_) least = min(least, row.sum);
  k_->trap_if(in_any_lane(*k_, least < 0.0F));
  return correction;
}

OnlineSoftmax::Correction OnlineSoftmax::raise_peaks(Accumulator& scores) {
  std::vector<Var<f32>> highest;
  std::vector<Var<f32>> factors;
  Var<bool> has_leapt = k_->var<bool>(false);
  for (int i = 0; i < scores.own_rows(); ++i) {
    const Row& row = rows_.at(static_cast<std::size_t>(i));
    Var<f32>& own = highest.emplace_back(k_->var<f32>(row.peak));
    for (int j = 0; j < scores.own_cols(); ++j) own = max(own, scores.own(i, j));
    has_leapt |= (own - row.peak) * scale_log2_ > kLargestExponent;
    factors.push_back(k_->var<f32>(1.0F));
  }
  const Val<bool> is_needed = in_any_lane(*k_, has_leapt);
  k_->if_(is_needed, [&] {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      Row& row = rows_[i];
      const Val<f32> peak = warp_reduce(Reduce::Max, highest[i], Accumulator::kLanesPerRow);
      const Val<f32> rise = (peak - row.peak) * scale_log2_;
      const Val<bool> rises = rise > kLargestExponent;
      factors[i] = select(rises, exp2_approx(-rise), 1.0F);
      row.peak = select(rises, peak, row.peak);
      row.sum *= factors[i];
    }
  });
  return {{factors.begin(), factors.end()}, is_needed};
}

void OnlineSoftmax::exponentiate(Accumulator& scores) {
  Vals<f32> bases;
  std::vector<Var<f32>> shifts;
  Var<bool> is_large = k_->var<bool>(false);
  for (const Row& row : rows_) {
    bases.push_back(base_for(row.peak));
    shifts.push_back(k_->var<f32>(-bases.back() * scale_log2_));
    is_large |= abs(shifts.back()) > kLargestShift;
  }
  k_->if_(is_large, [&] {
    Vals<f32> taken;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const Val<bool> is_own_large = abs(shifts[i]) > kLargestShift;
      taken.push_back(select(is_own_large, bases[i], 0.0F));
      shifts[i] = select(is_own_large, 0.0F, shifts[i]);
    }
    scores.map([&](const Var<f32>& score, int i, int /*j*/) {
      return score - taken[static_cast<std::size_t>(i)];
    });
  });

  for (std::size_t i = 0; i < rows_.size(); ++i) {
    for (int j = 0; j < scores.own_cols(); ++j) {
      Var<f32>& score = scores.own(static_cast<int>(i), j);
      score = exp2_approx(fma(score, scale_log2_, shifts[i]));
      rows_[i].sum += score;
    }
  }
}

void OnlineSoftmax::correct(Accumulator& results, const Correction& correction) {
  k_->if_(correction.is_needed, [&] { results.scale_rows(correction.factors); });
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

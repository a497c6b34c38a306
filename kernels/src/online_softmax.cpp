#include <cmath>
#include <numbers>
#include <ptxgen/kernels/online_softmax.hpp>

namespace ptxgen::kernels {
namespace {

/// One fma makes each exponent, as score × scale - peak × scale. The second product is rounded,
/// which past this size would be enough to matter.
constexpr f32 kLargestShift = 256;

}  // namespace

OnlineSoftmax::OnlineSoftmax(Builder& k, int own_rows, Arg<f32> scale)
    : k_(&k), scale_log2_(Val<f32>(scale) * std::numbers::log2e_v<f32>) {
  for (int i = 0; i < own_rows; ++i)
    rows_.push_back({k.var<f32>(-INFINITY, "peak"), k.var<f32>(0.0F, "total")});
}

void OnlineSoftmax::absorb(Accumulator& scores, Accumulator& results) {
  weigh(scores, [&](const Correction& correction) { correct(results, correction); });
}

OnlineSoftmax::Correction OnlineSoftmax::weigh(Accumulator& scores) {
  Correction correction = weigh(scores, [](const Correction& /*correction*/) {});
  // No sum is ever negative. But unless something depends on them here, the assembler moves the
  // exponentials past the caller's wait, and they overlap nothing. The vote lets it keep
  // descriptors in uniform registers.
  Var<f32> least = k_->var<f32>(0.0F);
  for (const Row& row : rows_) least = min(least, row.sum);
  k_->trap_if(k_->op<bool>("vote.sync.any.pred", least < 0.0F, ~0U));
  return correction;
}

OnlineSoftmax::Correction OnlineSoftmax::weigh(
    Accumulator& scores, const std::function<void(const Correction&)>& on_new_peaks) {
  Vals<f32> bases;
  Vals<f32> corrections;
  std::vector<Var<f32>> shifts;
  Var<bool> is_large = k_->var<bool>(false);
  Var<bool> has_risen = k_->var<bool>(false);
  for (int i = 0; i < scores.own_rows(); ++i) {
    Row& row = rows_.at(static_cast<std::size_t>(i));
    Var<f32> highest = k_->var<f32>(row.peak);
    for (int j = 0; j < scores.own_cols(); ++j) highest = max(highest, scores.own(i, j));
    const Val<f32> peak = warp_reduce(Reduce::Max, highest, Accumulator::kLanesPerRow);
    // A row with nothing in it yet must give weights of 0, not exp(-∞ + ∞).
    const Val<f32> base = bases.emplace_back(select(peak == -INFINITY, 0.0F, peak));
    const Val<f32> correction =
        corrections.emplace_back(exp2_approx((row.peak - base) * scale_log2_));
    has_risen |= peak != row.peak;
    row.peak = peak;
    row.sum *= correction;

    shifts.push_back(k_->var<f32>(-base * scale_log2_));
    is_large |= abs(shifts.back()) > kLargestShift;
  }

  Correction correction{corrections, has_risen};
  on_new_peaks(correction);
  k_->if_(is_large, [&] {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      for (int j = 0; j < scores.own_cols(); ++j) scores.own(static_cast<int>(i), j) -= bases[i];
      shifts[i] = 0.0F;
    }
  });

  for (std::size_t i = 0; i < rows_.size(); ++i) {
    for (int j = 0; j < scores.own_cols(); ++j) {
      Var<f32>& score = scores.own(static_cast<int>(i), j);
      score = exp2_approx(fma(score, scale_log2_, shifts[i]));
      rows_[i].sum += score;
    }
  }
  return correction;
}

void OnlineSoftmax::correct(Accumulator& results, const Correction& correction) {
  // The further along a row, the rarer a new peak is.
  k_->if_(correction.is_needed, [&] {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      for (int j = 0; j < results.own_cols(); ++j)
        results.own(static_cast<int>(i), j) *= correction.factors[i];
    }
  });
}

OnlineSoftmax::Total OnlineSoftmax::finish(int i) {
  const Row& row = rows_.at(static_cast<std::size_t>(i));
  const Val<f32> sum = warp_reduce(Reduce::Sum, row.sum, Accumulator::kLanesPerRow);
  const Val<bool> is_empty = sum == 0.0F;
  return {select(is_empty, 0.0F, rcp_approx(sum)),
          fma(row.peak, scale_log2_, log2_approx(sum)) * std::numbers::ln2_v<f32>, row.peak, sum};
}

}  // namespace ptxgen::kernels

#pragma once

#include <ptxgen/dsl.hpp>

namespace ptxgen::kernels {

/// A softmax over rows whose scores arrive a tile at a time, in a warp's accumulators.
///
/// Each row keeps a peak, which has the weight 1, and the sum of its weights so far. The peak rises
/// to the highest score only when a weight would pass 256, so most tiles rescale nothing. The
/// division by the sum, and the shuffles that gather it, wait until the end. No row's bits
/// depend on another's scores.
class OnlineSoftmax {
 public:
  /// The weights are exp(scale × score). The scale must be positive.
  OnlineSoftmax(Builder& k, int own_rows, Arg<f32> scale);

  /// Turns a tile of scores into weights, and scales what `results` has summed so far to match.
  void absorb(Accumulator& scores, Accumulator& results);

  /// What the results so far must be multiplied by, for each own row.
  struct Correction {
    Vals<f32> factors;
    Val<bool> is_needed;
  };
  // The two halves of absorb(), for a kernel whose results are still being summed during the first.
  Correction weigh(Accumulator& scores);
  void correct(Accumulator& results, const Correction& correction);

  struct Total {
    Val<f32> reciprocal;  ///< of the sum of the weights; 0 if every score was -∞
    Val<f32> log_sum_exp;
    /// Its two parts, which lose nothing to a large peak when softmaxes are joined.
    Val<f32> peak;
    Val<f32> sum;

    static Total of(const Val<f32>& peak, const Val<f32>& sum, const Val<f32>& scale);
    /// With one more logit in the sum. The parts stay as they are.
    Total with_sink(const Val<f32>& logit) const;
  };
  /// For one of the thread's own rows. Every lane of the warp must ask.
  Total finish(int i);

 private:
  struct Row {
    Var<f32> peak;
    Var<f32> sum;
  };

  /// Also gives what to add to each row's scaled scores to make its exponents.
  Correction raise_peaks(Accumulator& scores, std::vector<Var<f32>>& shifts);
  void exponentiate(Accumulator& scores, const std::vector<Var<f32>>& shifts);

  Builder* k_;
  Val<f32> scale_;
  Val<f32> scale_log2_;
  std::vector<Row> rows_;
};

}  // namespace ptxgen::kernels

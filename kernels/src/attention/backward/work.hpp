// What both main loops of the backward pass share.
//
// A block keeps a tile of one side, Q and dO or else K and V, and streams the other side past it:
//
//   S = first × firstᵀ     dP = second × secondᵀ     P = exp(S - lse)     dS = P × (dP - delta)
//   dQ or dK += dS × the streamed first             dV += P × the streamed second
#pragma once

#include <cmath>
#include <ptxgen/detail/training.hpp>

#include "attention/query_tile.hpp"

namespace ptxgen::kernels {

/// In the order in which arguments() passes them.
struct BackwardInputs {
  using Pass = AttentionBackwardSpec::Pass;

  /// What the statistics have for each query.
  enum Plane : std::uint8_t {
    kLevel,  ///< -log₂e × the log-sum-exp, or with totals, the log-sum-exp itself
    kDelta,
    kTotal,
  };
  static constexpr int kPlanes = 3;
  /// So many queries past the last have statistics that weigh nothing, which spares their loads a
  /// test.
  static constexpr int kPadding = 128;

  Builder& k;
  const AttentionBackwardSpec& spec;

  AttentionInputs forward{k, spec.forward, View::Access::Read};
  bool keeps_keys = spec.pass >= Pass::K;
  View statistics{
      k,
      "statistics",
      Type::F32,
      {forward.items(), forward.heads(), kPlanes, (forward.queries + (kPadding + 1)) & ~1U},
      spec.pass <= Pass::Totals ? View::Access::Written : View::Access::Read,
      8};
  /// dQ or dK, and dV.
  std::optional<View> from_slopes =
      gradient_if(spec.pass == Pass::Q || spec.pass == Pass::K || spec.pass == Pass::KV,
                  keeps_keys ? "dk" : "dq", spec.forward.head_dim);
  std::optional<View> from_weights =
      gradient_if(spec.pass >= Pass::V, "dv", value_dim(spec.forward));

  const View& kept(int which) const { return side(keeps_keys, which); }
  const View& streamed(int which) const { return side(!keeps_keys, which); }
  const View& side(bool is_of_keys, int which) const {
    if (is_of_keys) return which == 0 ? forward.k : forward.v;
    return which == 0 ? forward.q : forward.o;
  }

  static bool has_totals(const AttentionSpec& spec) {
    return spec.mask.value_or(Type::U8) != Type::U8;
  }
  bool has_totals() const { return has_totals(spec.forward); }
  f32 weightless_level() const { return has_totals() ? INFINITY : -INFINITY; }
  Global<f32> statistic(Plane plane, const Val<u32>& item, const Val<u32>& head,
                        const Val<u32>& query) const {
    return statistics.at({item, head, constant<u32>(int{plane}), query}).as<f32>();
  }
  std::optional<View> gradient_if(bool is_wanted, const char* name, int width) const;
};

/// One block's tile, and its steps.
class BackwardWork {
 public:
  /// Ends a block whose tile is past its sequence's end.
  BackwardWork(const BackwardInputs& in, int kept_rows, int streamed_rows);

  /// Where some rows begin, within the sequence.
  struct Place {
    Val<u32> head;
    Val<u32> row;
  };

  Place kept() const { return {tile_.first_head, tile_.first_row}; }
  const Val<u32>& steps() const { return steps_; }
  Place streamed(const Val<u32>& step) const;
  const Val<u32>& item() const { return tile_.sequence.item; }
  /// An array's rows from there, which end with the sequence.
  Window window(const View& array, bool is_kept, const Place& place) const;

  /// Turns S into P, for the kept rows from `first`. Gives the softcap's slope at each own element.
  Vals<f32> weigh(RegisterTile& scores, const Val<u32>& first, const Place& streamed) const;
  /// Turns dP into dS.
  void differentiate(RegisterTile& slopes, RegisterTile& weights, const Vals<f32>& of_softcap,
                     const Val<u32>& first, const Place& streamed) const;
  /// For the pass that adds up each query's weights.
  void store_totals(const RegisterTile& weights, const Vals<f32>& sums,
                    const Val<u32>& first) const;

  /// Has accumulators begin at what a gradient holds, if the pass adds to that.
  void begin(RegisterTile& sums, const View& gradient, const Val<u32>& first) const;
  void end(RegisterTile& sums, const View& gradient, const Val<u32>& first) const;

 private:
  QueryTile find(int kept_rows) const;
  KeyRange streamed_range() const;
  Vals<f32> of_own_rows(const RegisterTile& tile, const QueryTile& queries,
                        BackwardInputs::Plane plane) const;
  /// The queries of a tile of scores.
  QueryTile queries_of(const RegisterTile& scores, const Val<u32>& first,
                       const Place& streamed) const;

  const BackwardInputs* in_;
  int streamed_rows_;
  QueryTile tile_;
  KeyRange range_ = streamed_range();
  Val<u32> steps_in_head_ = count_pieces(cast<u32>(range_.end - range_.begin), streamed_rows_);
  Val<u32> steps_ = steps_in_head_ * (in_->keeps_keys ? in_->spec.forward.group : 1);
};

std::string entry_name(const AttentionBackwardSpec& spec);
/// A block for each tile of that many kept rows.
Builder::Grid backward_grid(const AttentionBackwardSpec& spec, int kept_rows);

Kernel differentiate_with_warps(const AttentionBackwardSpec& spec, Target target);
Kernel differentiate_with_wgmma(const AttentionBackwardSpec& spec, Target target);

}  // namespace ptxgen::kernels

#pragma once

#include <ptxgen/dsl.hpp>

#include "weights/layout.hpp"

namespace ptxgen::kernels {

/// Reads one row of a slice, and decodes it in registers. A Number is a Packed pair of `type` for
/// the tensor cores, or a Val<f32>, which is exact.
///
/// No integer is converted: a code is merged into the last places of a float, from which that
/// float's own value is then taken.
template <class Number, Space S>
class WeightDecoder {
 public:
  WeightDecoder(Builder& k, const WeightFormat& format, Type type, const Ptr<S, std::byte>& slice,
                const Val<u32>& row);

  /// All of a run, with the widest loads. It gives eight weights for each slot, which are those at
  /// SliceLayout::eight_in().
  std::vector<std::vector<Number>> whole_run(const Val<u32>& run) const;
  /// Columns 2 × quad and the next, of each eight of a run in order.
  std::vector<Number> pairs_of_run(int run, const Val<u32>& quad) const;

 private:
  struct Scaling {
    Number scale;
    Number bias;
    std::optional<Number> offset;
  };
  /// The words that hold one quad's four pairs. Their high bits begin at `high_place`.
  struct Quad {
    Vals<u32> low;
    std::optional<Val<u32>> high;
    int high_place;
  };

  Val<u32> field(std::size_t which, const Val<u32>& sixteen) const;
  /// That of a run's first two slots, and that of its last two.
  std::vector<Scaling> scalings_of(const Val<u32>& run) const;
  Scaling scaling_at(const Val<u32>& sixteen) const;
  void append_pair(std::vector<Number>& weights, const Quad& quad, int slot,
                   const Scaling& scaling) const;

  Builder& k_;
  const WeightFormat& format_;
  SliceLayout layout_;
  /// The 16-bit float that codes are merged into.
  Type carrier_;
  Ptr<S, std::byte> slice_;
  Val<u32> row_;
};

}  // namespace ptxgen::kernels

// Loads and stores whose lanes' places are known. None is a gather, and none touches a byte that no
// lane asks for.
#pragma once

#include "cpu/translate/body.hpp"
#include "cpu/translate/trace.hpp"

namespace ptxgen::cpu::jit {

/// One vector's part of a footprint. Every vector of the body must have the same lanes in it.
class Moves {
 public:
  /// A shuffle's footprint is in the home at `home`.
  Moves(Body& body, const Trace& trace, const Footprint& footprint, u32 home = 0);

  /// Each word of the access. Other lanes, and bits beyond a narrow access, are left meaningless.
  std::vector<Ref> load() const;
  void store(std::span<const Ref> words) const;

 private:
  /// The places of the equal pieces that make up a vector. None for a piece that does not matter.
  struct Pieces {
    std::vector<std::optional<Memory>> places;
    u32 bytes;

    /// Joins neighbours in memory, while all pairs are such.
    void merge();
  };

  /// From each of some lanes, `bytes` that are `offset` into its access.
  Pieces pieces_of(std::initializer_list<unsigned> lanes, u32 bytes, u32 offset = 0) const;
  Ref gather(Pieces pieces) const;
  void scatter(Pieces pieces, Ref vector) const;
  void prefetch() const;
  Ref load_narrow() const;
  void store_narrow(Ref word) const;
  std::array<Ref, 4> transposed(std::span<const Ref> rows) const;

  Body& body_;
  u32 bytes_;
  bool is_stream_;  ///< global memory, with no gap between lanes
  std::array<std::optional<Memory>, kVectorLanes> places_;
};

}  // namespace ptxgen::cpu::jit

#pragma once

#include <ptxgen/dsl/roles.hpp>
#include <ptxgen/tile/register_tile.hpp>

namespace ptxgen {

/// Split-K inside one launch: several blocks each compute a part of a tile, and the last to finish
/// combines them.
///
/// No block waits for another, so none need be resident. The parts are combined in the order of
/// their numbers, so the result has the same bits whichever block is last.
///
/// The blocks that share a tile have a *meeting*, numbered from 0, with a ticket counter of its
/// own. With a consumer given, it is that warpgroup of each block that takes part.
class Split {
 public:
  /// What one call takes.
  struct Needs {
    u32 parts = 1;  ///< of each tile
    std::size_t meetings = 0;
    std::size_t floats = 0;  ///< of scratch()
  };
  using HasRow = std::function<Val<bool>(int i)>;

  /// Declares the inputs `splits`, `tickets` and `parts`, which must be the kernel's last. A prefix
  /// keeps their names apart from others.
  explicit Split(Builder& k, const std::string& prefix = "");
  /// The finished kernel, with those three inputs supplied from each call's workspace.
  static Kernel supply(Kernel kernel, std::function<Needs(const Call&)> needs);

  const Val<u32>& parts() const { return parts_; }
  const Global<f32>& scratch() const { return scratch_; }

  /// Call it once this part is in scratch(). It is true for the last to arrive, which may then read
  /// every part. All the threads must take part.
  Val<bool> arrive(Arg<u32> meeting, const Consumer* consumer = nullptr) const;
  /// Stores a part, arrives, and gives the last the sum of all. That takes a float for each element
  /// of each thread, part and meeting. Own rows that `has_row` denies are left out.
  Val<bool> add_up(RegisterTile& sums, const HasRow& has_row, Arg<u32> meeting, Arg<u32> part,
                   const Consumer* consumer = nullptr) const;

 private:
  Builder* k_;
  Val<u32> parts_;
  Global<u32> tickets_;
  Global<f32> scratch_;
  Shared<u32> drawn_;
};

}  // namespace ptxgen

#pragma once

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// A run of independent `mma.m16n8k16` that share fragments, as the tile of any fast kernel does.
/// Each fragment is widened once, and the sums go through the kernel that `wgmma` uses. The steps
/// stay as they are, for lanes that have diverged and for the profiler.
class MmaRun {
 public:
  /// Gives one to each step that begins such a run.
  static void find_all(std::span<Step> steps);

  explicit MmaRun(Type element) : element_(element) {}

  u32 steps() const { return steps_; }
  /// Has the effect of the steps, bit for bit. False, with none, unless the lanes are whole warps.
  bool take(Group& group, LaneMask lanes) const;

 private:
  /// The products that share a fragment of A.
  struct Band {
    std::array<u32, 4> a;
    std::array<std::vector<Panel::Column>, 2> columns;  ///< of its upper and its lower rows
  };

  /// False if there is no room.
  bool add(const Step& mma);

  Type element_;
  u32 steps_ = 0;
  std::vector<std::array<u32, 2>> b_;
  std::vector<Band> bands_;
};

}  // namespace ptxgen::cpu

// Common runs of steps, done at once. The steps stay as they are, for a group that has diverged,
// for a branch into their middle, for the profiler, and to report any fault.
#pragma once

#include <memory>

#include "cpu/code.hpp"

namespace ptxgen::cpu {

class Shortcut {
 public:
  virtual ~Shortcut() = default;

  /// Has the effect of the steps, bit for bit, for all of the group's live lanes. Or else it does
  /// nothing, and returns false.
  virtual bool take(Group& group) const = 0;
};

/// Gives a shortcut to each step that begins a run for which there is one.
void add_shortcuts(Code& code, const Simd& simd);

/// A shortcut through the first few of some steps; or none, and no steps.
struct Match {
  std::shared_ptr<const Shortcut> shortcut;
  std::size_t steps = 0;
};

/// A load of 32-bit registers that no other thread watches, at a modest offset.
bool is_plain_load(const Step& step);
bool is_plain_fma(const Step& step);
bool has_same_base(const Address& a, const Address& b);

// The kinds of shortcut. None of the steps that these are given has a guard.
Match match_arithmetic(std::span<const Step> steps);
Match match_shuffle(std::span<const Step> steps);
Match match_dot_product(std::span<const Step> steps);
Match match_outer_product(std::span<const Step> steps);
Match match_tile_of_sums(std::span<const Step> steps);

}  // namespace ptxgen::cpu

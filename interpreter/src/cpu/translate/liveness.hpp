#pragma once

#include <map>
#include <set>

#include "cpu/code.hpp"

namespace ptxgen::cpu::jit {

/// Calls `visit` with each slot whose value before a step may matter to it.
template <class Visit>
void for_each_source(const Step& step, bool overwrites, Visit visit) {
  if (step.guard) visit(step.guard);
  for (const Slot slot : step.in) visit(slot);
  for (const Address& address : step.addresses) {
    if (address.base) visit(address.base);
  }
  if (overwrites) return;
  for (const Slot slot : step.out) visit(slot);
}

/// Whether a step that a thread passes is sure to have replaced all its results.
bool overwrites_results(const Step& step);

/// Says which registers a thread may still read. Only those need leave a trace.
class Liveness {
 public:
  explicit Liveness(const Code& code);

  /// Those of some slots, given by their offsets, that are live before a step.
  std::vector<u32> live_at(u32 pc, const std::vector<u32>& offsets) const;

 private:
  using Set = std::vector<u64>;

  u32 number_of(u32 offset) const { return numbers_.at(offset); }
  Set before(u32 pc) const;

  const Code& code_;
  std::unordered_map<u32, u32> numbers_;  ///< of the slots that some step writes
  /// At the first step of each basic block. Empty if the code is too large to analyse.
  std::map<u32, Set> blocks_;
  /// The accumulators of `wgmma`, which it reads long after its step.
  std::set<u32> lasting_;
};

}  // namespace ptxgen::cpu::jit

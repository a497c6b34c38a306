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
  enum class Need : u8 {
    None,
    Number,  ///< only as an f32, so that one NaN is as good as another
    Bits,
  };

  explicit Liveness(const Code& code);

  /// What is needed before a step of some slots that steps write, given by their offsets.
  std::vector<Need> needs_at(u32 pc, std::span<const u32> offsets) const;

 private:
  using Needs = std::vector<Need>;

  Needs before(u32 pc) const;
  void go_back(const Step& step, Needs& needs) const;

  const Code& code_;
  std::unordered_map<u32, u32> numbers_;  ///< of the slots that some step writes
  /// At the first step of each block. Empty if the code is too large to analyse.
  std::map<u32, Needs> blocks_;
  /// What is updated in place: the accumulators of `wgmma`, which it reads long after its step.
  std::set<u32> lasting_;
};

}  // namespace ptxgen::cpu::jit

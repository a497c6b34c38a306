#include "cpu/steering.hpp"

#include <algorithm>

#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Effect;

/// Whether its sources matter only by way of its results.
bool only_computes(const Step& step) {
  if (step.is_implicit) return true;
  const Effect effects = step.instruction->form->effects;
  return effects == Effect::None || effects == Effect::Hint;
}

}  // namespace

Steering::Steering(const Code& code, const std::function<bool(const Step&)>& is_included) {
  for (u32 pc = 0; pc < code.steps.size(); ++pc) {
    if (is_included(code.steps[pc])) before_[pc] = {};
  }
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (auto& [pc, known] : before_) {
      const std::size_t count = known.size();
      known.merge(work_out(code.steps[pc], pc));
      has_grown |= known.size() != count;
    }
  }
}

Steering::Registers Steering::registers_at(u32 pc) const {
  const auto found = before_.find(pc);
  return found != before_.end() ? found->second : Registers();
}

Steering::Registers Steering::work_out(const Step& step, u32 pc) {
  Registers live = registers_at(pc + 1);
  if (step.flow == Step::Flow::Branch) {
    if (!step.guard) live.clear();
    live.merge(registers_at(step.number));
  }
  const bool is_needed = std::any_of(step.out.begin(), step.out.end(),
                                     [&](Slot result) { return live.contains(result.offset); });
  if (only_computes(step) && !is_needed) return live;
  // A timer is read by a step that the decoder adds.
  depends_on_time_ |= step.is_implicit;

  if (!step.guard) {
    for (const Slot result : step.out) live.erase(result.offset);
  }
  const auto add = [&](Slot source) {
    if (source) live.emplace(source.offset, source.bytes());
  };
  add(step.guard);
  add(step.members);
  for (const Slot source : step.in) add(source);
  for (const Address& address : step.addresses) add(address.base);
  return live;
}

}  // namespace ptxgen::cpu

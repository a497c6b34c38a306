#include "cpu/translate/liveness.hpp"

#include "isa/table.hpp"

namespace ptxgen::cpu::jit {
namespace {

using Flow = Step::Flow;

/// Blocks times slots, and sweeps over them. Past either, every register counts as live.
constexpr std::size_t kMostBits = std::size_t{1} << 26;
constexpr int kMostSweeps = 16;

}  // namespace

bool overwrites_results(const Step& step) {
  if (step.guard || step.is_implicit || step.is_hoisted) return false;
  if (step.flow != Flow::Straight && step.flow != Flow::WholeWarp && step.flow != Flow::Members)
    return false;
  const auto& rules = step.instruction->form->operands;
  return std::none_of(rules.begin(), rules.end(), [](const isa::OperandRule& rule) {
    return rule.is_read() && rule.is_written();
  });
}

Liveness::Liveness(const Code& code) : code_(code) {
  std::set<u32> firsts{0};
  for (const Step& step : code.steps) {
    for (const Slot slot : step.out) {
      numbers_.try_emplace(slot.offset, static_cast<u32>(numbers_.size()));
      if (step.operation.op == isa::Op::Wgmma) lasting_.insert(slot.offset);
    }
    if (step.flow == Flow::Branch) firsts.insert(step.number);
  }
  if (firsts.size() * numbers_.size() > kMostBits) return;
  for (const u32 first : firsts) blocks_[first].resize(ceil_div<std::size_t>(numbers_.size(), 64));
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    bool has_grown = false;
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      Set live = before(block->first);
      has_grown |= live != block->second;
      block->second = std::move(live);
    }
    if (!has_grown) return;
  }
  blocks_.clear();
}

Liveness::Set Liveness::before(u32 pc) const {
  const auto next = blocks_.upper_bound(pc);
  Set live = next != blocks_.end() ? next->second : Set(blocks_.begin()->second.size());
  for (std::size_t i = next != blocks_.end() ? next->first : code_.steps.size(); i-- > pc;) {
    const Step& step = code_.steps[i];
    if (step.is_hoisted) continue;
    if (!step.guard && (step.flow == Flow::Branch || step.flow == Flow::Exit))
      std::fill(live.begin(), live.end(), 0);
    if (step.flow == Flow::Jump) std::fill(live.begin(), live.end(), ~u64{0});
    if (step.flow == Flow::Branch) {
      std::transform(live.begin(), live.end(), blocks_.at(step.number).begin(), live.begin(),
                     std::bit_or());
    }
    const bool overwrites = overwrites_results(step);
    for (const Slot slot : step.out) {
      const u32 number = number_of(slot.offset);
      live[number / 64] &= ~(u64{overwrites} << number % 64);
    }
    // A result that is only perhaps written stays live if it was, and no more.
    for_each_source(step, /*overwrites=*/true, [&](Slot slot) {
      if (const auto found = numbers_.find(slot.offset); found != numbers_.end())
        live[found->second / 64] |= u64{1} << found->second % 64;
    });
  }
  return live;
}

std::vector<u32> Liveness::live_at(u32 pc, const std::vector<u32>& offsets) const {
  if (blocks_.empty()) return offsets;
  const Set live = before(pc);
  std::vector<u32> found;
  std::copy_if(offsets.begin(), offsets.end(), std::back_inserter(found), [&](u32 offset) {
    const u32 number = number_of(offset);
    return (live[number / 64] >> number % 64 & 1) != 0 || lasting_.contains(offset);
  });
  return found;
}

}  // namespace ptxgen::cpu::jit

#include "cpu/translate/liveness.hpp"

#include "isa/table.hpp"

namespace ptxgen::cpu::jit {
namespace {

using Flow = Step::Flow;
using isa::Op;

/// Branches and blocks times slots, and sweeps over them. Past either, every register counts as
/// live.
constexpr std::size_t kMostNeeds = std::size_t{1} << 24;
constexpr int kMostSweeps = 16;
/// A question costs a walk to the end of a block.
constexpr u32 kLongestBlock = 1024;

bool updates_results(const Step& step) {
  const auto& rules = step.instruction->form->operands;
  return std::any_of(rules.begin(), rules.end(), [](const isa::OperandRule& rule) {
    return rule.is_read() && rule.is_written();
  });
}

bool computes_with_floats(const Step& step) {
  constexpr std::array kOps{Op::Add, Op::Sub, Op::Mul, Op::Fma, Op::Div, Op::Min, Op::Max, Op::Ex2};
  return step.is_arithmetic && step.operation.format == isa::Mod::F32 &&
         is_ordinary(step.operation) &&
         std::find(kOps.begin(), kOps.end(), step.operation.op) != kOps.end();
}

}  // namespace

bool overwrites_results(const Step& step) {
  if (step.guard || step.is_implicit || step.is_hoisted) return false;
  if (step.flow != Flow::Straight && step.flow != Flow::WholeWarp && step.flow != Flow::Members)
    return false;
  return !updates_results(step);
}

Liveness::Liveness(const Code& code) : code_(code) {
  std::set<u32> firsts;
  std::size_t turns = 0;
  for (const Step& step : code.steps) {
    for (const Slot slot : step.out) {
      numbers_.try_emplace(slot.offset, static_cast<u32>(numbers_.size()));
      if (!step.is_implicit && updates_results(step)) lasting_.insert(slot.offset);
    }
    if (code.site_of(step) % kLongestBlock == 0) firsts.insert(code.site_of(step));
    if (step.flow == Flow::Branch || step.flow == Flow::Jump || step.flow == Flow::Exit) ++turns;
    if (step.flow == Flow::Branch) firsts.insert(step.number);
  }
  if ((firsts.size() + turns) * numbers_.size() > kMostNeeds) return;
  for (const u32 first : firsts) blocks_[first].resize(numbers_.size());
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    bool has_grown = false;
    for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
      Needs live = before(block->first);
      has_grown |= live != block->second;
      block->second = std::move(live);
    }
    if (!has_grown) return;
  }
  blocks_.clear();
}

void Liveness::go_back(const Step& step, Needs& needs) const {
  if (!step.guard && (step.flow == Flow::Branch || step.flow == Flow::Exit))
    std::fill(needs.begin(), needs.end(), Need::None);
  if (step.flow == Flow::Jump) std::fill(needs.begin(), needs.end(), Need::Bits);
  if (step.flow == Flow::Branch) {
    std::transform(needs.begin(), needs.end(), blocks_.at(step.number).begin(), needs.begin(),
                   [](Need a, Need b) { return std::max(a, b); });
  }
  const bool is_copy = step.operation.op == Op::Mov && step.is_arithmetic && step.in.size() == 1 &&
                       step.out.size() == 1 && step.out[0].bits == 32;
  const Need of_sources = is_copy ? std::max(needs[numbers_.at(step.out[0].offset)], Need::Number)
                          : computes_with_floats(step) ? Need::Number
                                                       : Need::Bits;
  if (overwrites_results(step)) {
    for (const Slot slot : step.out) needs[numbers_.at(slot.offset)] = Need::None;
  }
  // A result that is only perhaps written stays live if it was, and no more.
  for_each_source(step, /*overwrites=*/true, [&](Slot slot) {
    if (const auto found = numbers_.find(slot.offset); found != numbers_.end())
      needs[found->second] = std::max(needs[found->second], of_sources);
  });
}

Liveness::Needs Liveness::before(u32 pc) const {
  const auto next = blocks_.upper_bound(pc);
  Needs needs = next != blocks_.end() ? next->second : Needs(numbers_.size());
  for (std::size_t i = next != blocks_.end() ? next->first : code_.steps.size(); i-- > pc;) {
    if (!code_.steps[i].is_hoisted) go_back(code_.steps[i], needs);
  }
  return needs;
}

std::vector<Liveness::Need> Liveness::needs_at(u32 pc, std::span<const u32> offsets) const {
  Needs wanted(offsets.size(), Need::Bits);
  if (blocks_.empty()) return wanted;
  const Needs all = before(pc);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    if (!lasting_.contains(offsets[i])) wanted[i] = all[numbers_.at(offsets[i])];
  }
  return wanted;
}

}  // namespace ptxgen::cpu::jit

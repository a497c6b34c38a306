#include "ordering/mma_registers.hpp"

namespace ptxgen::validator {

void keep_mma_registers(std::span<RegisterUse> uses, std::size_t count) {
  std::vector<std::vector<const RegisterUse*>> moves(count);
  std::vector<const RegisterUse*> open;
  const auto for_each_register = [](const RegisterUse& use, auto visit) {
    std::for_each(use.reads.begin(), use.reads.end(), visit);
    std::for_each(use.writes.begin(), use.writes.end(), visit);
  };
  for (const RegisterUse& use : uses) {
    if (use.role == RegisterUse::Role::Mma) open.push_back(&use);
    if (use.role == RegisterUse::Role::Move)
      for_each_register(use, [&](u32 reg) { moves[reg].push_back(&use); });
  }
  std::vector<bool> is_kept(count);
  while (!open.empty()) {
    const RegisterUse& use = *open.back();
    open.pop_back();
    for_each_register(use, [&](u32 reg) {
      if (!is_kept[reg]) open.insert(open.end(), moves[reg].begin(), moves[reg].end());
      is_kept[reg] = true;
    });
  }
  for (RegisterUse& use : uses) {
    for (std::vector<u32>* registers : {&use.reads, &use.writes})
      std::erase_if(*registers, [&](u32 reg) { return !is_kept[reg]; });
  }
}

void MmaRegisters::restart(std::size_t count) {
  states_.assign(count, {});
  fences_ = 0;
}

std::optional<MmaRegisters::Hazard> MmaRegisters::use(const RegisterUse& use, u32 site,
                                                      const Order& order, Lanes lanes) {
  using enum Hazard::Kind;
  const Time finished = order.finished(Queue::Mmas, lanes.warp, lowest_lane(lanes.mask));
  const bool is_move = use.role == RegisterUse::Role::Move;
  std::optional<Hazard> hazard;
  const auto check = [&](Hazard::Kind kind, u32 reg, Event mma) {
    if (!hazard && mma.time > finished) hazard = {kind, reg, mma.site};
  };

  State written{.is_copy = true, .access = is_move ? Event{} : Event{fences_ + 1, site}};
  for (const u32 reg : use.reads) {
    State& state = states_[reg];
    if (is_move) {
      written.result = std::max(written.result, state.result);
      written.access = std::max(written.access, state.access);
      continue;
    }
    check(ReadsAccumulator, reg, state.result);
    if (state.result.time != 0 && use.role != RegisterUse::Role::Mma) state.access = written.access;
  }
  if (use.role == RegisterUse::Role::Mma) {
    const auto unfenced = issue(use, {order.issued(Queue::Mmas, lanes.warp) + 1, site});
    return hazard ? hazard : unfenced;
  }
  for (const u32 reg : use.writes) {
    State& state = states_[reg];
    if (!is_move && !state.is_copy) check(WritesAccumulator, reg, state.result);
    check(WritesOperand, reg, state.reader);
    state = written;
  }
  return hazard;
}

std::optional<MmaRegisters::Hazard> MmaRegisters::issue(const RegisterUse& use, Event mma) {
  std::optional<Hazard> hazard;
  for (const std::vector<u32>* registers : {&use.writes, &use.reads}) {
    for (const u32 reg : *registers) {
      const Event access = states_[reg].access;
      if (!hazard && (access.time > fences_ || fences_ == 0))
        hazard = {Hazard::Kind::Unfenced, reg, fences_ == 0 ? mma.site : access.site};
    }
  }
  for (const u32 reg : use.reads) states_[reg].reader = mma;
  for (const u32 reg : use.writes) states_[reg] = {.result = mma};
  return hazard;
}

}  // namespace ptxgen::validator

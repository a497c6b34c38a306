#include "cpu/translate/translation.hpp"

#include "cpu/steps/addressing.hpp"
#include "cpu/steps/mma_run.hpp"
#include "cpu/translate/executable.hpp"

namespace ptxgen::cpu::jit {

std::unique_ptr<Translation> Translation::of(const Trace& trace, const Occasion& occasion) {
  // A run is the passes up to a call, and the last is those after all the calls.
  Pool pool;
  std::vector<std::vector<Pass>> runs(trace.calls.size() + 1);
  std::size_t run = 0;
  for (auto first = trace.effects.begin(); first != trace.effects.end();) {
    const u32 pass = first->pass;
    const auto end = std::find_if(first, trace.effects.end(),
                                  [pass](const Effect& effect) { return effect.pass != pass; });
    while (run < trace.calls.size() && trace.calls[run].after_pass < pass) ++run;
    runs[run].push_back(compile_pass(trace, {std::exchange(first, end), end}, pool));
  }
  MachineCode code;
  if constexpr (kHasBackend) code = assemble(trace, runs, pool);

  auto made = std::make_unique<Translation>();
  made->code_ = make_executable(code.bytes);
  if (!made->code_) return nullptr;
  const auto function_at = [&](std::size_t offset) {
    return reinterpret_cast<Function>(made->code_.get() + offset);
  };
  made->occasion_ = occasion;
  made->end_ = trace.end;
  made->furthest_ = trace.furthest;
  made->takes_turn_ = trace.takes_turn;
  made->has_copies_ = std::any_of(trace.calls.begin(), trace.calls.end(),
                                  [](const Call& call) { return call.copies != nullptr; });
  made->steps_ = trace.steps;
  made->barriers_ = trace.barriers;
  made->frame_bytes_ = code.frame_bytes;
  made->check_settled_ = function_at(code.check_settled);
  made->check_ = function_at(code.check);
  made->ranges_ = trace.ranges;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    made->stages_.push_back({runs[i].empty() ? nullptr : function_at(code.runs[i]),
                             i < trace.calls.size() ? trace.calls[i] : Call{}});
  }
  made->pool_ = allocate_filled(pool.bytes().size(), 0);
  std::memcpy(made->pool_.get(), pool.bytes().data(), pool.bytes().size());
  return made;
}

bool Translation::suits(Group& group) const {
  return check_settled_(group.cluster().frame(frame_bytes_), group.registers(), pool_.get());
}

bool Translation::locate_ranges(Group& group, u64* cells) const {
  for (const Range& range : ranges_) {
    const u64 first = *cells + static_cast<u64>(range.first);
    const auto bytes = static_cast<u64>(range.end - range.first);
    const Region region = region_of({range.space, first}, group, 0, bytes, range.access);
    if (!region.allows(first, bytes, range.access)) return false;
    *cells++ += reinterpret_cast<u64>(region.host) - region.address;
  }
  return true;
}

void Translation::interpret(std::span<const Step> steps, Group& group) const {
  const LaneMask lanes = occasion_.lanes;
  if (steps.size() > 1 && steps.front().mma_run->take(group, lanes)) return;
  for (const Step& step : steps) {
    const Party party{&step, step.guard ? lanes & group.predicate(step.guard) : lanes};
    if (step.flow == Step::Flow::Members) {
      step.exchange({&party, 1}, group);
    } else if (party.lanes) {
      step.action(step, group, party.lanes);
    }
  }
}

bool Translation::run(Group& group, u32& pc) const {
  std::byte* const frame = group.cluster().frame(frame_bytes_);
  auto* const cells = reinterpret_cast<u64*>(frame);
  if (!check_(frame, group.registers(), pool_.get()) || !locate_ranges(group, cells)) return false;
  if (has_copies_ && !group.async_copies().has_room_for(stages_.size())) return false;
  if (takes_turn_) group.take_turn();
  for (const auto& [function, call] : stages_) {
    if (function != nullptr) function(frame, group.registers(), pool_.get());
    if (call.copies) {
      group.async_copies().start(*call.copies, host_pointer(cells[call.to]),
                                 host_pointer(cells[call.from]));
    } else if (!call.steps.empty()) {
      interpret(call.steps, group);
    }
  }
  pc = end_;
  group.count_steps(steps_);
  group.cluster().events += barriers_;
  return true;
}

}  // namespace ptxgen::cpu::jit

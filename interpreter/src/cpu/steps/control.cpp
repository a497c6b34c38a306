// Jumps, calls and the stack.
#include <fmt/format.h>

#include <algorithm>

#include "cpu/print.hpp"
#include "cpu/steps/addressing.hpp"
#include "cpu/steps/steps.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;
using Bytes = std::vector<std::byte>;

u32 index_of(const Step& step, const Group& group) {
  return static_cast<u32>(&step - group.code().steps.data());
}

/// Takes room on a lane's stack, and returns its address.
u32 push(const Step& step, Group& group, unsigned lane, u64 bytes, u64 alignment) {
  const u64 limit = group.code().frame_bytes + group.code().stack_bytes;
  u32& top = group.stack(lane).top;
  const u64 address = round_up<u64>(top, alignment);
  if (bytes > limit || address + bytes > limit) {
    group.fault(step, lane,
                {rule::kStackOverflow, fmt::format("its stack of {} bytes overflows, {} calls deep",
                                                   limit, group.stack(lane).frames.size())});
  }
  top = static_cast<u32>(address + bytes);
  return static_cast<u32>(address);
}

std::byte* in_frame(const Step& call, const Place& place, const Group& group, unsigned lane) {
  return resolve(call, {Space::Local, group.get(place.slot, lane) + *place.frame_offset}, group,
                 lane, place.bytes, 1, Access::Write);
}

/// The values in some places, one after another.
void gather(const Step& call, std::span<const Place> places, const Group& group, unsigned lane,
            Bytes& values) {
  values.clear();
  for (const Place& place : places) {
    const u64 bits = group.get(place.slot, lane);
    const std::byte* from = place.frame_offset ? in_frame(call, place, group, lane)
                                               : reinterpret_cast<const std::byte*>(&bits);
    values.insert(values.end(), from, from + place.bytes);
  }
}

/// Hands values that were gathered from one list of places to another, of the same length.
void scatter(const Step& call, const Bytes& values, std::span<const Place> from,
             std::span<const Place> to, const Group& group, unsigned lane) {
  const std::byte* value = values.data();
  for (std::size_t i = 0; i < to.size(); value += from[i++].bytes) {
    const u32 bytes = std::min(from[i].bytes, to[i].bytes);
    if (to[i].frame_offset) {
      std::copy_n(value, bytes, in_frame(call, to[i], group, lane));
    } else {
      u64 bits = 0;
      std::memcpy(&bits, value, bytes);
      group.set(to[i].slot, lane, bits);
    }
  }
}

const Routine& callee_of(const Step& step, const CallSite& site, const Group& group,
                         unsigned lane) {
  const u64 address = group.get(site.callee, lane);
  const auto found = group.code().routines.find(address);
  if (found == group.code().routines.end())
    group.fault(step, lane, fmt::format("it calls 0x{:x}, where there is no function", address));
  const Routine& callee = found->second;
  if (site.arguments.size() != callee.parameters.size() ||
      site.results.size() > callee.results.size()) {
    group.fault(step, lane,
                fmt::format("it calls {}, which has another signature", callee.function->name));
  }
  return callee;
}

/// The functions that the driver provides.
class Builtins {
 public:
  Builtins(const Step& step, const CallSite& site, Group& group, unsigned lane)
      : step_(step), site_(site), group_(group), lane_(lane) {}

  void print() const {
    u64 next = argument(1);
    s32 count = 0;
    const auto next_argument = [&](u32 bytes) {
      next = round_up<u64>(next, bytes) + bytes;
      ++count;
      u64 value = 0;
      std::memcpy(&value, read(next - bytes, bytes), bytes);
      return value;
    };
    const auto text = [this](u64 address, std::size_t limit) { return text_at(address, limit); };
    if (argument(0) == 0) {
      count = -1;
    } else {
      group_.job().print(format_like_printf(text_at(argument(0)), {next_argument, text}));
    }
    const auto* result = reinterpret_cast<const std::byte*>(&count);
    const Place counted{{}, sizeof count};
    scatter(step_, {result, result + sizeof count}, {&counted, 1},
            std::span(site_.results).first(site_.results.empty() ? 0 : 1), group_, lane_);
  }

  [[noreturn]] void fail_assertion() const {
    const u64 function = argument(3);
    group_.fault(step_, lane_,
                 {rule::kTrap, fmt::format("the assertion `{}` failed at {}:{}{}",
                                           text_at(argument(0)), text_at(argument(1)), argument(2),
                                           function != 0 ? ", in " + text_at(function) : "")});
  }

 private:
  u64 argument(std::size_t index) const {
    Bytes bytes;
    gather(step_, {&site_.arguments[index], 1}, group_, lane_, bytes);
    bytes.resize(sizeof(u64));
    u64 value = 0;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  const std::byte* read(u64 address, u32 bytes) const {
    return resolve(step_, Pointer::generic(address), group_, lane_, bytes, 1, Access::Read);
  }

  std::string text_at(u64 address, std::size_t limit = SIZE_MAX) const {
    std::string text;
    for (; text.size() < limit && *read(address, 1) != std::byte{0}; ++address)
      text += static_cast<char>(*read(address, 1));
    return text;
  }

  const Step& step_;
  const CallSite& site_;
  Group& group_;
  unsigned lane_;
};

void call(const Step& step, Group& group, LaneMask lanes, PerLane<u32>& targets) {
  const CallSite& site = group.code().calls[step.number];
  Bytes values;
  for (const unsigned lane : lanes) {
    const Routine& callee = callee_of(step, site, group, lane);
    if (callee.builtin != Routine::Builtin::None) {
      const Builtins builtins(step, site, group, lane);
      callee.builtin == Routine::Builtin::Print ? builtins.print() : builtins.fail_assertion();
      targets[lane] = index_of(step, group) + 1;
      continue;
    }
    gather(step, site.arguments, group, lane, values);
    CallStack& stack = group.stack(lane);
    stack.frames.push_back({&step, &callee, stack.top});
    const u32 frame = push(step, group, lane, callee.stack_bytes(), callee.frame_alignment);
    for (const Slot slot : callee.saved) stack.saved.push_back(group.get(slot, lane));
    for (const auto& [slot, offset] : callee.frame_addresses) group.set(slot, lane, frame + offset);
    scatter(step, values, site.arguments, callee.parameters, group, lane);
    targets[lane] = callee.first_step;
  }
}

void go_back(const Step& /*step*/, Group& group, LaneMask lanes, PerLane<u32>& targets) {
  Bytes values;
  for (const unsigned lane : lanes) {
    CallStack& stack = group.stack(lane);
    const auto [call, callee, caller_top] = stack.frames.back();
    gather(*call, callee->results, group, lane, values);
    for (auto slot = callee->saved.rbegin(); slot != callee->saved.rend(); ++slot) {
      group.set(*slot, lane, stack.saved.back());
      stack.saved.pop_back();
    }
    stack.frames.pop_back();
    stack.top = caller_top;
    scatter(*call, values, callee->results, group.code().calls[call->number].results, group, lane);
    targets[lane] = index_of(*call, group) + 1;
  }
}

void branch_by_index(const Step& step, Group& group, LaneMask lanes, PerLane<u32>& targets) {
  const std::vector<u32>& table = group.code().jump_tables[step.number];
  for (const unsigned lane : lanes) {
    const u64 index = group.get(step.in[0], lane);
    if (index >= table.size())
      group.fault(step, lane, fmt::format("it takes branch {} of {}", index, table.size()));
    targets[lane] = table[index];
  }
}

void allocate(const Step& step, Group& group, LaneMask lanes) {
  const u64 alignment = std::max<u64>(step.number, 8);
  for (const unsigned lane : lanes)
    group.set(step.out[0], lane, push(step, group, lane, group.get(step.in[0], lane), alignment));
}

void save_stack(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) group.set(step.out[0], lane, group.stack(lane).top);
}

void restore_stack(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const u64 top = group.get(step.in[0], lane);
    if (top > group.stack(lane).top)
      group.fault(step, lane, fmt::format("0x{:x} is above the top of its stack", top));
    // Giving up the frame of a call would let recursion go on without end.
    const std::vector<CallStack::Frame>& frames = group.stack(lane).frames;
    if (!frames.empty() && top < frames.back().caller_top + frames.back().routine->stack_bytes())
      group.fault(step, lane, fmt::format("0x{:x} is below what its function may give back", top));
    group.stack(lane).top = static_cast<u32>(top);
  }
}

void trap(const Step& step, Group& group, LaneMask lanes) {
  group.fault(step, lanes.lowest(),
              {rule::kTrap, step.operation.op == Op::Trap ? "the kernel trapped"
                                                          : "the kernel hit a breakpoint"});
}

void jump_by(Step& step, Jumper jump) {
  step.flow = Step::Flow::Jump;
  step.jump = jump;
}

}  // namespace

void implement_control(Step& step) {
  switch (step.operation.op) {
    case Op::Bra: step.flow = Step::Flow::Branch; break;
    case Op::BrxIdx: jump_by(step, branch_by_index); break;
    case Op::Call: jump_by(step, call); break;
    case Op::Ret: jump_by(step, go_back); break;
    case Op::Exit: step.flow = Step::Flow::Exit; break;
    case Op::Alloca: step.action = allocate; break;
    case Op::Stacksave: step.action = save_stack; break;
    case Op::Stackrestore: step.action = restore_stack; break;
    default: step.action = trap;
  }
}

Step implicit_return(bool is_entry) {
  Step step;
  step.is_implicit = true;
  step.operation.op = is_entry ? Op::Exit : Op::Ret;
  implement_control(step);
  return step;
}

}  // namespace ptxgen::cpu

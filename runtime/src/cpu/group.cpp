#include "cpu/group.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

#include "cpu/host.hpp"

namespace ptxgen::cpu {
namespace {

std::string text_of(Dim3 at) { return fmt::format("({},{},{})", at.x, at.y, at.z); }

/// A line of the text, without its indentation.
std::string_view line_of(std::string_view text, int line) {
  for (; line > 1 && !text.empty(); --line) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1);
    text.remove_prefix(end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
  }
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  constexpr std::size_t kLongest = 200;
  return text.substr(0, std::min(text.find_first_of("\r\n"), kLongest));
}

}  // namespace

HostBytes allocate_filled(std::size_t bytes, int filler) {
  HostBytes memory = allocate_host(bytes);
  if (!memory) throw OutOfMemory("cpu", bytes, host_memory().free);
  std::memset(memory.get(), filler, bytes);
  return memory;
}

Group::Group(const Surroundings& surroundings, u32 first_thread, u32 threads)
    : surroundings_(&surroundings),
      first_thread_(first_thread),
      threads_(threads),
      width_(round_up(threads, kWarpLanes)),
      registers_(allocate_filled(surroundings.code.register_bytes, 0)),
      local_(allocate_filled(surroundings.code.local_bytes * threads, 0)) {
  for (const Code::Constant& constant : surroundings.code.constants)
    fill(constant.slot, constant.bits);
  for (const auto& [slot, special, axis] : surroundings.code.specials) {
    if (slot.uniform) continue;
    for (unsigned lane = 0; lane < threads; ++lane)
      set(slot, lane, value_of(special, axis, surroundings.position, first_thread + lane));
  }
}

void Group::restart() {
  live_ = LaneMask::first(threads_);
  async_copies_.clear();
  for (const auto& [slot, special, axis] : surroundings_->code.specials) {
    if (slot.uniform) fill(slot, value_of(special, axis, surroundings_->position, 0));
  }
}

void Group::fill(Slot slot, u64 value) const {
  const unsigned count = slot.bits == 1 ? kLanes : slot.bytes() / (slot.bits == 64 ? 8 : 4);
  for (unsigned lane = 0; lane < count; ++lane) set(slot, lane, value);
}

Region Group::local_memory(unsigned lane) const {
  const std::size_t bytes = surroundings_->code.local_bytes;
  return {0, bytes, local_.get() + lane * bytes};
}

Dim3 Group::thread_of(unsigned lane) const {
  return coordinates_of(first_thread_ + lane, surroundings_->position.block_size);
}
std::string Group::name_of(unsigned lane) const { return "thread " + text_of(thread_of(lane)); }

void Group::fault(const Step& step, unsigned lane, const std::string& reason) const {
  const Module& module = surroundings_->module;
  const ir::Origin& origin = step.instruction->origin;
  const Dim3 block = surroundings_->position.block;
  std::string message =
      fmt::format("{}:{}: {} of block {}: {}\n  {} | {}", module.name(), origin.line, name_of(lane),
                  text_of(block), reason, origin.line, line_of(module.text(), origin.line));
  if (origin.site.file != nullptr)
    message += fmt::format("\n{}:{}: note: the instruction was built here", origin.site.file,
                           origin.site.line);
  throw KernelFault(message, KernelFault::Place{origin.line, block, thread_of(lane)});
}

}  // namespace ptxgen::cpu

#include "cpu/symbols.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <ptxgen/runtime/errors.hpp>

#include "launch/addresses.hpp"

namespace ptxgen::cpu {
namespace {

constexpr u64 kMaxFrameBytes = u64{512} * 1024;
constexpr u64 kFrameAlignment = 16;
/// Each of the two parts of reserved shared memory.
constexpr u64 kReservedPartBytes = 512;

bool locates_reserved_shared(const ir::Atom& atom) {
  const auto special = static_cast<isa::Special>(atom.index);
  return atom.kind == ir::Atom::Kind::Special && special >= isa::Special::ReservedSmemOffsetBegin &&
         special <= isa::Special::ReservedSmemOffset;
}

void require_at_most(u64 bytes, u64 limit, const ir::Function& function, std::string_view what) {
  if (bytes <= limit) return;
  throw JitError(fmt::format("cpu cannot load {}", function.name),
                 fmt::format("it has {} bytes of {}, and the limit is {}", bytes, what, limit));
}

}  // namespace

Symbols::Symbols(const ir::Module& module, const ModuleData& data, const ir::Function& entry,
                 std::span<const Callee> callees, Code& code, Slots& slots)
    : module_(module),
      data_(data),
      code_(code),
      slots_(slots),
      parameters_(ir::parameter_layout(entry)),
      shared_(data.uses().shared_layout(entry)) {
  std::vector<const ir::Function*> functions{&entry};
  for (const Callee& callee : callees) functions.push_back(callee.function);
  bool uses_reserved = false;
  for (const ir::Function* function : functions) {
    for (const ir::Instruction& instruction : function->instructions()) {
      ir::Instruction::for_each_atom(instruction, [&](const ir::Atom& atom) {
        uses_reserved |= locates_reserved_shared(atom);
        // A pointer from another kernel can lead to functions that the entry never names.
        const ir::Variable* variable =
            atom.is_symbol() ? module.variable(*function, atom) : nullptr;
        if (variable != nullptr && variable->space == Space::Shared &&
            !variable->is_dynamic_shared())
          shared_.place(*variable);
      });
    }
  }
  if (uses_reserved) {
    code.reserved_shared = {round_up(shared_.bytes, kReservedPartBytes), 2 * kReservedPartBytes};
    shared_.bytes = code.reserved_shared.address + code.reserved_shared.bytes;
  }
  require_at_most(shared_.bytes, u64{1} << 20, entry, "static shared memory");
  require_at_most(parameters_.bytes, u64{1} << 20, entry, "parameters");
  code.static_shared_bytes = shared_.bytes;
  for (const auto& [variable, offset] : shared_.offsets) {
    if (code.arrays.size() <= std::numeric_limits<u16>::max())
      array_numbers_[variable] = static_cast<u16>(code.arrays.size());
    code.arrays.push_back({variable, offset});
  }
}

const ir::Function& Symbols::function() const {
  return routine_ != nullptr ? *routine_->function : *code_.entry;
}

void Symbols::begin(Routine* routine) {
  routine_ = routine;
  frame_addresses_.clear();
  origins_.reset();
  frame_ = ir::local_layout(module_, function());
  for (const ir::Variable& variable : function().variables) {
    if (variable.space == Space::Param && !parameters_.offsets.contains(&variable))
      frame_.place(variable);
  }
  u64 alignment = kFrameAlignment;
  for (const auto& [variable, offset] : frame_.offsets)
    alignment = std::max(alignment, variable->alignment());
  require_at_most(std::max(frame_.bytes, alignment), kMaxFrameBytes, function(), "local memory");
  if (routine == nullptr) {
    code_.frame_bytes = round_up(frame_.bytes, kFrameAlignment);
  } else {
    routine->frame_bytes = static_cast<u32>(frame_.bytes);
    routine->frame_alignment = static_cast<u32>(alignment);
  }
}

Space Symbols::space_of(const ir::Variable& variable) const {
  return frame_.offsets.contains(&variable) ? Space::Local : variable.space;
}

Slot Symbols::in_frame(u64 offset, Type type) {
  if (routine_ == nullptr) return slots_.of_constant(offset, type);
  Slot& slot = frame_addresses_[{offset, size_of(type)}];
  if (!slot) {
    slot = slots_.fresh(type);
    routine_->frame_addresses.push_back({slot, offset});
  }
  return slot;
}

std::optional<Slot> Symbols::address_of(const ir::Atom& symbol, Type type) {
  const ir::Variable* variable = module_.variable(function(), symbol);
  if (variable == nullptr)
    return slots_.of_constant(function_address(module_, *module_.function(symbol)), type);
  if (variable->is_dynamic_shared()) {
    code_.static_shared_bytes = round_up(shared_.bytes, kDynamicSharedAlignment);
    return slots_.of_shared_address(code_.static_shared_bytes + symbol.value, type);
  }
  if (const auto found = frame_.offsets.find(variable); found != frame_.offsets.end())
    return in_frame(found->second + symbol.value, type);
  if (const auto found = shared_.offsets.find(variable); found != shared_.offsets.end())
    return slots_.of_shared_address(found->second + symbol.value, type);
  if (const auto found = parameters_.offsets.find(variable); found != parameters_.offsets.end())
    return slots_.of_constant(found->second + symbol.value, type);
  if (const std::optional<u64> address = data_.address_of(*variable))
    return slots_.of_constant(*address + symbol.value, type);
  return std::nullopt;
}

std::optional<Slot> Symbols::reserved_shared(const ir::Atom& special) {
  if (!locates_reserved_shared(special)) return std::nullopt;
  const Region& region = code_.reserved_shared;
  switch (static_cast<isa::Special>(special.index)) {
    case isa::Special::ReservedSmemOffsetCap: return slots_.of_constant(region.bytes, Type::B32);
    case isa::Special::ReservedSmemOffsetEnd:
      return slots_.of_shared_address(region.address + region.bytes, Type::B32);
    default:
      return slots_.of_shared_address(region.address + special.value * kReservedPartBytes,
                                      Type::B32);
  }
}

std::optional<Place> Symbols::place_of(const ir::Variable& variable) {
  const auto found = frame_.offsets.find(&variable);
  if (found == frame_.offsets.end()) return std::nullopt;
  return Place{in_frame(0, Type::U32), static_cast<u32>(variable.bytes()),
               static_cast<u32>(found->second)};
}

std::optional<u16> Symbols::array_of(const ir::Atom& base) {
  if (array_numbers_.empty()) return std::nullopt;
  if (!origins_) origins_.emplace(module_, function());
  const auto found = array_numbers_.find(origins_->array_of(base));
  return found != array_numbers_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace ptxgen::cpu

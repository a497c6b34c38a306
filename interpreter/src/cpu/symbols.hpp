#pragma once

#include <map>

#include "cpu/array_origins.hpp"
#include "cpu/call_graph.hpp"
#include "cpu/module_data.hpp"
#include "cpu/slots.hpp"

namespace ptxgen::cpu {

/// Where the variables of an entry and its callees lie.
///
/// A function's frame is in local memory. It holds its `.local` variables and, but for an entry's
/// own parameters, its `.param` variables. The entry's frame is at 0; a callee's is on the stack,
/// so the addresses in it are rows that each call sets.
class Symbols {
 public:
  Symbols(const ir::Module& module, const ModuleData& data, const ir::Function& entry,
          std::span<const Callee> callees, Code& code, Slots& slots);

  /// Turns to the entry, or to the function of a routine.
  void begin(Routine* routine);

  /// The space that a variable is really in.
  Space space_of(const ir::Variable& variable) const;
  /// The address in that space of a variable or a function; nothing if the module lacks it.
  std::optional<Slot> address_of(const ir::Atom& symbol, Type type);
  /// The value of a special register that locates reserved shared memory; nothing for any other.
  std::optional<Slot> reserved_shared(const ir::Atom& special);
  /// For a variable of the frame.
  std::optional<Place> place_of(const ir::Variable& variable);
  /// The index in Code::arrays of the array that an address is worked out from.
  std::optional<u16> array_of(const ir::Atom& base);

 private:
  const ir::Function& function() const;
  Slot in_frame(u64 offset, Type type);

  const ir::Module& module_;
  const ModuleData& data_;
  Code& code_;
  Slots& slots_;
  ir::Layout parameters_;
  ir::Layout shared_;
  std::unordered_map<const ir::Variable*, u16> array_numbers_;

  Routine* routine_ = nullptr;
  ir::Layout frame_;
  std::map<std::pair<u64, int>, Slot> frame_addresses_;
  std::optional<ArrayOrigins> origins_;
};

}  // namespace ptxgen::cpu

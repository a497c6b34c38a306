#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// Lays out a function's register file.
///
/// Generated PTX gives nearly every value a register of its own, which at 512 bytes each would
/// flood the cache. So a register that is written and last read within one basic block gives its
/// slot back; one that lives longer keeps its slot for good.
class Slots {
 public:
  Slots(const ir::Function& function, Code& code);

  Slot of_register(const ir::Atom& reg);
  /// With `whole_row`, the constant is stored once for each lane.
  Slot of_constant(u64 bits, Type type, bool whole_row = false);
  Slot of_special(isa::Special special, u64 axis);
  /// A place to write results that nobody reads.
  Slot sink(Type type);

  /// Frees the slots whose registers this instruction is the last to mention.
  void finish(const ir::Instruction& instruction);

 private:
  struct Life {
    u32 block = 0;
    bool is_brief = false;
    const ir::Instruction* last = nullptr;
    Slot slot;
  };

  static u64 key_of(const ir::Atom& reg) { return u64{reg.index} << 32 | reg.value; }
  void observe(const ir::Instruction& instruction, u32 block);
  Slot reserve(Slot slot);

  const ir::Function& function_;
  Code& code_;
  std::unordered_map<u64, Life> lives_;
  std::map<u32, std::vector<u32>> free_by_size_;
  std::map<std::tuple<u64, u8, bool>, Slot> constants_;
  Slot sink_;
};

}  // namespace ptxgen::cpu

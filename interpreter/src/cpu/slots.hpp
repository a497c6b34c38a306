#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "cpu/code.hpp"

namespace ptxgen::cpu {

/// Lays out the register file of an entry and its callees.
///
/// Generated PTX gives nearly every value a register of its own, which at 512 bytes each would
/// flood the cache. So a register that is written and last read within one basic block gives its
/// slot back; one that lives longer keeps its slot for good.
class Slots {
 public:
  explicit Slots(Code& code) : code_(code) {}

  /// Turns to a function. It shares only constants with those before it.
  void begin(const ir::Function& function);
  /// Every slot that the function has been given so far.
  const std::vector<Slot>& own() const { return own_; }

  /// Gives a register, by its key, a slot that no other will have.
  void keep(u64 key) { lives_.at(key).is_brief = false; }
  /// Of a 128-bit register, the low or the high half.
  Slot of_register(const ir::Atom& reg, bool high_half = false);
  /// With `whole_row`, the constant is stored once for each lane.
  Slot of_constant(u64 bits, Type type, bool whole_row = false);
  Slot of_shared_address(u64 offset, Type type);
  Slot of_special(isa::Special special, u64 axis);
  /// A slot of the function's that no register has.
  Slot fresh(Type type);
  /// The flag of `add.cc` and its kin.
  Slot carry();
  /// A place to write results that nobody reads.
  Slot sink(Type type);

  bool is_last_use(const ir::Atom& reg, const ir::Instruction& instruction) const;
  /// Frees the slots whose registers this instruction is the last to mention.
  void finish(const ir::Instruction& instruction);

 private:
  struct Life {
    u32 block = 0;
    bool is_brief = false;
    const ir::Instruction* last = nullptr;
    Slot slot{};
    Slot high_half{};
  };

  void observe(const ir::Instruction& instruction, u32 block);
  Slot reserve(Slot slot);
  Slot constant(Code::Constant wanted);

  Code& code_;
  std::map<std::tuple<u64, u8, bool, bool>, Slot> constants_;

  const ir::Function* function_ = nullptr;
  std::unordered_map<u64, Life> lives_;
  std::map<u32, std::vector<u32>> free_by_size_;
  std::vector<Slot> own_;
  Slot carry_;
};

/// Tells the registers of one function apart.
inline u64 key_of(const ir::Atom& reg) { return u64{reg.index} << 32 | reg.value; }

}  // namespace ptxgen::cpu

// A loop's registers. They are allocated in one pass: the value whose next use is furthest goes.
#include "cpu/translate/x86/emitter.hpp"

namespace ptxgen::cpu::jit::x86 {
namespace {

using V = VectorOp;
using Base = Memory::Base;
using Xbyak::Ymm;
namespace gpr = Xbyak::util;

constexpr int kVectorRegisters = 16;
constexpr u32 kNever = ~u32{0};
/// A value in memory that is needed again within so many instructions is worth a register.
constexpr u32 kSoon = 12;

// The vector's number, its bytes into a row, its place in the rows and in the homes, and the
// vectors that are left.
constexpr const Xbyak::Reg64& kVector = gpr::rbx;
constexpr const Xbyak::Reg64& kAlong = gpr::rcx;
constexpr const Xbyak::Reg64& kRows = gpr::r8;
constexpr const Xbyak::Reg64& kHomes = gpr::r9;
constexpr const Xbyak::Reg32& kLeft = gpr::r10d;
constexpr std::array kPointers{&gpr::r11, &gpr::r12, &gpr::r13, &gpr::r14, &gpr::r15, &gpr::rbp};

class Loop {
 public:
  Loop(Xbyak::CodeGenerator& x, const Body& body, Frame& frame)
      : x_(x),
        body_(body),
        code_(body.instructions()),
        frame_(frame),
        values_(code_.size()),
        next_uses_(code_.size()) {
    pointers_.fill(kNever);
    for (auto at = static_cast<Ref>(code_.size()); at-- > 1;) {
      if (is_dead(at)) continue;
      if (code_[at].is_read()) values_[at].source = code_[at];
      for (std::size_t i = 0; i < 3; ++i)
        next_uses_[at][i] = values_[code_[at].operands[i]].next_use;
      for (const Ref operand : code_[at].operands) values_[operand].next_use = at;
    }
  }

  void emit() {
    Xbyak::Label top;
    x_.mov(kLeft, body_.vectors());
    x_.L(top);
    x_.tzcnt(kVector.cvt32(), kLeft);
    x_.mov(kAlong.cvt32(), kVector.cvt32());
    x_.shl(kAlong.cvt32(), std::countr_zero(kVectorBytes));
    if (uses(Base::Rows) || uses(Base::WideRows)) x_.lea(kRows, x_.ptr[kRegisters + kAlong]);
    if (uses(Base::Homes)) x_.lea(kHomes, x_.ptr[kFrame + kAlong]);
    for (at_ = 1; at_ < code_.size(); ++at_) {
      if (!is_dead(at_) && !code_[at_].is_read()) emit(code_[at_]);
    }
    x_.blsr(kLeft, kLeft);
    x_.jnz(top);
  }

 private:
  struct Value {
    int reg = -1;
    u32 next_use = kNever;
    /// How to read it again, if it is in memory.
    std::optional<Instruction> source;
  };

  bool is_dead(Ref ref) const {
    return !code_[ref].has_effect() && values_[ref].next_use == kNever;
  }

  // Addresses.

  bool uses(Base base) const {
    return std::any_of(code_.begin(), code_.end(), [base](const Instruction& each) {
      return each.op >= V::Fetch && each.memory.base == base;
    });
  }

  const Xbyak::Reg64& pointer(u32 index) {
    auto held = static_cast<std::size_t>(std::find(pointers_.begin(), pointers_.end(), index) -
                                         pointers_.begin());
    if (held < kPointers.size()) return *kPointers[held];
    held = pointers_made_++ % kPointers.size();
    pointers_[held] = index;
    const Xbyak::Reg64& reg = *kPointers[held];
    const Pointer& pointer = body_.pointers()[index];
    pointer.range ? x_.mov(reg, x_.ptr[kFrame + sizeof(u64) * *pointer.range])
                  : x_.lea(reg, x_.ptr[kFrame + frame_.homes]);
    if (pointer.distances) x_.add(reg, x_.ptr[kPool + kVector * 8 + *pointer.distances]);
    return reg;
  }

  Xbyak::RegExp base_of(const Memory& memory) {
    switch (memory.base) {
      case Base::Rows: return kRows;
      case Base::WideRows: return kRows + kAlong;
      case Base::Predicates: return kRegisters + kVector;
      case Base::Homes: return kHomes + frame_.homes;
      case Base::PoolRows: return kPool + kAlong;
      case Base::PoolWideRows: return kPool + kAlong * 2;
      case Base::Pointer: return pointer(memory.index);
      case Base::Registers: return kRegisters;
      case Base::Pool: return kPool;
      case Base::Scalar: return kFrame + frame_.scalars[memory.index];
      default: return kFrame + frame_.spills;
    }
  }

  Xbyak::Address address(const Memory& memory) {
    return x_.ptr[base_of(memory) + static_cast<std::size_t>(s64{memory.offset})];
  }

  // Registers.

  bool is_volatile(const Value& value) const {
    const Memory& memory = value.source->memory;
    return memory.base == Base::Pointer && body_.pointers()[memory.index].is_volatile;
  }

  void spill(Value& value) {
    if (free_spills_.empty()) {
      free_spills_.push_back(std::exchange(spill_bytes_, spill_bytes_ + kVectorBytes));
      frame_.end = std::max(frame_.end, frame_.spills + spill_bytes_);
    }
    const Memory place = Memory::at(Base::Spills, free_spills_.back());
    free_spills_.pop_back();
    x_.vmovaps(address(place), Ymm(value.reg));
    value.source = {.op = V::Fetch, .number = kVectorBytes, .memory = place};
  }

  /// A register that the instruction does not need.
  int take_register() {
    int best = -1;
    u64 furthest = 0;
    for (int reg = 0; reg < kVectorRegisters; ++reg) {
      if ((in_use_ >> reg & 1) != 0) continue;
      const Ref holder = holders_[static_cast<std::size_t>(reg)];
      if (holder == 0) return reg;
      // One that is in memory already needs no store.
      const Value& value = values_[holder];
      const u64 distance = u64{value.next_use - at_ + 1} * (value.source ? 3 : 1);
      if (distance > furthest) std::tie(best, furthest) = std::pair(reg, distance);
    }
    Value& evicted = values_[std::exchange(holders_[static_cast<std::size_t>(best)], 0)];
    if (!evicted.source) spill(evicted);
    evicted.reg = -1;
    return best;
  }

  Ymm hold(Ref ref, int reg) {
    holders_[static_cast<std::size_t>(reg)] = ref;
    values_[ref].reg = reg;
    in_use_ |= 1U << reg;
    return Ymm(reg);
  }

  Ymm in_register(Ref ref) {
    Value& value = values_[ref];
    if (value.reg >= 0) return hold(ref, value.reg);
    const Ymm reg = hold(ref, take_register());
    emit_read(x_, *value.source, reg, address(value.source->memory));
    if (is_volatile(value)) value.source.reset();
    return reg;
  }

  /// When the nth operand is needed after this instruction.
  u32 next_use(std::size_t n) const { return next_uses_[at_][n]; }

  bool stays_in_memory(std::size_t n) const {
    const std::array<Ref, 3>& operands = code_[at_].operands;
    const Value& value = values_[operands[n]];
    return value.reg < 0 && value.source->op == V::Fetch && takes_memory(code_[at_].op) &&
           std::count(operands.begin(), operands.end(), operands[n]) == 1 &&
           (next_use(n) == kNever || (next_use(n) - at_ > kSoon && !is_volatile(value)));
  }

  /// Frees what the operands no longer need. The instruction may still read it.
  void release_operands() {
    for (std::size_t n = 0; n < 3; ++n) {
      const Ref ref = code_[at_].operands[n];
      Value& value = values_[ref];
      value.next_use = next_use(n);
      if (ref == 0 || value.next_use != kNever || value.reg < 0) continue;
      holders_[static_cast<std::size_t>(value.reg)] = 0;
      in_use_ &= ~(1U << std::exchange(value.reg, -1));
    }
  }

  void release_spills() {
    for (const Ref ref : code_[at_].operands) {
      Value& value = values_[ref];
      if (value.next_use != kNever || !value.source || value.source->memory.base != Base::Spills)
        continue;
      free_spills_.push_back(static_cast<u32>(value.source->memory.offset));
      value.source.reset();
    }
  }

  /// Calls `write` with the nth operand, in memory or in a register, and the result's register.
  template <class Write>
  void with_operand(std::size_t n, std::optional<Ymm> result, Write write) {
    const Ref ref = code_[at_].operands[n];
    const bool is_in_memory = stays_in_memory(n);
    const Ymm reg = is_in_memory ? Ymm() : in_register(ref);
    release_operands();
    const Ymm to = hold(at_, result ? result->getIdx() : take_register());
    is_in_memory ? write(to, address(values_[ref].source->memory)) : write(to, reg);
  }

  // Instructions.

  void emit(const Instruction& instruction) {
    in_use_ = 0;
    for (const Ref operand : instruction.operands) {
      if (values_[operand].reg >= 0) in_use_ |= 1U << values_[operand].reg;
    }
    if (instruction.op == V::Prefetch) {
      x_.prefetcht0(address(instruction.memory));
    } else if (instruction.has_effect()) {
      write(instruction);
    } else if (instruction.op == V::Fma) {
      fma(instruction.operands);
    } else if (instruction.op == V::Select) {
      const Ymm no = in_register(instruction.operands[0]);
      const Ymm where = in_register(instruction.operands[2]);
      with_operand(1, {}, [&](const Ymm& to, const Xbyak::Operand& yes) {
        x_.vblendvps(to, no, yes, where);
      });
    } else {
      operation(instruction);
    }
    release_spills();
  }

  void write(const Instruction& instruction) {
    const Ymm reg = in_register(instruction.operands[0]);
    release_operands();
    in_use_ |= 1U << reg.getIdx();
    if (Value& victim = values_[instruction.victim];
        instruction.victim != 0 && victim.next_use != kNever) {
      in_register(instruction.victim);
      if (victim.source && victim.source->memory == instruction.memory) victim.source.reset();
    }
    emit_write(x_, instruction, address(instruction.memory), reg);
  }

  void operation(const Instruction& instruction) {
    const bool is_unary = instruction.operands[1] == 0;
    const bool swaps = instruction.op <= V::Equal && !stays_in_memory(1) && stays_in_memory(0);
    const std::size_t last = is_unary || swaps ? 0 : 1;
    const Ymm first = is_unary ? Ymm() : in_register(instruction.operands[1 - last]);
    with_operand(last, {}, [&](const Ymm& to, const Xbyak::Operand& second) {
      emit_operation(x_, instruction, to, first, second);
    });
  }

  /// The result replaces an operand, which is copied first if all are still needed.
  void fma(const std::array<Ref, 3>& operands) {
    const auto is_spent = [&](std::size_t n) { return next_use(n) == kNever; };
    const std::size_t factor = !is_spent(0) ? 1 : 0;
    if (!is_spent(2) && is_spent(factor)) {
      const Ymm product = in_register(operands[factor]);
      const Ymm other = in_register(operands[1 - factor]);
      return with_operand(2, product, [&](const Ymm& to, const Xbyak::Operand& addend) {
        x_.vfmadd213ps(to, other, addend);
      });
    }
    Ymm sum = in_register(operands[2]);
    if (!is_spent(2)) {
      const Ymm addend = std::exchange(sum, Ymm(take_register()));
      in_use_ |= 1U << sum.getIdx();
      x_.vmovaps(sum, addend);
    }
    const std::size_t last = !stays_in_memory(1) && stays_in_memory(0) ? 0 : 1;
    const Ymm first = in_register(operands[1 - last]);
    with_operand(last, sum, [&](const Ymm& to, const Xbyak::Operand& second) {
      x_.vfmadd231ps(to, first, second);
    });
  }

  Xbyak::CodeGenerator& x_;
  const Body& body_;
  const std::vector<Instruction>& code_;
  Frame& frame_;
  std::vector<Value> values_;
  std::vector<std::array<u32, 3>> next_uses_;  ///< by instruction and operand
  Ref at_ = 0;
  std::array<Ref, kVectorRegisters> holders_{};
  u32 in_use_ = 0;  ///< by this instruction
  std::array<u32, kPointers.size()> pointers_{};
  std::size_t pointers_made_ = 0;
  std::vector<u32> free_spills_;
  u32 spill_bytes_ = 0;
};

}  // namespace

void emit_loop(Xbyak::CodeGenerator& x, const Body& body, Frame& frame) {
  Loop(x, body, frame).emit();
}

}  // namespace ptxgen::cpu::jit::x86

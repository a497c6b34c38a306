// What the parts of the x86-64 backend share.
#pragma once

// A program that links this may have a version of its own.
#define Xbyak xbyak_in_ptxgen
#include <xbyak/xbyak.h>

#include "cpu/translate/machine_code.hpp"

namespace ptxgen::cpu::jit::x86 {

// A Function's arguments.
inline constexpr Xbyak::Reg64 kFrame{Xbyak::Operand::RDI};
inline constexpr Xbyak::Reg64 kRegisters{Xbyak::Operand::RSI};
inline constexpr Xbyak::Reg64 kPool{Xbyak::Operand::RDX};

/// Where things are in the frame: the ranges' cells, then the scalars', the homes and the spills.
struct Frame {
  std::vector<u32> scalars;  ///< by ScalarId
  u32 homes = 0;
  u32 spills = 0;
  u32 end = 0;
};

/// Writes the body of a function that works out some scalars, and jumps to `failure` if a guard
/// among them does not hold.
void emit_scalars(Xbyak::CodeGenerator& x, const Trace& trace, std::span<const ScalarId> scalars,
                  const Frame& frame, Pool& pool, const Xbyak::Label& failure);

/// Writes a loop, which may use every register but the arguments. It adds its spills to the frame.
void emit_loop(Xbyak::CodeGenerator& x, const Body& body, Frame& frame);

/// Writes an instruction of one or two operands. Of one, it is `b`.
void emit_operation(Xbyak::CodeGenerator& x, const Instruction& instruction, const Xbyak::Ymm& to,
                    const Xbyak::Ymm& a, const Xbyak::Operand& b);
void emit_read(Xbyak::CodeGenerator& x, const Instruction& read, const Xbyak::Ymm& to,
               const Xbyak::Address& from);
void emit_write(Xbyak::CodeGenerator& x, const Instruction& write, const Xbyak::Address& to,
                const Xbyak::Ymm& from);
/// Whether the last operand may be in memory.
bool takes_memory(VectorOp op);

}  // namespace ptxgen::cpu::jit::x86

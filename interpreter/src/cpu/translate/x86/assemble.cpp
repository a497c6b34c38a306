// A trace's functions, for x86-64 with AVX2, FMA, F16C and BMI, and the System V convention.
#include "cpu/translate/x86/emitter.hpp"

namespace ptxgen::cpu::jit {
namespace {

using namespace Xbyak::util;
using x86::kFrame;
using x86::kRegisters;

constexpr std::size_t kUsualBytes = 32768;

/// Ordinary memory, which never runs.
struct Draft : Xbyak::Allocator {
  bool useProtect() const override { return false; }
};

class Assembler {
 public:
  Assembler(const Trace& trace, Pool& pool)
      : trace_(trace), pool_(pool), x_(kUsualBytes, Xbyak::AutoGrow, &draft_) {}

  MachineCode assemble(std::span<const std::vector<Pass>> runs) && {
    const Scalars& scalars = trace_.scalars;
    const std::vector<ScalarId> settled = scalars.with_operands(scalars.guards(true));
    const std::vector<ScalarId> results = results_for(runs);
    std::vector<ScalarId> rest = scalars.guards(false);
    rest.insert(rest.end(), results.begin(), results.end());
    rest = scalars.with_operands(rest);
    lay_out(settled, rest);

    MachineCode code;
    code.check_settled = check(settled, {});
    code.check = check(rest, trace_.ranges);
    for (const std::vector<Pass>& passes : runs)
      code.runs.push_back(passes.empty() ? 0 : run(passes));
    x_.ready();
    code.bytes.assign(x_.getCode(), x_.getCurr());
    code.frame_bytes = frame_.end;
    return code;
  }

 private:
  /// The scalars that the loops and the ranges use.
  std::vector<ScalarId> results_for(std::span<const std::vector<Pass>> runs) const {
    std::vector<ScalarId> used;
    used.reserve(trace_.ranges.size());
    for (const Range& range : trace_.ranges) used.push_back(range.origin);
    for (const std::vector<Pass>& passes : runs) {
      for (const Pass& pass : passes) {
        for (const Body& body : pass.loops) {
          for (const Instruction& each : body.instructions()) {
            if (each.memory.base == Memory::Base::Scalar) used.push_back(each.memory.index);
          }
        }
      }
    }
    return used;
  }

  void lay_out(std::span<const ScalarId> settled, std::span<const ScalarId> rest) {
    auto end = static_cast<u32>(sizeof(u64) * trace_.ranges.size());
    frame_.scalars.resize(trace_.scalars.size());
    for (const std::span<const ScalarId> ids : {settled, rest}) {
      for (const ScalarId id : ids) frame_.scalars[id] = std::exchange(end, end + 8);
    }
    frame_.homes = round_up<u32>(end, 64);
    frame_.end = frame_.spills = frame_.homes + trace_.homes_bytes;
  }

  /// A sanitizer's check of an indirect call reads the bytes before the function.
  std::size_t begin_function() {
    constexpr u8 kTrap = 0xcc;
    for (int count = 0; count < 8 || x_.getSize() % 16 != 0; ++count) x_.db(kTrap);
    return x_.getSize();
  }

  void leave(bool result) {
    x_.mov(eax, u32{result});
    x_.vzeroupper();
    x_.ret();
  }

  std::size_t check(std::span<const ScalarId> scalars, std::span<const Range> ranges) {
    const std::size_t start = begin_function();
    Xbyak::Label failure;
    x86::emit_scalars(x_, trace_, scalars, frame_, pool_, failure);
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      const ScalarId origin = ranges[i].origin;
      trace_.scalars.is_constant(origin) ? x_.mov(rax, trace_.scalars[origin].seen)
                                         : x_.mov(rax, ptr[kFrame + frame_.scalars[origin]]);
      x_.mov(ptr[kFrame + sizeof(u64) * i], rax);
    }
    leave(true);
    x_.L(failure);
    leave(false);
    return start;
  }

  void set_predicate(u32 offset, LaneMask mask) {
    for (unsigned half = 0; half < 2; ++half) {
      const Xbyak::Address word = ptr[kRegisters + offset + sizeof(u64) * half];
      x_.mov(rax, ~trace_.lanes.half(half));
      x_.and_(rax, word);
      x_.mov(rcx, mask.half(half));
      x_.or_(rax, rcx);
      x_.mov(word, rax);
    }
  }

  std::size_t run(std::span<const Pass> passes) {
    const std::array saved{rbx, rbp, r12, r13, r14, r15};
    const std::size_t start = begin_function();
    for (const Xbyak::Reg64& reg : saved) x_.push(reg);
    for (const Pass& pass : passes) {
      for (const Body& body : pass.loops) x86::emit_loop(x_, body, frame_);
      for (const auto& [offset, mask] : pass.predicates) set_predicate(offset, mask);
    }
    std::for_each(saved.rbegin(), saved.rend(), [&](const Xbyak::Reg64& reg) { x_.pop(reg); });
    leave(true);
    return start;
  }

  const Trace& trace_;
  Pool& pool_;
  Draft draft_;
  Xbyak::CodeGenerator x_;
  x86::Frame frame_;
};

}  // namespace

MachineCode assemble(const Trace& trace, std::span<const std::vector<Pass>> runs, Pool& pool) {
  return Assembler(trace, pool).assemble(runs);
}

}  // namespace ptxgen::cpu::jit

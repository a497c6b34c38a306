// Scalars and guards. Each is worked out in rax and kept in the frame, as they run once for a
// group.
#include "cpu/translate/x86/emitter.hpp"

namespace ptxgen::cpu::jit::x86 {
namespace {

using Op = Scalar::Op;
using namespace Xbyak::util;

class Checks {
 public:
  Checks(Xbyak::CodeGenerator& x, const Trace& trace, const Frame& frame, Pool& pool,
         const Xbyak::Label& failure)
      : x_(x), trace_(trace), frame_(frame), pool_(pool), failure_(failure) {}

  void emit(ScalarId id) {
    const Scalar& scalar = trace_.scalars[id];
    switch (scalar.op) {
      case Op::Within: return check_range(scalar);
      case Op::Row: return check_row(scalar);
      case Op::Constant: return;
      case Op::Read32: x_.mov(eax, ptr[kRegisters + scalar.number]); break;
      case Op::Read64: x_.mov(rax, ptr[kRegisters + scalar.number]); break;
      default: operation(scalar);
    }
    x_.mov(cell_of(id), rax);
    in_rax_ = id;
  }

 private:
  Xbyak::Address cell_of(ScalarId id) const { return qword[kFrame + frame_.scalars[id]]; }

  void load(const Xbyak::Reg64& reg, ScalarId id) {
    if (trace_.scalars.is_constant(id)) return x_.mov(reg, trace_.scalars[id].seen);
    if (id != in_rax_) return x_.mov(reg, cell_of(id));
    if (reg != rax) x_.mov(reg, rax);
  }

  void operation(const Scalar& scalar) {
    load(rcx, scalar.b);
    load(rax, scalar.a);
    switch (scalar.op) {
      case Op::Add: return x_.add(rax, rcx);
      case Op::Sub: return x_.sub(rax, rcx);
      case Op::Mul: return x_.imul(rax, rcx);
      case Op::Div: return divide();
      case Op::And: return x_.and_(rax, rcx);
      case Op::Or: return x_.or_(rax, rcx);
      case Op::Xor: return x_.xor_(rax, rcx);
      case Op::Shr: return x_.shrx(rax, rax, rcx);
      default:
        x_.cmp(rax, rcx);
        return scalar.op == Op::Min ? x_.cmova(rax, rcx) : x_.cmovb(rax, rcx);
    }
  }

  void divide() {
    x_.test(rcx, rcx);
    x_.jz(failure_, Xbyak::CodeGenerator::T_NEAR);
    x_.mov(r8, rdx);
    x_.xor_(edx, edx);
    x_.div(rcx);
    x_.mov(rdx, r8);
  }

  void check_range(const Scalar& guard) {
    load(r8, guard.a);
    if (guard.number != 0) {
      x_.mov(rcx, guard.number);
      x_.sub(r8, rcx);
    }
    x_.mov(rcx, guard.span);
    x_.cmp(r8, rcx);
    x_.ja(failure_, Xbyak::CodeGenerator::T_NEAR);
  }

  template <class Element>
  void check_row(const Scalar& guard) {
    constexpr bool kIsWide = sizeof(Element) == 8;
    constexpr unsigned kCount = kVectorBytes / sizeof(Element);
    kIsWide ? x_.vpbroadcastq(ymm0, cell_of(guard.a)) : x_.vpbroadcastd(ymm0, cell_of(guard.a));
    x_.vpxor(xmm1, xmm1, xmm1);
    for (unsigned first = 0; first < kLanes; first += kCount) {
      std::array<Element, kCount> offsets{};
      u32 words = 0;
      for (unsigned i = 0; i < kCount; ++i) {
        offsets[i] = static_cast<Element>((*guard.table)[first + i]);
        if (trace_.lanes.has(first + i)) words |= kIsWide ? 3U << 2 * i : 1U << i;
      }
      if (words == 0) continue;
      const bool is_uniform = offsets == decltype(offsets){};
      if (!is_uniform) {
        const Xbyak::Address table = ptr[kPool + pool_.add(offsets)];
        kIsWide ? x_.vpaddq(ymm2, ymm0, table) : x_.vpaddd(ymm2, ymm0, table);
      }
      x_.vpxor(ymm2, is_uniform ? ymm0 : ymm2,
               ptr[kRegisters + guard.number + first * sizeof(Element)]);
      if (words != 0xff) x_.vblendps(ymm2, ymm1, ymm2, static_cast<u8>(words));
      x_.vpor(ymm1, ymm1, ymm2);
    }
    x_.vptest(ymm1, ymm1);
    x_.jnz(failure_, Xbyak::CodeGenerator::T_NEAR);
  }

  void check_row(const Scalar& guard) {
    trace_.scalars[guard.a].op == Op::Read64 ? check_row<u64>(guard) : check_row<u32>(guard);
  }

  Xbyak::CodeGenerator& x_;
  const Trace& trace_;
  const Frame& frame_;
  Pool& pool_;
  const Xbyak::Label& failure_;
  ScalarId in_rax_ = 0;
};

}  // namespace

void emit_scalars(Xbyak::CodeGenerator& x, const Trace& trace, std::span<const ScalarId> scalars,
                  const Frame& frame, Pool& pool, const Xbyak::Label& failure) {
  Checks checks(x, trace, frame, pool, failure);
  for (const ScalarId id : scalars) checks.emit(id);
}

}  // namespace ptxgen::cpu::jit::x86

// Each operation as AVX2.
#include "cpu/translate/x86/emitter.hpp"

namespace ptxgen::cpu::jit::x86 {

using V = VectorOp;
using Xbyak::Xmm;
using Xbyak::Ymm;

bool takes_memory(VectorOp op) {
  return op != V::ShlBy && op != V::ShrBy && op != V::SarBy && op != V::UpperHalf && op != V::ToF16;
}

void emit_operation(Xbyak::CodeGenerator& x, const Instruction& instruction, const Ymm& to,
                    const Ymm& a, const Xbyak::Operand& b) {
  const auto number = static_cast<u8>(instruction.number);
  const Xmm lower(b.getIdx());
  const Xbyak::Operand& half = b.isMEM() ? b : lower;
  switch (instruction.op) {
    case V::Add: return x.vpaddd(to, a, b);
    case V::Add64: return x.vpaddq(to, a, b);
    case V::Mul: return x.vpmulld(to, a, b);
    case V::MulEven: return x.vpmuludq(to, a, b);
    case V::MinSigned: return x.vpminsd(to, a, b);
    case V::MaxSigned: return x.vpmaxsd(to, a, b);
    case V::MinUnsigned: return x.vpminud(to, a, b);
    case V::MaxUnsigned: return x.vpmaxud(to, a, b);
    case V::And: return x.vpand(to, a, b);
    case V::Or: return x.vpor(to, a, b);
    case V::Xor: return x.vpxor(to, a, b);
    case V::FloatAdd: return x.vaddps(to, a, b);
    case V::FloatMul: return x.vmulps(to, a, b);
    case V::Equal: return x.vpcmpeqd(to, a, b);
    case V::Sub: return x.vpsubd(to, a, b);
    case V::AndNot: return x.vpandn(to, a, b);
    case V::Greater: return x.vpcmpgtd(to, a, b);
    case V::Shl: return x.vpsllvd(to, a, b);
    case V::Shr: return x.vpsrlvd(to, a, b);
    case V::Sar: return x.vpsravd(to, a, b);
    case V::FloatSub: return x.vsubps(to, a, b);
    case V::FloatDiv: return x.vdivps(to, a, b);
    case V::FloatMin: return x.vminps(to, a, b);
    case V::FloatMax: return x.vmaxps(to, a, b);
    case V::FloatCompare: return x.vcmpps(to, a, b, number);
    case V::Permute: return x.vpermps(to, a, b);
    case V::ShuffleBytes: return x.vpshufb(to, a, b);
    case V::ShuffleWords: return x.vshufps(to, a, b, number);
    case V::Blend: return x.vpblendd(to, a, b, number);
    case V::PackHalves: return x.vpackusdw(to, a, b);
    case V::LowWords: return x.vpunpckldq(to, a, b);
    case V::HighWords: return x.vpunpckhdq(to, a, b);
    case V::LowPairs: return x.vpunpcklqdq(to, a, b);
    case V::HighPairs: return x.vpunpckhqdq(to, a, b);
    case V::ShlBy: return x.vpslld(to, b, number);
    case V::ShrBy: return x.vpsrld(to, b, number);
    case V::SarBy: return x.vpsrad(to, b, number);
    case V::Sqrt: return x.vsqrtps(to, b);
    case V::ToFloat: return x.vcvtdq2ps(to, b);
    case V::ToNearest: return x.vcvtps2dq(to, b);
    case V::PermutePairs: return x.vpermq(to, b, number);
    case V::UpperHalf: return x.vextractf128(Xmm(to.getIdx()), Ymm(b.getIdx()), 1);
    case V::FromF16: return x.vcvtph2ps(to, half);
    case V::ToF16: return x.vcvtps2ph(Xmm(to.getIdx()), Ymm(b.getIdx()), 0);
    case V::SpreadHalves: return x.vpmovzxwd(to, half);
    default: throw std::logic_error("an operation has no instruction");
  }
}

void emit_read(Xbyak::CodeGenerator& x, const Instruction& read, const Ymm& to,
               const Xbyak::Address& from) {
  if (read.op == V::Widen) return read.number == 1 ? x.vpmovzxbd(to, from) : x.vpmovzxwd(to, from);
  switch (read.number) {
    case 1: return x.vpbroadcastb(to, from);
    case 2: return x.vpbroadcastw(to, from);
    case 4: return x.vbroadcastss(to, from);
    case 8: return x.vbroadcastsd(to, from);
    case 16: return x.vbroadcastf128(to, from);
    default: return x.vmovups(to, from);
  }
}

void emit_write(Xbyak::CodeGenerator& x, const Instruction& write, const Xbyak::Address& to,
                const Ymm& from) {
  if (write.op == V::WritePredicate) {
    x.vmovmskps(x.eax, from);
    return x.mov(to, x.al);
  }
  const Xmm lower(from.getIdx());
  const auto part = static_cast<u8>(write.part);
  switch (write.number) {
    case 1: return x.vpextrb(to, lower, part);
    case 2: return x.vpextrw(to, lower, part);
    case 4: return part == 0 ? x.vmovss(to, lower) : x.vextractps(to, lower, part);
    case 8: return part == 0 ? x.vmovlps(to, lower) : x.vmovhps(to, lower);
    case 16: return x.vmovups(to, lower);
    default: return x.vmovups(to, from);
  }
}

}  // namespace ptxgen::cpu::jit::x86

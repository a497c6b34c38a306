#include "isa/semantics.hpp"

#include <bit>
#include <cmath>
#include <random>

#include "testing/catch.hpp"

namespace ptxgen::test {
namespace {

struct Case {
  std::string_view mnemonic;
  isa::Sources sources;
  u64 result;
};

constexpr u64 minus(u64 n) { return 0 - n; }
u64 f(f32 value) { return bits_of(value); }
u64 d(f64 value) { return bits_of(value); }
constexpr u64 kNaN = 0x7fffffff;

void check_all(std::initializer_list<Case> cases) {
  for (const Case& each : cases) {
    CAPTURE(std::string(each.mnemonic), each.sources[0], each.sources[1]);
    const isa::Mnemonic words = isa::read_mnemonic(each.mnemonic).value();
    CHECK(isa::evaluate({words.op, words.modifiers}, each.sources) == each.result);
  }
}

TEST_CASE("integer instructions at their edges", "[semantics]") {
  check_all({
      {"add.u16", {0xffff, 2}, 1},
      {"add.sat.s32", {0x7fffffff, 1}, 0x7fffffff},
      {"sub.sat.s32", {0x80000000, 1}, minus(0x80000000)},
      {"mul.hi.s32", {0xffffffff, 2}, minus(1)},
      {"mul.hi.u64", {minus(1), minus(1)}, minus(2)},
      {"mul.wide.s16", {0x8000, 2}, minus(0x10000)},
      {"mad.wide.u32", {0xffffffff, 0xffffffff, 1}, 0xfffffffe00000002},
      {"div.s32", {minus(7), 2}, minus(3)},
      {"rem.s32", {minus(7), 2}, minus(1)},
      {"div.s64", {u64{1} << 63, minus(1)}, u64{1} << 63},
      {"div.u32", {5, 0}, 0xffffffff},
      {"min.s32", {0xffffffff, 1}, minus(1)},
      {"min.u32", {0xffffffff, 1}, 1},
      {"shl.b32", {1, 32}, 0},
      {"shr.s32", {0x80000000, 99}, minus(1)},
      {"shr.u16", {0x8000, 15}, 1},
      {"shf.l.wrap.b32", {0x80000000, 1, 33}, 3},
      {"shf.r.clamp.b32", {5, 9, 40}, 9},
      {"clz.b32", {0}, 32},
      {"popc.b64", {minus(1)}, 64},
      {"brev.b32", {3}, 0xc0000000},
      {"bfind.s32", {minus(1)}, 0xffffffff},
      {"bfind.shiftamt.u32", {0x100}, 23},
      {"bfe.u32", {0xabcd, 4, 8}, 0xbc},
      {"bfe.s32", {0xabcd, 4, 8}, minus(0x44)},
      {"bfe.s32", {0x80000000, 40, 3}, minus(1)},
      {"bfi.b32", {0xff, 0, 28, 8}, 0xf0000000},
      {"bmsk.clamp.b32", {4, 99}, 0xfffffff0},
      {"bmsk.wrap.b32", {33, 2}, 6},
      {"lop3.b32", {0xf0, 0xcc, 0xaa, 0x96}, 0x96},
      {"prmt.b32", {0x33221100, 0x87665544, 0xf741}, 0xff874411},
      {"setp.lt.s32", {0xffffffff, 0}, 1},
      {"setp.lo.u32", {0xffffffff, 0}, 2},
      {"setp.eq.or.b32", {1, 2, 1}, 3},
  });
}

TEST_CASE("floating-point instructions round as they say", "[semantics]") {
  check_all({
      {"add.rn.f32", {f(1), f(0x1p-24F)}, f(1)},
      {"add.rp.f32", {f(1), f(0x1p-40F)}, f(1 + 0x1p-23F)},
      {"add.rz.f32", {f(1), f(-0x1p-40F)}, f(1 - 0x1p-24F)},
      {"sub.rm.f32", {f(1), f(1)}, f(-0.0F)},
      {"mul.rz.f32", {f(3e38F), f(2)}, 0x7f7fffff},
      {"div.rm.f64", {d(1), d(10)}, d(0.1) - 1},
      {"fma.rn.f32", {f(1 + 0x1p-23F), f(1 - 0x1p-23F), f(-1)}, f(-0x1p-46F)},
      {"add.ftz.f32", {0x80000001, f(-0.0F)}, f(-0.0F)},
      {"add.sat.f32", {kNaN, f(1)}, 0},
      {"mul.f32", {f(INFINITY), 0}, kNaN},
      {"min.f32", {0, f(-0.0F)}, f(-0.0F)},
      {"max.f32", {kNaN, f(-2)}, f(-2)},
      {"max.NaN.f32", {f(-2), kNaN}, kNaN},
      {"copysign.f32", {f(-1), f(3)}, f(-3)},
      {"ex2.approx.ftz.f32", {f(-130)}, 0},
      {"add.f16x2", {0x3c004000, 0x3c003c00}, 0x40004200},
      // 1.5 × 1.0078125 is a tie in bf16, which the tiny addend breaks downwards.
      {"fma.rn.bf16", {0x3fc0, 0x3f81, 0x8080}, 0x3fc1},
      {"setp.ne.f32", {kNaN, 0}, 2},
      {"setp.neu.f32", {kNaN, 0}, 1},
  });
}

TEST_CASE("conversions round, saturate and extend", "[semantics]") {
  check_all({
      {"cvt.s32.s8", {0x80}, minus(128)},
      {"cvt.u16.s32", {minus(1)}, 0xffff},
      {"cvt.sat.u8.s32", {minus(5)}, 0},
      {"cvt.sat.s8.s32", {minus(500)}, minus(128)},
      {"cvt.sat.s32.u64", {minus(1)}, 0x7fffffff},
      {"cvt.rni.s32.f32", {f(2.5F)}, 2},
      {"cvt.rmi.s32.f32", {f(-0.5F)}, minus(1)},
      {"cvt.rzi.u64.f32", {f(1e30F)}, minus(1)},
      {"cvt.rzi.s32.f32", {kNaN}, 0},
      {"cvt.rzi.s64.f32", {kNaN}, u64{1} << 63},
      {"cvt.rn.f32.u64", {0x8000008000000001}, f(0x1.000002p63F)},
      {"cvt.rz.f32.s32", {0x7fffffff}, f(0x1.fffffep30F)},
      {"cvt.rn.f16.f32", {f(65520)}, 0x7c00},
      {"cvt.rz.f16.f32", {f(1e9F)}, 0x7bff},
      {"cvt.rn.f16.f32", {f(0x1p-25F)}, 0},
      {"cvt.rp.f16.f32", {1}, 1},
      {"cvt.rn.relu.bf16x2.f32", {f(1), f(-1)}, 0x3f800000},
      {"cvt.rna.tf32.f32", {f(1 + 0x1p-11F)}, f(1 + 0x1p-10F)},
      {"cvt.f32.f16", {0x0001}, f(0x1p-24F)},
  });
}

TEST_CASE("rounding to f32 agrees with the processor", "[semantics]") {
  std::mt19937_64 engine(1);
  int disagreements = 0;
  for (int i = 0; i < 200000; ++i) {
    // Few digits make ties common; the exponents reach past both ends of the range.
    const auto digits = static_cast<double>(engine() >> (i % 2 == 0 ? 38 : 11));
    const double value =
        std::ldexp(i % 3 == 0 ? -digits : digits, static_cast<int>(engine() % 330) - 210);
    const auto rounded = static_cast<f32>(value);
    disagreements += isa::encode_float(value, Type::F32) != f(rounded) ||
                             isa::decode_float(f(rounded), Type::F32) != rounded
                         ? 1
                         : 0;
  }
  CHECK(disagreements == 0);
}

TEST_CASE("every 16-bit float survives widening and rounding", "[semantics]") {
  int changed = 0;
  for (u32 pattern = 0; pattern <= 0xffff; ++pattern) {
    const auto bits = static_cast<u16>(pattern);
    const auto half = static_cast<f32>(f16::from_bits(bits));
    const auto brain = static_cast<f32>(bf16::from_bits(bits));
    changed += f16(half).bits != ((bits & 0x7fff) > 0x7c00 ? 0x7fff : bits) ? 1 : 0;
    changed +=
        !std::isnan(brain) && (f(brain) != pattern << 16 || bf16(brain).bits != bits) ? 1 : 0;
  }
  CHECK(changed == 0);
}

}  // namespace
}  // namespace ptxgen::test

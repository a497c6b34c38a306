#include "isa/semantics.hpp"

#include <bit>
#include <cmath>
#include <random>

#include "testing/catch.hpp"
#include "testing/sample_values.hpp"
#include "testing/samples.hpp"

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

isa::Operation operation_named(std::string_view mnemonic) {
  const isa::Mnemonic words = isa::read_mnemonic(mnemonic).value();
  return {words.op, words.modifiers};
}

void check_all(std::initializer_list<Case> cases) {
  for (const Case& each : cases) {
    CAPTURE(std::string(each.mnemonic), each.sources[0], each.sources[1]);
    CHECK(isa::evaluate(operation_named(each.mnemonic), each.sources) == each.result);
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

TEST_CASE("narrow, packed and selecting integer instructions", "[semantics]") {
  check_all({
      {"mul24.lo.s32", {0x12ffffff, 3}, minus(3)},
      {"mul24.hi.u32", {0xffffff, 0xffffff}, 0xfffffe00},
      {"mul24.hi.s32", {0x800000, 0x7fffff}, minus(0x3fffff80)},
      {"mad24.hi.sat.s32", {0x7fffff, 0x7fffff, 0x7fffffff}, 0x7fffffff},
      {"mad.hi.sat.s32", {0x80000000, 0x7fffffff, 0x80000000}, minus(0x80000000)},
      {"sad.s16", {0x8000, 0x7fff, 2}, 1},
      {"sad.u64", {1, minus(1), 1}, minus(1)},
      {"dp4a.s32.u32", {0xff000002, 0xff000003, 10}, minus(239)},
      {"dp4a.u32.s32", {0xff000000, 0xff000000, 0}, minus(255)},
      {"dp2a.hi.s32.s32", {0xffff0100, 0x02fe7777, 0}, minus(514)},
      {"dp2a.lo.u32.u32", {0xffff0001, 0x77770203, 1}, 131074},
      {"add.s16x2", {0x7fffffff, 0x00010001}, 0x80000000},
      {"min.u16x2", {0x8000ffff, 0xffff0001}, 0x80000001},
      {"max.relu.s16x2", {0x80000005, 0xffff8000}, 5},
      {"min.relu.s32", {minus(4), 7}, 0},
      {"cnot.b16", {0x10000}, 1},
      {"fns.b32", {0xaaaaaaaa, 3, 1}, 3},
      {"fns.b32", {0xaaaaaaaa, 2, minus(1)}, 1},
      {"fns.b32", {0xaaaaaaaa, 2, 3}, 7},
      {"fns.b32", {0xaaaaaaaa, 2, 0}, 0xffffffff},
      {"fns.b32", {0xaaaaaaaa, 30, 2}, 0xffffffff},
      {"szext.wrap.s32", {0x1c, 35}, minus(4)},
      {"szext.wrap.u32", {0xff, 32}, 0},
      {"szext.clamp.u32", {0x80000001, 99}, 0x80000001},
      {"prmt.b32.f4e", {0x33221100, 0x87665544, 7}, 0x66554433},
      {"prmt.b32.b4e", {0x33221100, 0x87665544, 1}, 0x66870011},
      {"prmt.b32.rc8", {0x33221100, 0, 2}, 0x22222222},
      {"prmt.b32.ecl", {0x33221100, 0, 1}, 0x33221111},
      {"prmt.b32.ecr", {0x33221100, 0, 2}, 0x22221100},
      {"prmt.b32.rc16", {0x33221100, 0, 3}, 0x33223322},
      {"lop3.and.b32", {6, 3, 0, 0xc0, 1}, 0x100000002},
      {"lop3.or.b32", {4, 3, 0, 0xc0, 0}, 0},
      {"slct.u16.s32", {1, 2, 0x80000000}, 2},
      {"slct.b64.f32", {1, 2, f(-0.0F)}, 1},
      {"slct.b32.f32", {1, 2, kNaN}, 2},
      {"slct.ftz.b32.f32", {1, 2, 0x80000001}, 1},
  });
}

TEST_CASE("the carry flag passes along a chain", "[semantics]") {
  struct Link {
    std::string_view mnemonic;
    isa::Sources sources;
    u64 result;
    bool carry;
  };
  for (const Link& link : std::initializer_list<Link>{
           {"add.cc.u32", {0xffffffff, 1, 1}, 0, true},
           {"add.cc.s32", {0x7fffffff, 1}, minus(0x80000000), false},
           {"addc.cc.s64", {minus(1), 0, 1}, 0, true},
           {"sub.cc.s32", {1, 0xffffffff}, 2, false},
           {"subc.cc.u64", {5, 5, 0}, minus(1), false},
           {"subc.cc.u32", {5, 4, 0}, 0, true},
           {"sub.cc.u32", {5, 0}, 5, true},
           {"mad.lo.cc.u32", {0xffffffff, 0xffffffff, 0xfffffffe}, 0xffffffff, false},
           {"madc.hi.cc.u64", {minus(1), minus(1), 1, 1}, 0, true},
           {"madc.hi.cc.s32", {0xffffffff, 1, 1, 0}, 0, true},
       }) {
    CAPTURE(std::string(link.mnemonic));
    CHECK(isa::evaluate(operation_named(link.mnemonic), link.sources) == link.result);
    CHECK(isa::carry_out(operation_named(link.mnemonic), link.sources) == link.carry);
  }
}

TEST_CASE("floats are compared and classed", "[semantics]") {
  check_all({
      {"set.lt.f32.s16", {0x8000, 0}, f(1)},
      {"set.gtu.and.u32.f64", {d(NAN), 0, 1}, 0xffffffff},
      {"set.eq.ftz.f16.f32", {1, f(-0.0F)}, 0x3c00},
      {"set.ne.s16.bf16", {1, 0}, minus(1)},
      {"set.lt.bf16x2.bf16x2", {0xbf803f80, 0}, 0x3f800000},
      {"set.lt.xor.u32.f16x2", {0xbc003c00, 0, 1}, 0xffff},
      {"setp.gt.f16x2", {0x3c003c00, 0}, 3},
      {"setp.nan.bf16x2", {0x7fff0000, 0}, 2},
      {"testp.normal.f32", {0}, 1},
      {"testp.normal.f64", {1}, 0},
      {"testp.subnormal.f32", {0x807fffff}, 1},
      {"testp.finite.f64", {d(NAN)}, 0},
      {"testp.infinite.f32", {0xff800000}, 1},
      {"testp.notanumber.f32", {0x7f800001}, 1},
  });
}

TEST_CASE("floating-point instructions treat special values as the manual says", "[semantics]") {
  constexpr u64 kSignalling = 0xfff0000000000123;
  check_all({
      {"max.xorsign.abs.f32", {f(-3), f(2)}, f(-3)},
      {"min.xorsign.abs.f32", {f(-3), f(-2)}, f(2)},
      {"min.xorsign.abs.f16x2", {0xfe00c000, 0x3c003c00}, 0xbc00bc00},
      {"min.NaN.xorsign.abs.bf16", {0xffc0, 0x3f80}, 0x7fff},
      {"fma.rn.relu.f16", {0xbc00, 0x3c00, 0}, 0},
      {"fma.rn.oob.f16x2", {0x7ff77ff6, 0x3c003c00, 0x3c003c00}, 0x7fff},
      {"copysign.f32", {f(-1), 0x7f800001}, 0xff800001},
      {"abs.f64", {kSignalling}, kSignalling},
      {"add.f64", {d(1), kSignalling}, 0xfff8000000000123},
      {"max.f64", {kSignalling, d(1)}, d(1)},
      {"div.approx.f32", {f(0x1p127F), f(-0x1p127F)}, f(-0.0F)},
      {"div.approx.f32", {f(INFINITY), f(0x1p127F)}, kNaN},
      {"div.full.f32", {f(0x1p127F), f(0x1p127F)}, f(1)},
      {"rcp.approx.ftz.f64", {d(3) + 0xffffffff}, 0x3fd5555500000000},
      {"rcp.approx.ftz.f64", {d(-0x1p-1030)}, d(-HUGE_VAL)},
      {"rsqrt.approx.ftz.f64", {d(-1)}, 0x7fffffff00000000},
      {"rsqrt.approx.f64", {d(0x1p-1030)}, d(0x1p515)},
      {"ex2.approx.ftz.bf16x2", {0xc3000001}, 0x3f80},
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
      {"cvt.rn.satfinite.f16x2.f32", {f(-INFINITY), kNaN}, 0xfbff7fff},
      {"cvt.rna.satfinite.tf32.f32", {0x7f7fffff}, 0x7f7fe000},
      {"cvt.rn.f16.bf16", {0x4780}, 0x7c00},
      {"cvt.rpi.bf16.bf16", {0x0001}, 0x3f80},
      {"cvt.rn.satfinite.e4m3x2.f32", {f(1e9F), f(-0x1p-9F)}, 0x7e81},
      {"cvt.rn.satfinite.e4m3x2.f32", {kNaN, f(272)}, 0x7f78},
      {"cvt.rn.satfinite.relu.e5m2x2.f16x2", {0x7c00bc00}, 0x7b00},
      {"cvt.rn.f16x2.e4m3x2", {0xff78}, 0x7fff5c00},
      {"cvt.rn.relu.f16x2.e5m2x2", {0x7cbc}, 0x7c000000},
      {"cvt.pack.sat.s16.s32", {minus(99999), 99999}, 0x80007fff},
      {"cvt.pack.sat.u8.s32.b32", {300, minus(1), 0x12345678}, 0x5678ff00},
      {"cvt.pack.sat.s2.s32.b32", {minus(7), 7, 1}, 0x19},
  });
}

TEST_CASE("atomic operations", "[semantics]") {
  const auto left = [](std::string_view mnemonic, Space space, u64 old, u64 b, u64 c = 0) {
    return isa::evaluate_atomic(operation_named(mnemonic), space, old, b, c);
  };
  CHECK(left("atom.inc.u32", Space::Global, 7, 7) == 0);
  CHECK(left("atom.dec.u32", Space::Global, 9, 7) == 7);
  CHECK(left("atom.cas.b16", Space::Global, 5, 0x10005, 0x20009) == 9);
  CHECK(left("red.min.s64", Space::Shared, 1, minus(1)) == minus(1));
  CHECK(left("atom.add.f32", Space::Global, 1, 1) == 0);
  CHECK(left("atom.add.f32", Space::Shared, 1, 1) == 2);
  CHECK(left("atom.add.noftz.bf16x2", Space::Global, 0x3f800001, 0x3f800001) == 0x40000002);
  CHECK(left("red.max.noftz.v2.f16", Space::Global, 0x7fff, 0xbc00) == 0xbc00);
}

TEST_CASE("every form without effects has a result that ignores its operands' spare bits",
          "[semantics]") {
  std::mt19937_64 engine(3);
  for (const isa::Form& form : isa::all_forms()) {
    if (form.effects != isa::Effect::None) continue;
    for (const isa::Modifiers& modifiers : some_modifiers(form, 50)) {
      const isa::Operation operation(form.op, modifiers);
      bool is_affected = false;
      for (int round = 0; round < 20; ++round) {
        isa::Sources clean{};
        isa::Sources dirty{};
        for (std::size_t i = 1; i < form.operands.size(); ++i) {
          const Type type = isa::operand_type(form, modifiers, i);
          const int bits = std::max(8 * size_of(type), 1);
          clean[i - 1] = bits > 64 ? engine() : awkward(isa::modifier_for(type), engine);
          dirty[i - 1] = clean[i - 1] | (bits < 64 ? engine() << bits : 0);
        }
        is_affected |= isa::evaluate(operation, clean) != isa::evaluate(operation, dirty);
      }
      if (is_affected) FAIL_CHECK(sample_of(form, modifiers).value().text);
    }
  }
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

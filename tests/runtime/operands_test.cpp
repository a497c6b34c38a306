// Operands that are more than a name or a number: those of the video instructions, and sums.
#include <ptxgen/validator.hpp>

#include "ir/ir.hpp"
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

/// What the body leaves in %r0, which must be the same once the module is printed and parsed.
u32 result_of(const std::string& body) {
  const Snippet snippet{.body =
                            "mov.b32 %r1, 0x80ff7f02; mov.b32 %r2, 0x01fe8003; "
                            "mov.b32 %r3, 0x11223344;\n" +
                            body + "; st.global.u32 [%out], %r0;",
                        .threads = 1,
                        .items = ".global .u32 squares[5] = {0, 1, 4, 9, 16};"};
  CHECK(Module::parse(snippet.module().print()).ir() == snippet.module().ir());
  return snippet.run_soundly()[0];
}

TEST_CASE("video instructions give the values that the manual defines", "[video]") {
  // The bytes of a are -128, -1, 127 and 2; those of b are 1, -2, -128 and 3.
  const auto [body, wanted] = GENERATE(table<std::string, s64>({
      {"vadd.u32.u32.u32 %r0, %r1.b3, %r2.b2", 128 + 254},
      {"vadd.s32.s32.u32 %r0, %r1.b3, %r2.h0", -128 + 0x8003},
      {"vadd.u32.u32.u32 %r0, %r1, %r1", 0x01fefe04},
      {"vadd.u32.u32.u32.sat %r0, %r1, %r1", 0xffffffff},
      {"vadd.s32.s32.s32.sat %r0, %r1, %r1", 0x80000000},
      {"vadd.u32.u32.u32 %r0.b1, %r1.b2, 3, %r3", 0x11220244},
      {"vadd.u32.u32.u32.sat %r0.b1, %r1.b2, 3, %r3", 0x1122ff44},
      {"vsub.s32.s32.u32.sat %r0.h1, %r1.h1, %r2.h0, %r3", 0x80003344},
      {"vsub.u32.u32.u32.sat %r0, %r1.b0, %r2.b0", 0},
      {"vabsdiff.u32.s32.s32.add %r0, %r1.b1, %r2.b1, %r3", 0x11223344 + 255},
      {"vabsdiff.u32.u32.s32.sat %r0, 0xffffffff, %r1", 0xffffffff},
      {"vmin.s32.u32.s32 %r0, %r1.b2, %r2.b2", -2},
      {"vmax.s32.s32.s32.min %r0, %r1.b1, %r2.b1, -5", -5},
      {"vmax.u32.s32.s32.min %r0, %r1.b1, %r2.b1, -5", 127},
      {"vmin.u32.u32.u32.max %r0, %r1, %r2, %r3", 0x11223344},
      {"vshl.u32.u32.u32.wrap %r0, %r1.b1, 33", 254},
      {"vshl.u32.u32.u32.clamp %r0, %r1.b1, 33", 0},
      {"vshl.s32.s32.u32.sat.clamp %r0, %r1.b1, 25", 0x7fffffff},
      {"vshl.u32.u32.u32.wrap.add %r0, %r1.b2, %r2.b0, 1", 255 * 8 + 1},
      {"vshr.s32.s32.u32.clamp %r0, %r1, %r2.b2", -1},
      {"vshr.u32.u32.u32.wrap %r0, %r1, %r2.b2", 2},
      {"vset.s32.s32.lt %r0, %r1.b3, %r2.b3", 1},
      {"vset.u32.s32.lt %r0, %r1.b3, %r2.b3", 0},
      {"vset.s32.u32.ne.max %r0, %r1, %r1, -5", -5},
      {"vset.u32.u32.ge %r0.b3, %r1, %r2, %r3", 0x01223344},
      {"vmad.s32.s32.s32 %r0, %r1.b3, %r2.b2, 5", 261},
      {"vmad.s32.u32.u32 %r0, -%r1.b0, %r2.b0, %r3", 0x11223344 - 6},
      {"vmad.s32.u32.u32 %r0, -%r1.b0, -%r2.b0, -%r3", 6 - 0x11223344},
      {"vmad.u32.u32.u32.po.shr7 %r0, %r1.b2, %r2.b3, 0", 2},
      {"vmad.s32.s32.s32.shr15 %r0, %r1.b3, %r2.b3, 0", -1},
      {"vmad.u32.u32.u32.shr15 %r0, %r1, 0x4000, 0", 0x407fbf81},
      {"vmad.u32.u32.u32.sat %r0, %r1, %r1, 0", 0xffffffff},
      {"vmad.s32.s32.u32.sat %r0, %r1, %r1, 0", 0x80000000},
      {"vadd4.u32.u32.u32 %r0, %r1, %r2, %r3", 0x81fdff05},
      {"vadd4.u32.u32.u32.sat %r0.b20, %r1, %r2, %r3", 0x11ff3305},
      {"vsub4.s32.s32.s32.sat %r0, %r1, %r2, %r3", 0x80017fff},
      {"vabsdiff4.u32.u32.u32.add %r0, %r1, %r2, %r3", 0x11223344 + 127 + 1 + 1 + 1},
      {"vavrg4.s32.s32.s32 %r0, %r1, %r2, %r3", 0xc0feff03},
      {"vmin4.u32.u32.u32 %r0, %r1.b0123, %r2.b2222, %r3", 0x027fff80},
      {"vmax4.s32.s32.s32 %r0, %r1.b7654, %r2.b0000, %r3", 0x02020203},
      {"vset4.s32.s32.gt %r0, %r1, %r2, %r3", 0x00010100},
      {"vadd2.s32.s32.s32.add %r0.h1, %r1, %r2, %r3", 0x11223344 - 0x7f01 + 0x01fe},
      {"vsub2.u32.u32.u32.sat %r0, %r1, %r2, %r3", 0x7f010000},
      {"vavrg2.u32.u32.u32 %r0.h0, %r1, %r2, %r3", 0x11227f83},
      {"vabsdiff2.u32.s32.s32 %r0, %r1.h01, %r2, %r3", 0x7d0400fc},
      {"vmin2.s32.s32.s32 %r0, %r1, %r2, %r3", 0x80ff8003},
      {"vmax2.u32.u32.u32 %r0, %r1, %r2, %r3", 0x80ff8003},
      {"vset2.u32.u32.ne.add %r0, %r1, %r2.h30, %r3", 0x11223345},
  }));
  CAPTURE(body);
  CHECK(result_of(body) == static_cast<u32>(wanted));
}

TEST_CASE("a name plus a constant, or an array's element, can be an operand", "[text]") {
  const auto [body, wanted] = GENERATE(table<std::string, s64>({
      {"sub.u32 %r0, %r3+4, %r3+-1", 5},
      {"mov.u32 %r0, %laneid+7", 7},
      {"mov.u32 %r0, 1; add.u32 %r0, %r0+1, %r0", 3},
      {"mov.u64 %d0, %r1+0x80000000; shr.u64 %d0, %d0, 16; cvt.u32.u64 %r0, %d0", 0xff},
      {"mov.u64 %d0, 0x500000001; mov.u32 %r0, %d0+1", 2},
      {"st.shared.u8 [cells], %r3+0xc0; ld.shared.u8 %r0, [cells]", 4},
      {"sub.u32 %r0, cells+12, %cells", 12},
      {"setp.eq.u32 %p, cells+0, %cells; selp.u32 %r0, 1, 2, %p", 1},
      {"mov.u64 %d0, 4; add.u64 %d0, %d0, squares+8; ld.global.u32 %r0, [%d0]", 9},
      {"ld.global.u32 %r0, squares[%t+4]", 16},
      {"ld.u32 %r0, primes[%t+2]", 5},
      {"mov.u64 %d0, 3; mov.u64 %d0, squares[%d0]; ld.global.u32 %r0, [%d0]", 9},
      {"st.shared.u8 cells[%t+9], 6; ld.shared.u8 %r0, [cells+9]", 6},
  }));
  CAPTURE(body);
  CHECK(result_of(body) == static_cast<u32>(wanted));
}

TEST_CASE("the linter follows these operands into an address", "[video]") {
  const auto has_errors = [](int last) {
    // The threads store to the words from `last` down, of 256.
    const std::string body = fmt::format(
        "vmad.s32.u32.u32 %r0, -%t.b0, 4, {}; add.u32 %r0, %r0+4, cells+0; st.shared.u32 [%r0], "
        "%t;",
        4 * last - 4);
    return validate(Snippet{body}.module(), {.blocks = {{"e", Dim3{32}}}}).has_errors();
  };
  CHECK_FALSE(has_errors(255));
  CHECK_FALSE(has_errors(31));
  CHECK(has_errors(256));
  CHECK(has_errors(30));
}

}  // namespace
}  // namespace ptxgen::test

// A load of unwritten or contested bits is a fault only if they reach a store, an address or a
// branch.
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

/// `harmless` and `harmful` each follow `loads`, and leave a result in %r9.
struct Fates {
  std::string loads;
  std::string harmless;
  std::string harmful;
};

void check(const std::string& start, const Fates& fates) {
  CAPTURE(fates.loads, fates.harmless, fates.harmful);
  const auto finding = [&](const std::string& fate) {
    return Snippet{.body = start + fates.loads + fate + Snippet::use("%r9"),
                   .items = ".func (.reg .b32 r) same(.param .b32 v) { ld.param.b32 r, [v]; ret; }"}
        .finding();
  };
  CHECK(finding(fates.harmless) == "no error");
  CHECK_THAT(finding(fates.harmful), Says("[uninitialized-memory]"));
}

TEST_CASE("unwritten bits are followed through a thread's registers", "[sanitizer]") {
  // Of %r0 only the top byte is unwritten, and of %r1 everything.
  const std::string start = R"(
    .reg .b16 %h<2>; mov.u32 %r9, 0; setp.lt.u32 %p, %t, 99;
    st.shared.u16 [cells], 7; st.shared.u8 [cells+2], 7; ld.shared.v2.u32 {%r0, %r1}, [cells];)";
  for (const Fates& fates : std::vector<Fates>{
           {"", "and.b32 %r9, %r0, 0xffffff;", "and.b32 %r9, %r0, 0x1ffffff;"},
           {"", "or.b32 %r9, %r0, 0xff000000;", "xor.b32 %r9, %r0, 0xff000000;"},
           {"", "shl.b32 %r9, %r0, 8;", "shl.b32 %r9, %r0, 7;"},
           {"", "bfe.u32 %r9, %r0, 8, 16;", "bfe.u32 %r9, %r0, 9, 16;"},
           {"", "prmt.b32 %r9, %r0, %r1, 0x0120;", "prmt.b32 %r9, %r0, %r1, 0x0124;"},
           {"mov.b32 {%h0, %h1}, %r0;", "cvt.u32.u16 %r9, %h0;", "cvt.u32.u16 %r9, %h1;"},
           {"mov.b64 %d0, {%t, %r1};", "cvt.u32.u64 %r9, %d0;", "mov.b64 {_, %r9}, %d0;"},
           {"add.f32 %r2, %r1, %r1;", "selp.b32 %r9, 1, %r2, %p;", "selp.b32 %r9, %r2, 1, %p;"},
           {"mov.u32 %r9, %r1;", "@%p mov.u32 %r9, 1;", "@!%p mov.u32 %r9, 1;"},
           {"", "@!%p st.global.u32 [%out], %r1;", "@%p st.global.u32 [%out], %r1;"},
           {"setp.eq.u32 %q, %r1, 0;", "or.pred %q, %q, %p; @%q ret;", "@%q ret;"},
           {"setp.eq.u32 %q, %r1, 0; @%q bra met; mov.u32 %r8, 1; met:", "", "mov.u32 %r9, %r8;"},
           {"setp.eq.u32 %q, %r1, 0; @%q bra met;",
            "mov.u32 %r8, 1; met:", "st.global.u32 [%out], 1; met:"},
           {"st.shared.u32 [cells+8], %r0;", "ld.shared.u16 %r9, [cells+8];",
            "ld.shared.u16 %r9, [cells+10];"},
           {"", "st.shared.u32 [cells+8], %r0;", "st.shared.u32 [cells+8], %r1;"},
           {"{ .param .b32 a; st.param.b32 [a], %r0; call (%r2), same, (a); }",
            "and.b32 %r9, %r2, 0xff;", "mov.u32 %r9, %r2;"},
           {"setp.eq.u32 %q, %r1, 0;", "@%q mov.u32 %r8, 1;", "@%q mov.u32 %r9, 1;"},
           {"", "setp.eq.or.u32 %q, %r1, 0, %p; selp.u32 %r9, 1, 0, %q;",
            "setp.eq.and.u32 %q, %r1, 0, %p; selp.u32 %r9, 1, 0, %q;"},
           {"", "and.b32 %r2, %r0, 4; add.u32 %r2, %r2, %cells; ld.shared.u32 %r8, [%r2];",
            "and.b32 %r2, %r1, 4; add.u32 %r2, %r2, %cells; ld.shared.u32 %r8, [%r2];"},
           {"st.local.u32 [frame], %r0;", "ld.local.u16 %r9, [frame];",
            "ld.local.u16 %r9, [frame+2];"},
           {"st.local.u32 [frame], %r1;", "st.local.u32 [frame], 1; ld.local.u32 %r9, [frame];",
            "st.local.u16 [frame], 1; ld.local.u32 %r9, [frame];"}})
    check(start, fates);
}

TEST_CASE("unwritten bits are followed between lanes", "[sanitizer]") {
  // Only lane 5 has an unwritten %r0.
  const std::string start = R"(
    mad.lo.u32 %r1, %t, 4, %cells; setp.ne.u32 %p, %t, 5; @%p st.shared.u32 [%r1], 1;
    ld.shared.u32 %r0, [%r1];)";
  check(start,
        {"", "shfl.sync.idx.b32 %r9, %r0, 4, 31, -1;", "shfl.sync.idx.b32 %r9, %r0, 5, 31, -1;"});
  check(start, {"selp.b32 %r2, %r0, 0, %p;", "redux.sync.add.u32 %r9, %r2, -1;",
                "redux.sync.add.u32 %r9, %r0, -1;"});
}

TEST_CASE("an unwritten row of a tile reaches only its own results", "[sanitizer]") {
  // Row 3 of the first tile is unwritten, and so is what `mma` makes of it.
  const std::string start = R"(
    mad.lo.u32 %r1, %t, 16, %cells; setp.ne.u32 %p, %t, 3; @%p st.shared.v4.u32 [%r1], {0,0,0,0};
    bar.sync 0; .reg .f32 %f<4>; .reg .f32 %z; mov.f32 %z, 0f00000000; mov.u32 %r8, 0;
    shr.u32 %r6, %t, 2; and.b32 %r7, %t, 3;)";
  const auto product = [](const char* load, const char* a, const char* b) {
    return fmt::format(
        "ldmatrix.sync.aligned.m8n8.x1{}.shared.b16 {{%r0}}, [%r1];"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {{%f0,%f1,%f2,%f3}}, {{{}}}, {{{}}}, "
        "{{%z,%z,%z,%z}};",
        load, a, b);
  };
  const auto unless = [](const char* index, int value, const char* result) {
    return fmt::format("setp.eq.u32 %q, {}, {}; selp.b32 %r9, 0, {}, %q;", index, value, result);
  };
  check(start, {product("", "%r0, %r8", "%r8"), unless("%r6", 3, "%f1"), unless("%r6", 2, "%f1")});
  check(start, {product("", "%r8, %r0", "%r8"), "mov.b32 %r9, %f0;", "mov.b32 %r9, %f2;"});
  check(start, {product("", "%r8, %r8", "%r0"), unless("%r7", 1, "%f3"), unless("%r7", 2, "%f3")});
  check(start, {product("", "%r8, %r8", "%r0"), "mov.b32 %r9, %f2;", "mov.b32 %r9, %f1;"});
  check(start, {"ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r0}, [%r1];",
                "and.b32 %r9, %r0, 0xffff;", unless("%r7", 0, "%r0")});
}

TEST_CASE("a load is followed only in the turns in which it races", "[sanitizer]") {
  // Each turn fetches for the next, and then the other warp overwrites what the last has fetched.
  const auto finding = [](int turns_used) {
    return Snippet{fmt::format(R"(
      mad.lo.u32 %r0, %t, 4, %cells; xor.b32 %r1, %r0, 128; mov.u32 %r2, 0; mov.u32 %r4, 0;
      st.shared.u32 [%r0], 1;
      again: bar.sync 0; ld.shared.u32 %r3, [%r1]; add.u32 %r2, %r2, 1;
      setp.le.u32 %p, %r2, {}; @%p add.u32 %r4, %r4, %r3; setp.lt.u32 %p, %r2, 3; @%p bra again;
      st.shared.u32 [%r0], 2; st.global.u32 [%out], %r4;)",
                               turns_used),
                   64}
        .finding();
  };
  CHECK(finding(2) == "no error");
  CHECK_THAT(finding(3), Says("[missing-barrier]"));
}

TEST_CASE("a launch that is run again to follow a load has its effects once", "[sanitizer]") {
  // The second warp loads what the first doubles in place, and only the first stores.
  const auto doubling = [](int storing_threads, u64 seed) {
    return Snippet{.body = fmt::format(R"(
        and.b32 %r0, %t, 31; mad.lo.u32 %r0, %b, 64, %r0; mad.wide.u32 %d0, %r0, 4, %base;
        ld.global.u32 %r1, [%d0]; add.u32 %r1, %r1, %r1; setp.lt.u32 %p, %t, {};
        @%p st.global.u32 [%out], %r1; setp.eq.u32 %p, %t, 0;
        @%p red.global.add.u32 [%base+252], 1;)",
                                       storing_threads),
                   .threads = 64,
                   .blocks = 5,
                   .words = ramp<u32>(320),
                   .inspection = {.seed = seed}};
  };
  const u64 seed = GENERATE(0U, 1U, 2U, 3U);
  CHECK(doubling(32, seed).run_soundly() == each(320, [](u32 i) {
          return i == 63 ? i + 5 : i % 64 < 32 ? 2 * i : i;
        }));
  CHECK_THAT(doubling(33, seed).finding(), Says("[global-race]") && Says("is stored here"));

  Snippet profiled = doubling(32, seed);
  profiled.inspection = {.sanitize = true, .profile = std::make_shared<Profile>()};
  profiled.run();
  CHECK(profiled.inspection.profile->kernels().at(0).launches == 1);
}

}  // namespace
}  // namespace ptxgen::test

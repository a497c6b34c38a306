// Calls, the stack, and the functions that a driver provides.
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

TEST_CASE("lanes recurse to different depths", "[calls]") {
  // A register, a predicate and a local variable each have to outlive a call.
  const Snippet recursion{.body = R"(
    rem.u32 %r0, %t, 13; call (%r1), fibonacci, (%r0); st.global.u32 [%out], %r1;)",
                          .threads = 150,
                          .items = R"(
    .func (.reg .u32 %sum) fibonacci(.reg .u32 %n) {
      .reg .u32 %m, %first; .reg .pred %small; .local .u32 kept;
      mov.u32 %sum, %n; setp.lt.u32 %small, %n, 2; @%small ret;
      st.local.u32 [kept], %n; sub.u32 %m, %n, 1; call (%first), fibonacci, (%m);
      ld.local.u32 %m, [kept]; sub.u32 %m, %m, 2; call (%sum), fibonacci, (%m);
      @!%small add.u32 %sum, %sum, %first;
    })"};
  CHECK(recursion.run_soundly() == each(150, [](u32 t) { return fibonacci(t % 13); }));
}

TEST_CASE("structs pass through a table of functions, and lanes meet again", "[calls]") {
  const Snippet dispatch{.body = R"(
    and.b32 %r0, %t, 1; mov.u64 %d0, table; mad.wide.u32 %d0, %r0, 8, %d0; ld.global.u64 %d1, [%d0];
    { .param .align 4 .b8 pair[8]; .param .b32 result;
      st.param.u32 [pair], %t; st.param.u32 [pair+4], 5;
      shape: .callprototype (.param .b32 _) _ (.param .align 4 .b8 _[8]);
      call (result), %d1, (pair), shape; ld.param.u32 %r1, [result]; }
    activemask.b32 %r2; and.b32 %r1, %r1, %r2; st.global.u32 [%out], %r1;)",
                         .items = R"(
    .func (.param .b32 out) sum(.param .align 4 .b8 in[8]) {
      .reg .u32 %a, %b; ld.param.u32 %a, [in]; ld.param.u32 %b, [in+4];
      add.u32 %a, %a, %b; st.param.u32 [out], %a; ret; }
    .func (.param .b32 out) product(.param .align 4 .b8 in[8]) {
      .reg .u32 %a, %b; .reg .u64 %in; .global .u32 extra = 100;
      mov.u64 %in, in; ld.local.u32 %a, [%in]; ld.param.u32 %b, [in+4]; mul.lo.u32 %a, %a, %b;
      ld.global.u32 %b, [extra]; add.u32 %a, %a, %b; st.param.u32 [out], %a; ret; }
    .global .u64 table[2] = {sum, product};)"};
  CHECK(dispatch.run_soundly() == each(32, [](u32 t) { return t % 2 == 0 ? t + 5 : 5 * t + 100; }));
}

TEST_CASE("a branch goes by its index", "[calls]") {
  const auto by_remainder = [](int divisor) {
    return Snippet{fmt::format(R"(
      rem.u32 %r0, %t, {}; ways: .branchtargets one, two, one; brx.idx %r0, ways;
      one: st.global.u32 [%out], 1; ret;
      two: st.global.u32 [%out], 2;)",
                               divisor)};
  };
  CHECK(by_remainder(3).run() == each(32, [](u32 t) { return t % 3 == 1 ? 2 : 1; }));
  CHECK_THAT(by_remainder(4).fault(), Says("takes branch 3 of 3"));
  const Snippet to_functions{.body = "ways: .calltargets f; brx.idx %t, ways;",
                             .items = ".func f() {}"};
  CHECK_FAILS(JitError, ".branchtargets",
              to_functions.run(Device::open("cpu", {.checks = Checks::None})));
}

TEST_CASE("alloca gives each thread its own memory, until the stack is restored", "[calls]") {
  const std::string body = R"(
    stacksave.u64 %d0; mad.wide.u32 %d1, %t, 4, 4; alloca.u64 %d2, %d1; alloca.u64 %d3, 4, 16;
    st.local.u32 [%d2], %t; st.local.u32 [%d3], 1000; and.b64 %d4, %d3, 15; cvt.u32.u64 %r1, %d4;
    ld.local.u32 %r0, [%d2]; add.u32 %r0, %r0, %r1; st.global.u32 [%out], %r0; stackrestore.u64 %d0;)";
  CHECK(Snippet{body}.run() == ramp<u32>(32));
  CHECK_THAT(Snippet{body + "ld.local.u32 %r0, [%d2];"}.fault(), Says("of local memory"));
  CHECK_THAT(Snippet{"alloca.u64 %d0, -1;"}.fault(), Says("[stack-overflow]"));
}

TEST_CASE("a function cannot give back its own frame", "[calls]") {
  const Snippet endless{.body = "call f;", .items = ".func f() { stackrestore.u64 0; call f; }"};
  CHECK_THAT(endless.fault(), Says("below what its function may give back"));
}

TEST_CASE("functions that recurse through each other keep their registers", "[calls]") {
  const auto adding = [](std::string_view name, std::string_view next) {
    return fmt::format(R"(.func (.reg .u32 sum) {}(.reg .u32 n) {{
      .reg .pred %z; .reg .u32 %m; mov.u32 sum, 0; setp.eq.u32 %z, n, 0; @%z ret;
      sub.u32 %m, n, 1; {} add.u32 sum, %m, n; }})",
                       name, next);
  };
  const Snippet ring{.body = "call (%r0), a, (%t); st.global.u32 [%out], %r0;",
                     .items = ".func (.reg .u32 sum) a(.reg .u32 n);" +
                              adding("c", "call (%m), a, (%m);") +
                              adding("b", R"(.reg .u64 %f; mov.u64 %f, c; list: .calltargets c;
                              call (%m), %f, (%m), list;)") +
                              adding("a", "call (%m), b, (%m);")};
  CHECK(ring.run() == each(32, [](u32 n) { return n * (n + 1) / 2; }));
}

TEST_CASE("a bad call faults", "[calls]") {
  const std::string items = ".func forever() { call forever; }";
  const std::string through = "shape: .callprototype _ (.reg .u32 _); call %d0, (%t), shape;";
  CHECK_THAT((Snippet{.body = "call forever;", .items = items}.fault()),
             Says("calls deep [stack-overflow]"));
  CHECK_THAT((Snippet{.body = "mov.u64 %d0, 8;" + through, .items = items}.fault()),
             Says("where there is no function"));
  CHECK_THAT((Snippet{.body = "mov.u64 %d0, forever;" + through, .items = items}.fault()),
             Says("another signature"));
}

/// A module's array of characters, with a NUL.
std::string text_variable(std::string_view name, std::string_view text) {
  std::string bytes;
  for (const char c : text) bytes += fmt::format("{}, ", int{c});
  return fmt::format(".global .b8 {}[{}] = {{{}0}};", name, text.size() + 1, bytes);
}

TEST_CASE("printf prints as C does", "[calls]") {
  std::string printed;
  const Device cpu =
      Device::open("cpu", {.print = [&](std::string_view text) { printed += text; }});
  const Snippet print{
      .body = R"(
    .local .align 8 .b8 values[48]; cvta.global.u64 %d0, format; cvta.local.u64 %d1, values;
    cvta.global.u64 %d2, word; sub.s32 %r0, %t, 1;
    st.local.u32 [values], %r0; st.local.f64 [values+8], 0d4004000000000000;
    st.local.u64 [values+16], %d2; st.local.u64 [values+24], 0x123456789;
    st.local.v2.u32 [values+32], {3, 65}; st.local.u32 [values+40], 511;
    { .param .b64 a; .param .b64 b; .param .b32 count; st.param.b64 [a], %d0; st.param.b64 [b], %d1;
      call (count), vprintf, (a, b); ld.param.u32 %r1, [count]; st.global.u32 [%out], %r1; })",
      .threads = 2,
      .items = ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 v);" +
               text_variable("format", "%+03d %6.2f %-4.2s|%llX %*c %hhu 100%% %n%") +
               text_variable("word", "abc")};
  CHECK(print.run(cpu) == std::vector<u32>{7, 7});
  CHECK(printed ==
        "-01   2.50 ab  |123456789   A 255 100% %n%+00   2.50 ab  |123456789   A 255 100% %n%");
}

TEST_CASE("a failed assertion says which", "[calls]") {
  const Snippet assertion{.body = R"(
    cvta.global.u64 %d0, condition; cvta.global.u64 %d1, file; setp.eq.u32 %p, %t, 9;
    @%p call __assertfail, (%d0, %d1, 12, 0, 1);)",
                          .items =
                              ".extern .func __assertfail(.param .b64 a, .param .b64 b, "
                              ".param .b32 c, .param .b64 d, .param .b64 e);" +
                              text_variable("condition", "i < n") + text_variable("file", "k.cu")};
  CHECK_THAT(assertion.fault(), Says("thread (9,0,0)") && Says("`i < n` failed at k.cu:12 [trap]"));
}

}  // namespace
}  // namespace ptxgen::test

#include <fmt/format.h>

#include <ptxgen/dsl.hpp>
#include <ptxgen/validator.hpp>

#include "testing/catch.hpp"

namespace ptxgen {
namespace {

using test::Says;

/// The rules that a body draws, in order. It has `%t`, `%own` (the address of tile[t]), `%n` and
/// `%data` to work with.
std::string rules_of(std::string_view body, std::string_view functions = "") {
  const std::string text = fmt::format(R"(.version 8.0
.target sm_90a
.address_size 64
.shared .align 16 .b32 tile[128];
{}
.visible .entry test(.param .u64 data, .param .u32 n) .reqntid 128 {{
.reg .pred %p, %q;
.reg .b32 %t, %own, %n, %x, %y, %i;
.reg .b64 %data, %a, %b;
ld.param.u64 %data, [data];
ld.param.u32 %n, [n];
mov.u32 %t, %tid.x;
mov.u32 %own, tile;
mad.lo.u32 %own, %t, 4, %own;
{}
ret;
}})",
                                       functions, body);
  const Report report = validate(text, "test.ptx", {.disabled = {"bank-conflict", "local-memory"}});
  std::string rules;
  for (const Finding& finding : report.findings())
    rules += fmt::format("{}{}", rules.empty() ? "" : " ", finding.rule);
  return rules;
}

TEST_CASE("each rule's faulty example draws it, and the corrected one draws nothing",
          "[validator]") {
  for (const Rule& rule : all_rules()) {
    if (rule.needs_a_run) continue;
    CAPTURE(rule.name);
    const Report faulty = validate(rule.faulty, "faulty.ptx");
    CHECK(faulty.holds(rule.name));
    CHECK(faulty.count(rule.severity) != 0);
    CHECK(to_text(validate(rule.corrected, "corrected.ptx").findings()).empty());
  }
}

TEST_CASE("a race in a built kernel names both C++ lines, the threads and the place",
          "[validator]") {
  Builder k("mirror", Target{80}, {64});
  const auto out = k.buffer<u32>("out");
  const auto tile = k.shared<u32>("tile", 64);
  const int first_line = __LINE__ + 1;
  store(tile + k.thread_x(), k.thread_x());
  store(out + k.thread_x(), load(tile + (63 - k.thread_x())));
  const Module module = k.finish(Dim3{1}).module();

  const Report report = validate(module);
  REQUIRE(report.findings().size() == 1);
  CHECK(report.holds("missing-barrier"));
  CHECK(!report.holds("divergent-barrier"));
  const std::string text = to_text(report.findings());
  CHECK_THAT(text, Says(fmt::format("validate_test.cpp:{}", first_line)));
  CHECK_THAT(text, Says(fmt::format("validate_test.cpp:{}", first_line + 1)));
  CHECK_THAT(text, Says("thread 31 reads"));
  CHECK_THAT(text, Says("+128, which thread 32 writes"));
  CHECK_THAT(text, Says("barrier()"));
  CHECK(validate(module, {.checks = Checks::Cheap}).findings().empty());
  CHECK(validate(module, {.disabled = {"missing-barrier"}}).findings().empty());
}

TEST_CASE("the validator refuses names and shapes that cannot be", "[validator]") {
  CHECK_FAILS(ArgumentError, "no rule 'missing-barier'", Report().holds("missing-barier"));
  CHECK_FAILS(ArgumentError, "no rule 'races'", validate("", "a", {.disabled = {"races"}}));
  CHECK_FAILS(ArgumentError, "no block is 64x32x1",
              validate("", "a", {.blocks = {{"", {64, 32}}}}));
}

TEST_CASE("provenance is followed through loops, calls and reused registers", "[validator]") {
  CHECK(rules_of(R"(cvta.shared.u64 %a, tile; mov.u32 %i, 0;
    again: ld.shared.u32 %x, [%a]; add.u64 %a, %a, 4; add.u32 %i, %i, 1;
    setp.lt.u32 %p, %i, 4; @%p bra again;)") == "shared-u64-address");
  CHECK(
      rules_of("mov.u64 %a, tile; bra on; on: cvta.shared.u64 %a, %a; bra in; in: ld.u32 %x, [%a];")
          .empty());
  CHECK(rules_of("cvt.u64.u32 %a, %own; st.global.u32 [%a], 0;") == "wrong-address-space");
  CHECK(rules_of("ld.shared.u32 %x, [%data];") == "shared-u64-address");

  const std::string_view reader = R"(.func read(.param .b64 from) {
    .reg .b64 %from; .reg .b32 %x; ld.param.b64 %from, [from]; ld.u32 %x, [%from]; ret; })";
  const auto passing = [&](std::string_view how) {
    return rules_of(
        fmt::format("{} %a, tile; {{ .param .b64 p; st.param.b64 [p], %a; call read, (p); }}", how),
        reader);
  };
  CHECK(passing("mov.u64") == "wrong-address-space");
  CHECK(passing("cvta.shared.u64").empty());
}

TEST_CASE("the difference of two addresses is a number", "[validator]") {
  CHECK(rules_of(R"(mov.u32 %x, tile; sub.u32 %x, %own, %x; cvt.u64.u32 %a, %x;
    cvta.to.global.u64 %b, %data; add.u64 %a, %a, %b; st.global.u32 [%a], 0;)")
            .empty());
}

TEST_CASE("a write on another branch does not reach a read", "[validator]") {
  const std::string_view branch = "setp.eq.u32 %p, %n, 0; @%p bra other; mov.u32 %x, 1;";
  CHECK(rules_of(fmt::format("{} ret; other: st.shared.u32 [%own], %x;", branch)) ==
        "uninitialized-register");
  CHECK(rules_of(fmt::format("{} other: st.shared.u32 [%own], %x;", branch)).empty());
  CHECK(rules_of("mov.u32 %y, %x;").empty());
  CHECK(rules_of("mov.u32 %y, %x; st.shared.u32 [%own], %y;") == "uninitialized-register");
}

TEST_CASE("stores of one value are no race, and a shuffle orders nothing", "[validator]") {
  CHECK(rules_of("st.shared.u32 [tile], %n; ld.shared.u32 %x, [tile];").empty());
  CHECK(rules_of("st.shared.u32 [tile], %t;") == "missing-barrier");
  CHECK(
      rules_of(
          R"(shfl.sync.idx.b32 %x, %t, 0, 31, -1; and.b32 %y, %own, -128; st.shared.u32 [%y], %x;)")
          .empty());
  const auto swapping = [](std::string_view between) {
    return rules_of(fmt::format(
        "st.shared.u32 [%own], %t; {} xor.b32 %y, %own, 4; ld.shared.u32 %x, [%y];", between));
  };
  CHECK(swapping("shfl.sync.bfly.b32 %x, %t, 1, 31, -1;") == "missing-barrier");
  CHECK(swapping("bar.warp.sync -1;").empty());
}

TEST_CASE("an indirect branch is followed", "[validator]") {
  CHECK(rules_of(R"(shr.u32 %x, %t, 6; list: .branchtargets low, high; brx.idx %x, list;
    low: bar.sync 0; high: bar.sync 0;)") == "divergent-barrier");
}

TEST_CASE("a shared address is followed through alloca memory", "[validator]") {
  const std::string keep = R"(alloca.u64 %b, 20; alloca.u64 %a, 4, 16; st.local.u32 [%b], 0;
    st.local.u32 [%a], %own; ld.local.u32 %x, [%a]; st.shared.u32 [%own], %t;)";
  CHECK(rules_of(keep + "ld.shared.u32 %y, [%x];").empty());
  CHECK(rules_of(keep + "xor.b32 %x, %x, 4; ld.shared.u32 %y, [%x];") == "missing-barrier");
}

TEST_CASE("an instruction that is both unavailable and invalid is not analysed", "[validator]") {
  const Report report = validate(
      ".version 5.0 .target sm_60 .global .b8 list; .entry e() { brx.idx 0, list; }", "test.ptx");
  CHECK(report.holds("invalid-operand"));
}

TEST_CASE("silence is broken where the simulation could not look", "[validator]") {
  CHECK(rules_of("call elsewhere; st.shared.u32 [tile], %t;", ".extern .func elsewhere();") ==
        "incomplete-analysis");
  CHECK(rules_of("forever: bra forever;") == "incomplete-analysis");
  CHECK(rules_of("trap;\nbar.sync 0;").empty());
  CHECK(rules_of("st.shared.u32 [%own], %t; trap;") == "incomplete-analysis");
  CHECK(
      rules_of(R"(mul.lo.u32 %x, %n, %n; setp.eq.u32 %p, %x, 152399025; @!%p ret; bar.sync 0;)") ==
      "incomplete-analysis");
}

TEST_CASE("a race is found where only a large float leads", "[validator]") {
  const std::string gate = R"(ld.param.f32 %x, [n]; mul.f32 %x, %x, %x; sqrt.rn.f32 %x, %x;
    setp.gt.f32 %p, %x, 100.0; @!%p ret; st.shared.u32 [%own], %t;)";
  CHECK(rules_of(gate + "bar.sync 0; ld.shared.u32 %y, [tile];").empty());
  CHECK(rules_of(gate + "ld.shared.u32 %y, [tile];") == "missing-barrier");
}

TEST_CASE("a comment silences a rule on its line, the next, or all", "[validator]") {
  const auto with = [](std::string_view above, std::string_view beside) {
    return rules_of(
        fmt::format("{}\nst.shared.u32 [%own], %t; {}\nld.shared.u32 %x, [tile];", above, beside));
  };
  CHECK(with("", "") == "missing-barrier");
  CHECK(with("", "// ptx-lint: disable=missing-barrier").empty());
  CHECK(with("/* ptx-lint: disable=syntax, missing-barrier */", "").empty());
  CHECK(with("// ptx-lint: disable-file=missing-barrier\n", "").empty());
  CHECK(with("// ptx-lint: disable=missing-barrier\n", "") == "missing-barrier");
  CHECK(with("", "// ptx-lint: disable=misaligned-access") == "missing-barrier");
  CHECK(with("// ptx-lint: disable=race", "") == "syntax missing-barrier");
}

}  // namespace
}  // namespace ptxgen

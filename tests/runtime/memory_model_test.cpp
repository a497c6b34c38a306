// The finer points of the memory model. tests/checkers has whole kernels for the main ones.
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

constexpr const char* kOneThread = "setp.ne.u32 %p, %t, 0; @%p ret;";
constexpr const char* kClusterSync = "barrier.cluster.arrive; barrier.cluster.wait;";

/// The findings under four seeds, one after another.
std::string findings_of(Snippet snippet) {
  std::string findings;
  for (snippet.inspection.seed = 0; snippet.inspection.seed < 4; ++snippet.inspection.seed) {
    if (const std::string finding = snippet.finding(); finding != "no error") findings += finding;
  }
  return findings;
}

TEST_CASE("who has seen a strong write may reset it with an ordinary store", "[sanitizer]") {
  for (const std::string place : {"global.u32 [lock]", "shared.u32 [cells]"}) {
    CAPTURE(place);
    const bool is_shared = place.starts_with("shared");
    const std::string space = place.substr(0, 6);
    const std::string address = place.substr(11);
    // Four blocks take part, or four warps.
    const auto findings = [&](const std::string& body) {
      const std::string start =
          is_shared ? "st.shared.u32 [cells], 0; bar.sync 0; shr.u32 %b, %t, 5; and.b32 %t, %t, 31;"
                    : "";
      return findings_of({fmt::format("{}{}{}", start, kOneThread, body), is_shared ? 128U : 32U,
                          is_shared ? 1U : 4U});
    };
    const auto ticket = [&](int resetter) {
      return fmt::format("atom.{}.add.u32 %r0, {}, 1; setp.eq.u32 %p, %r0, {}; @%p st.{}, 0;",
                         space, address, resetter, place);
    };
    CHECK(findings(ticket(3)).empty());
    CHECK_THAT(findings(ticket(2)), Says("races with"));
    const std::string raise = fmt::format(
        "setp.eq.u32 %p, %b, 1; @%p st.relaxed.gpu.{}, 1; setp.ne.u32 %p, %b, 2; @%p ret;", place);
    const std::string poll =
        fmt::format("poll: ld.relaxed.gpu.{}.u32 %r0, {}; setp.eq.u32 %p, %r0, 0; @%p bra poll;",
                    space, address);
    const std::string reset = fmt::format("st.{}, 2;", place);
    CHECK(findings(fmt::format("{}{}{}", raise, poll, reset)).empty());
    CHECK_THAT(findings(raise + reset), Says("races with"));
  }
}

TEST_CASE("a wait for an earlier block that does not hold is found by some seed", "[sanitizer]") {
  const auto findings = [](const char* retry) {
    return findings_of({fmt::format(R"({}
      setp.eq.u32 %p, %b, 0; @%p st.global.u32 [%base], 5; @%p st.release.gpu.global.u32 [lock], 1;
      poll: ld.acquire.gpu.global.u32 %r0, [lock]; setp.eq.u32 %p, %r0, 0; {}
      ld.global.u32 %r1, [%base]; {})",
                                    kOneThread, retry, Snippet::use("%r1")),
                        32, 8});
  };
  CHECK(findings("@%p bra poll;").empty());
  CHECK_THAT(findings(""), Says("[global-race]"));
}

TEST_CASE("a store must follow every one of many blocks' loads", "[sanitizer]") {
  // The last block waits for all but `absent`, and then overwrites what they have read.
  const auto finding = [](int absent) {
    return Snippet{fmt::format(R"({}
      ld.global.u32 %r0, [%base]; {} setp.ne.u32 %p, %b, {}; @%p red.release.gpu.global.add.u32 [lock], 1;
      setp.ne.u32 %p, %b, 599; @%p ret;
      poll: ld.acquire.gpu.global.u32 %r0, [lock]; setp.lt.u32 %p, %r0, 599; @%p bra poll;
      st.global.u32 [%base], 1;)",
                               kOneThread, Snippet::use("%r0"), absent),
                   32, 600}
        .finding();
  };
  CHECK(finding(599) == "no error");
  CHECK_THAT(finding(7), Says("races with thread (0,0,0) of block (7,0,0)"));
}

TEST_CASE("a store of the value that is there still races with the one before", "[sanitizer]") {
  for (const char* place : {"global.u32 [%base]", "shared.u32 [cells]"}) {
    const auto findings = [&](const char* barrier) {
      return findings_of(
          {fmt::format("setp.eq.u32 %p, %t, 0; @%p st.{0}, 7; {1} st.{0}, 1;", place, barrier)});
    };
    CHECK(findings("bar.sync 0;").empty());
    CHECK_THAT(findings(""), Says("races with"));
  }
}

TEST_CASE("the read-only cache may not read what its launch has written", "[sanitizer]") {
  const auto finding = [](const char* load) {
    return Snippet{fmt::format("st.global.u32 [%out], 1; {} %r0, [%out];", load) +
                   Snippet::use("%r0")}
        .finding();
  };
  CHECK(finding("ld.global.u32") == "no error");
  CHECK_THAT(finding("ld.global.nc.u32"), Says("through the read-only cache"));
}

TEST_CASE("a shuffle passes on what one lane has acquired, but no lane's own", "[sanitizer]") {
  const auto findings = [](const char* shuffle) {
    return findings_of({fmt::format(R"(
      setp.eq.u32 %p, %t, 32; @%p st.global.u32 [%base], 5; @%p st.release.cta.global.u32 [lock], 1;
      setp.ge.u32 %p, %t, 32; @%p ret; setp.ne.u32 %q, %t, 0; mov.u32 %r0, 1;
      poll: @!%q ld.acquire.cta.global.u32 %r0, [lock]; setp.eq.u32 %p, %r0, 0; @%p bra poll;
      {} ld.global.u32 %r1, [%base]; {})",
                                    shuffle, Snippet::use("%r1")),
                        64});
  };
  CHECK(findings("shfl.sync.idx.b32 %r0, %r0, 0, 31, -1;").empty());
  CHECK_THAT(findings(""), Says("[global-race]"));
}

TEST_CASE("a block is there for its guests only between two barriers", "[sanitizer]") {
  const auto findings = [](const std::string& before, const std::string& after) {
    const std::string visit = R"(xor.b32 %r0, %b, 1; mad.lo.u32 %r1, %t, 4, %cells;
      mapa.shared::cluster.u32 %r1, %r1, %r0; st.shared::cluster.u32 [%r1], %t;)";
    return findings_of({before + visit + after, 32, 2, 2});
  };
  CHECK(findings(kClusterSync, kClusterSync).empty());
  CHECK_THAT(findings("", kClusterSync), Says("may not have started"));
  CHECK_THAT(findings(kClusterSync, ""), Says("[use-after-free]"));
}

TEST_CASE("a wait at the cluster's barrier needs an arrival of its own", "[sanitizer]") {
  const std::string wait = "barrier.cluster.wait;";
  CHECK(findings_of({kClusterSync, 32, 2, 2}).empty());
  CHECK_THAT(findings_of({wait, 32, 2, 2}), Says("[barrier-deadlock]"));
  CHECK_THAT(findings_of({kClusterSync + wait, 32, 2, 2}), Says("[barrier-deadlock]"));
}

TEST_CASE("a whole warp may issue one bulk store, and must outlast it", "[sanitizer]") {
  const auto findings = [](const char* source, const char* wait) {
    return findings_of({fmt::format(R"(
      mad.lo.u32 %r0, %t, 16, %cells; st.shared.v4.u32 [%r0], {{%t, %t, %t, %t}};
      fence.proxy.async; bar.sync 0;
      cp.async.bulk.global.shared::cta.bulk_group [%base], [{}], 16; cp.async.bulk.commit_group; {})",
                                    source, wait)});
  };
  const char* wait = "cp.async.bulk.wait_group.read 0;";
  CHECK(findings("%cells", wait).empty());
  CHECK_THAT(findings("%r0", wait), Says("[missing-async-wait]"));
  CHECK_THAT(findings("%cells", ""), Says("its block exits while this copy"));
}

}  // namespace
}  // namespace ptxgen::test

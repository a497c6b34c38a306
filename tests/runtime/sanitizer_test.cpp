// Each fault beside its corrected twin.
#include <ptxgen/validator/rules.hpp>
#include <set>

#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

struct Twins {
  std::string before;
  std::string remedy;
  std::string after;
  std::string words;
};

void check(const Twins& twins, u32 blocks = 1) {
  CAPTURE(twins.before, twins.after);
  // %r0 and %r1 are the thread's word of `cells` and its mirror's, and %d0 its mirror's of the
  // buffer.
  const std::string start =
      "mad.lo.u32 %r0, %t, 4, %cells; xor.b32 %r2, %t, 63; mad.lo.u32 %r1, %r2, 4, %cells;"
      "mad.wide.u32 %d0, %r2, 4, %base; setp.eq.u32 %p, %t, 0; add.u32 %r3, %t, 1;"
      "mov.u32 %r4, 0; mov.u32 %r5, 0;\n";
  const std::string end = Snippet::use("%r4") + Snippet::use("%r5");
  for (const u64 seed : {0U, 1U, 2U}) {
    Snippet snippet{.threads = 64, .blocks = blocks, .inspection = {.seed = seed}};
    snippet.body = fmt::format("{}{}\n{}{}", start, twins.before, twins.after, end);
    CHECK_THAT(snippet.finding(), Says(twins.words));
    snippet.body = fmt::format("{}{}{}\n{}{}", start, twins.before, twins.remedy, twins.after, end);
    CHECK(snippet.finding() == "no error");
  }
}

TEST_CASE("races within a block are found", "[sanitizer]") {
  const std::string fill = "st.shared.u32 [%r0], 0; bar.sync 0;";
  const std::string barrier = "bar.sync 0;";
  const std::string neighbour = "xor.b32 %r4, %r0, 4;";
  for (const Twins& twins : std::vector<Twins>{
           {fill + "st.shared.u32 [%r0], %r3;", barrier, "ld.shared.u32 %r4, [%r1];",
            "[missing-barrier]"},
           {fill + "ld.shared.u8 %r4, [%r1+3];", barrier, "st.shared.u32 [%r0], %r3;",
            "of 'cells', and races"},
           {fill + "red.shared.add.u32 [cells], 1;", barrier, "ld.shared.u32 %r4, [cells];",
            "[missing-barrier]"},
           {fill + neighbour +
                "st.volatile.shared.u32 [%r0], %r3; shfl.sync.bfly.b32 %r5, %t, 1, 31, -1;",
            "bar.warp.sync -1;", "ld.volatile.shared.u32 %r5, [%r4];", "[missing-barrier]"},
           {"st.global.u32 [%out], %r3;", barrier, "ld.global.u16 %r4, [%d0+2];", "[global-race]"},
           {"ld.u32 %r4, [%d0];", barrier, "st.u32 [%out], %r3;", "[global-race]"},
           {"cp.async.ca.shared.global [%r0], [%out], 4; cp.async.commit_group;",
            "cp.async.wait_group 0;", "ld.shared.u32 %r4, [%r0];", "[missing-async-wait]"},
           {"cp.async.ca.shared.global [%r0], [%out], 4;", "cp.async.wait_all;",
            "st.global.u32 [%out], %r3;", "[missing-async-wait]"},
           {"@%p st.shared.u32 [cells], 1;", "@%p st.shared.u32 [cells+4], 1;",
            barrier + "ld.shared.u64 %d1, [cells]; mov.b64 {%r4, %r5}, %d1;",
            "which nothing has written yet [uninitialized-memory]"}})
    check(twins);
}

TEST_CASE("a race names both accesses", "[sanitizer]") {
  const Snippet race{.body =
                         "setp.eq.u32 %p, %t, 3; @%p st.shared.u32 [cells+8], 1;\n"
                         "setp.eq.u32 %p, %t, 7; @%p ld.shared.u32 %r0, [cells+8];\n" +
                         Snippet::use("%r0"),
                     .inspection = {.sanitize = true}};
  try {
    race.run();
    FAIL("the launch succeeded");
  } catch (const KernelFault& fault) {
    const Finding& finding = fault.finding().value();
    CHECK(finding.rule == "missing-barrier");
    CHECK(finding.location.line == Snippet::kFirstLine + 1);
    CHECK(finding.message ==
          "thread (7,0,0) of block (0,0,0): it reads byte 8 of 'cells', and races with thread "
          "(3,0,0)");
    CHECK(finding.remarks.at(0).location.value().line == Snippet::kFirstLine);
    CHECK(finding.remarks.at(1).message == "the value that was read is stored here");
    CHECK(finding.remarks.at(1).location.value().line == Snippet::kFirstLine + 2);
  }
}

TEST_CASE("stores of one value are no race", "[sanitizer]") {
  for (const std::string place : {"shared.u32 [cells]", "global.u32 [%base]"}) {
    const auto storing = [&](const std::string& value) {
      return Snippet{.body = fmt::format("st.{}, {};", place, value), .threads = 64, .blocks = 40};
    };
    CHECK(storing("7").finding() == "no error");
    CHECK_THAT(storing("%t").finding(), Says("races with"));
  }
  CHECK(
      Snippet{"cp.async.cg.shared.global [cells], [%base], 16; cp.async.wait_all;", 64}.finding() ==
      "no error");
}

TEST_CASE("blocks are ordered only by a release and a flag", "[sanitizer]") {
  const std::string last_block_reads = R"(
    @%p atom.global.add.u32 %r4, [lock], 1; @%p st.shared.u32 [cells], %r4; bar.sync 0;
    ld.shared.u32 %r4, [cells]; setp.eq.u32 %q, %r4, 4; @%q fence.acq_rel.gpu;
    @%q ld.global.u32 %r4, [%d0]; @%q ld.global.u32 %r5, [%d0+1024];)";
  const std::string write = "st.global.u32 [%out], %r3;";
  check({write + "bar.sync 0;", "@%p fence.acq_rel.gpu;", last_block_reads, "[global-race]"}, 5);
  check({write + "bar.sync 0; membar.cta;", "membar.gl;", last_block_reads, "[global-race]"}, 5);
  check({write, "bar.sync 0;", "membar.gl; @%p membar.gl;" + std::string(R"(
    @!%p ret; atom.global.add.u32 %r4, [lock], 1; setp.eq.u32 %q, %r4, 4; membar.gl;
    @%q ld.global.u32 %r5, [%d0];)"),
         "[global-race]"},
        5);

  const auto locked = [](const std::string& unlock) {
    return Snippet{.body = R"(
      spin: atom.acquire.gpu.global.cas.b32 %r0, [lock], 0, 1; setp.ne.u32 %p, %r0, 0; @%p bra spin;
      ld.global.u32 %r1, [%base]; add.u32 %r1, %r1, 1; st.global.u32 [%base], %r1;)" +
                           unlock,
                   .threads = 40,
                   .blocks = 6};
  };
  CHECK(locked("st.release.gpu.global.u32 [lock], 0;").run_soundly()[0] == 240);
  CHECK_THAT(locked("st.relaxed.gpu.global.u32 [lock], 0;").finding(), Says("[global-race]"));
}

TEST_CASE("the load that begins a compare-and-swap loop is no race", "[sanitizer]") {
  const Snippet count{.body = R"(
    ld.global.u32 %r0, [%base];
    again: mov.b32 %r1, %r0; add.u32 %r2, %r1, 2; cvta.global.u64 %d0, %base;
    atom.cas.b32 %r0, [%d0], %r1, %r2; setp.ne.u32 %p, %r0, %r1; @%p bra again;)",
                      .blocks = 7};
  CHECK(count.run_soundly()[0] == 2 * 32 * 7);
}

TEST_CASE("reserved shared memory starts as zeros, apart from the kernel's", "[sanitizer]") {
  const Snippet count{.body = R"(
    st.shared.u32 [cells], 5; mov.u32 %r0, %reserved_smem_offset_1;
    red.shared.add.u32 [%r0+284], 1; bar.sync 0; ld.shared.u32 %r1, [%r0+284];
    ld.shared.u32 %r2, [cells]; add.u32 %r1, %r1, %r2; st.global.u32 [%out], %r1;)",
                      .blocks = 4,
                      .cluster = 2};
  CHECK(count.run_soundly() == std::vector<u32>(128, 37));
}

TEST_CASE("an access is held to its own shared array", "[sanitizer]") {
  const auto indexing = [](int words) {
    return Snippet{fmt::format(R"(.shared .u32 first[{}]; .shared .u32 second[64];
      mov.u32 %r0, first; mad.lo.u32 %r0, %t, 4, %r0; st.shared.u32 [%r0], 1;
      mov.u32 %r1, second; sub.u32 %r2, %r1, %r0; add.u32 %r2, %r2, %r0; st.shared.u32 [%r2+128], 1;)",
                               words)};
  };
  CHECK(indexing(32).finding() == "no error");
  CHECK(indexing(31).fault() == "no error");
  CHECK_THAT(indexing(31).finding(), Says("offset 124 of 'first', which has 124 bytes"));
}

TEST_CASE("an array is followed through blocks that are laid out backwards", "[sanitizer]") {
  std::string body = R"(.reg .b32 %a<41>; .shared .u32 first[31]; mov.u32 %a40, first; bra at39;
    last: mad.lo.u32 %r0, %t, 4, %a0; st.shared.u32 [%r0], 1; ret;
    at0: mov.u32 %a0, %a1; bra last; .shared .u32 second[64]; mov.u32 %r1, second;)";
  for (int i = 1; i < 40; ++i)
    body += fmt::format("at{0}: mov.u32 %a{0}, %a{1}; bra at{2};", i, i + 1, i - 1);
  CHECK_THAT(Snippet{body}.finding(), Says("offset 124 of 'first'"));
}

TEST_CASE("the warps of a warpgroup must execute the same wgmma instructions", "[sanitizer]") {
  const std::string instruction =
      GENERATE("fence.sync.aligned", "commit_group.sync.aligned", "wait_group.sync.aligned 0");
  const auto split_at = [&](int thread) {
    const std::string body = fmt::format("setp.lt.u32 %p, %t, {0}; @%p wgmma.{1};\n@!%p wgmma.{1};",
                                         thread, instruction);
    return Snippet{body, 256}.finding();
  };
  CHECK_THAT(split_at(160), Says("[divergent-barrier]"));
  CHECK(split_at(128) == "no error");
}

TEST_CASE("a barrier is divergent only if it is aligned, and threads stay away", "[sanitizer]") {
  const auto split = [](const std::string& barrier, int at) {
    return Snippet{fmt::format("setp.lt.u32 %p, %t, {0}; @%p {1};\n@!%p {1};", at, barrier), 64}
        .finding();
  };
  CHECK_THAT(split("bar.sync 0", 32), Says("[divergent-barrier]"));
  CHECK_THAT(split("bar.sync 0, 64", 5), Says("[divergent-barrier]"));
  CHECK(split("bar.sync 0, 64", 32) == "no error");
  CHECK(split("barrier.sync 0", 5) == "no error");
  CHECK(Snippet{"setp.lt.u32 %p, %t, 40; @%p ret; bar.sync 0;", 96}.finding() == "no error");
}

TEST_CASE("global memory is unwritten until the host or a kernel writes it", "[sanitizer]") {
  const Device cpu = Device::open("cpu", {.inspection = {.sanitize = true}});
  const auto run = [&](const std::string& body, const DeviceSpan& data) {
    cpu.load(Snippet{body}.module()).run(Launch{.block = {32}, .arguments = {data}});
  };
  const std::string read = "ld.global.u32 %r0, [%out];" + Snippet::use("%r0");
  Buffer<u32> data = cpu.allocate<u32>(40);
  CHECK_FAILS(KernelFault, "byte 0 of a buffer of 160 bytes, which nothing", run(read, data));
  data.memory().write(std::vector<std::byte>(22));
  CHECK_FAILS(KernelFault, "thread (5,0,0)", run(read, data));
  run("st.global.u32 [%out], 1;", data);
  CHECK_NOTHROW(run(read, data));
  CHECK_FAILS(KernelFault, "thread (24,0,0)", run("red.global.add.u32 [%out+32], 1;", data));

  // A stale pointer must not find the next allocation in its place.
  const DeviceSpan freed{DeviceSpan(cpu.upload(ramp<u32>(32))).address};
  const Buffer<u32> next = cpu.upload(ramp<u32>(32));
  CHECK_FAILS(KernelFault, "[use-after-free]", run(read, freed));
}

TEST_CASE("one thread may raise the flag for warps that have fenced", "[sanitizer]") {
  const auto finding = [](const std::string& fence) {
    // Each block writes words 1 to 64 or 65 to 128, and the last to finish reads the other's.
    Snippet snippet{.threads = 64, .blocks = 2};
    snippet.body =
        "mov.u32 %r0, %ctaid.x; mad.lo.u32 %r1, %r0, 64, %t; mad.wide.u32 %d0, %r1, 4, %base;"
        "setp.ne.u32 %p, %r1, 0; @%p st.global.u32 [%d0], 7;" +
        fence +
        "bar.sync 0; setp.ne.u32 %p, %t, 0; @%p ret; atom.global.add.u32 %r2, [%base], 1;"
        "setp.eq.u32 %p, %r2, 0; @%p ret; membar.gl; ld.global.u32 %r3, [%base+160];"
        "ld.global.u32 %r4, [%base+416];" +
        Snippet::use("%r3") + Snippet::use("%r4");
    return snippet.finding();
  };
  CHECK(finding("membar.gl;") == "no error");
  CHECK_THAT(finding(""), Says("[global-race]"));
}

TEST_CASE("a rule can be left out of the sanitizer", "[sanitizer]") {
  Snippet snippet{.threads = 64, .inspection = {.disabled = {"uninitialized-memory"}}};
  snippet.body = "ld.shared.u32 %r0, [cells];" + Snippet::use("%r0");
  CHECK(snippet.finding() == "no error");
  snippet.body += "add.u32 %r1, %t, 1; st.shared.u32 [cells], %r1;";
  CHECK_THAT(snippet.finding(), Says("[missing-barrier]"));
  snippet.inspection.disabled.emplace_back("missing-barrier");
  CHECK(snippet.finding() == "no error");
  snippet.inspection.disabled.emplace_back("trap");
  CHECK_FAILS(ArgumentError, "but not 'trap'", snippet.finding());
}

TEST_CASE("each rule that needs a run has an example that breaks it", "[sanitizer]") {
  for (const Rule& rule : all_rules()) {
    if (!rule.needs_a_run) continue;
    CAPTURE(rule.name);
    const auto finding = [&](const std::string& ptx) {
      const Device cpu = Device::open("cpu", {.inspection = {.sanitize = true, .max_steps = 9999}});
      const Program program = cpu.load(Module::parse(ptx, "example.ptx"));
      const Buffer<u32> data = cpu.allocate<u32>(128);
      const u32 blocks = rule.name == "use-after-free" ? 2 : 1;
      const Launch launch{.grid = {blocks},
                          .block = {128},
                          .cluster = {blocks},
                          .arguments = {data},
                          .may_start_early = rule.name == "missing-grid-wait"};
      return error_of<KernelFault>([&] {
        program.run(launch);
        program.run(launch);
      });
    };
    CHECK_THAT(finding(rule.faulty), Says(fmt::format("[{}]", rule.name)));
    CHECK(finding(rule.corrected) == "no error");
  }
}

TEST_CASE("the seed decides the order of the warps", "[sanitizer]") {
  const auto tickets = [](u64 seed) {
    return Snippet{.body = "atom.global.add.u32 %r0, [lock], 1; st.global.u32 [%out], %r0;",
                   .threads = 256,
                   .inspection = {.sanitize = true, .seed = seed}}
        .run();
  };
  CHECK(tickets(1) == tickets(1));
  CHECK(std::set{tickets(1), tickets(2), tickets(3)}.size() == 3);
}

TEST_CASE("the profile counts each line", "[profile]") {
  const auto profile = std::make_shared<Profile>();
  const Snippet snippet{.body = R"(mad.lo.u32 %r0, %t, 16, %cells;
    st.shared.u32 [%r0], %t;
    ld.shared.u32 %r1, [%r0];
    st.shared.v4.u32 [%r0], {%t, %t, %t, %t};
    ld.global.u32 %r1, [%out+4];
    ld.global.u8 %r1, [%base];
    setp.lt.u32 %p, %t, 40; @%p bra end;
    add.u32 %r1, %t, 1;
    end: ret;)",
                        .threads = 64,
                        .blocks = 3,
                        .words = std::vector<u32>(200),
                        .inspection = {.profile = profile}};
  snippet.run_soundly();
  REQUIRE(profile->kernels().size() == 1);
  const KernelProfile kernel = profile->kernels()[0];
  CHECK(kernel.launches == 2);
  const auto line = [&](int number) {
    const auto found = std::find_if(
        kernel.lines.begin(), kernel.lines.end(),
        [&](const auto& each) { return each.location.line == Snippet::kFirstLine + number; });
    REQUIRE(found != kernel.lines.end());
    return found->counters;
  };
  constexpr u64 kWarps = 12;
  CHECK(line(1).instructions == kWarps);
  CHECK(line(1).shared_passes == 4 * kWarps);
  CHECK(line(2).bank_conflicts == 3 * kWarps);
  CHECK(line(3).shared_passes == 4 * kWarps);
  CHECK(line(3).bank_conflicts == 0);
  CHECK(line(4).global_bytes_moved == 160 * kWarps);
  CHECK(line(4).global_bytes_used == 128 * kWarps);
  CHECK(line(5).global_bytes_moved == 32 * kWarps);
  CHECK(line(5).global_bytes_used == kWarps);
  CHECK(line(6).divergent_branches == kWarps / 2);
  CHECK(line(7).instructions == kWarps / 2);
  CHECK(line(7).thread_instructions == 24 * kWarps / 2);
  CHECK(kernel.total().bank_conflicts == 6 * kWarps);
}

TEST_CASE("a race with one lane of a contiguous access names that lane", "[sanitizer]") {
  const std::string whole = GENERATE("ld.global.u32 %r0, [%out]; " + Snippet::use("%r0"),
                                     std::string("st.global.u32 [%out], %t;"));
  const Snippet snippet{.body = fmt::format(R"(setp.eq.u32 %p, %b, 1; @%p bra other;
{} ret;
other: setp.eq.u32 %q, %t, 2; @%q st.global.u8 [%base+53], 9;)",
                                            whole),
                        .blocks = 2,
                        .inspection = {.sanitize = true}};
  const std::string finding =
      error_of<KernelFault>([&] { snippet.run(Device::open("cpu", {.threads = 1})); });
  CAPTURE(finding);
  CHECK(finding.find("[global-race]") != std::string::npos);
  CHECK(finding.find("thread (13,0,0)") != std::string::npos);
}

}  // namespace
}  // namespace ptxgen::test

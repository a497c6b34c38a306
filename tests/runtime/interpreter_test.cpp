// PTX that the builder would not write: unstructured control flow, other state spaces, and faults.
#include <fmt/format.h>

#include <cfenv>
#include <ptxgen/dsl.hpp>

#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

std::vector<u32> run(const std::string& body, u32 threads, const Device& on = Device::open("cpu")) {
  return Snippet{.body = body, .threads = threads, .is_for_hopper = false}.run(on);
}

std::string fault_of(const std::string& body, u32 threads = 64) {
  return Snippet{body, threads}.fault();
}

TEST_CASE("lanes meet for a shuffle from different instructions", "[device][interpreter]") {
  const std::string body = R"(
    and.b32 %r0, %t, 1; setp.eq.u32 %p, %r0, 0; @%p bra even;
    add.u32 %r1, %t, 100; shfl.sync.bfly.b32 %r2, %r1, 1, 31, -1; bra join;
    even: shfl.sync.bfly.b32 %r2, %t, 1, 31, -1;
    join: st.global.u32 [%out], %r2;)";
  CHECK(run(body, 160, device()) == each(160, [](u32 t) { return t % 2 == 0 ? t + 101 : t - 1; }));
}

TEST_CASE("parts of a warp meet apart, by their member masks", "[device][interpreter]") {
  const std::string body = R"(
    and.b32 %r0, %t, 24; shl.b32 %r1, 255, %r0;
    redux.sync.add.u32 %r2, %t, %r1; st.global.u32 [%out], %r2;)";
  CHECK(run(body, 64, device()) == each(64, [](u32 t) { return 8 * (t & ~7U) + 28; }));
}

TEST_CASE("a spin lock within a warp makes progress", "[device][interpreter]") {
  const std::string body = R"(
    spin: atom.acquire.gpu.global.cas.b32 %r0, [lock], 0, 1; setp.ne.u32 %p, %r0, 0; @%p bra spin;
    ld.volatile.global.u32 %r1, [%base]; add.u32 %r1, %r1, 1; st.volatile.global.u32 [%base], %r1;
    st.release.gpu.global.u32 [lock], 0;)";
  CHECK(run(body, 200, device())[0] == 200);
}

TEST_CASE("named barriers pass data between warps", "[device][interpreter]") {
  const std::string body = R"(
    and.b32 %r0, %t, 31; mov.u32 %r1, cells; mad.lo.u32 %r1, %r0, 4, %r1;
    shr.u32 %r2, %t, 5; setp.eq.u32 %p, %r2, 5; setp.ne.u32 %q, %r2, 0;
    @%p st.shared.u32 [%r1], %t; @%p bar.arrive 3, 64; @%q ret;
    bar.sync 3, 64; ld.shared.u32 %r3, [%r1]; st.global.u32 [%out], %r3;)";
  CHECK(run(body, 192, device()) == each(192, [](u32 t) { return t < 32 ? t + 160 : 0; }));
}

TEST_CASE("generic addresses reach every state space", "[device][interpreter]") {
  const std::string body = R"(
    cvta.shared.u64 %d0, cells; mad.wide.u32 %d0, %t, 4, %d0; cvta.local.u64 %d1, frame;
    and.b32 %r0, %t, 1; setp.eq.u32 %p, %r0, 0; selp.b64 %d2, %d0, %d1, %p;
    st.u32 [%d2], %t; ld.u32 %r1, [%d2];
    ld.global.u64 %d3, [indirect]; ld.u32 %r2, [%d3]; ld.const.s8 %r3, [primes+12];
    mad.lo.u32 %r1, %r2, %r3, %r1; st.u32 [%out], %r1;)";
  CHECK(run(body, 40, device()) == each(40, [](u32 t) { return t + 21; }));
}

TEST_CASE("a copy lands at the wait for its group, and no sooner", "[interpreter]") {
  const auto after = [](const std::string& waits) {
    return run(R"(
      st.global.u32 [%out], 0x04030201; mov.u32 %r0, cells; mad.lo.u32 %r0, %t, 4, %r0; st.shared.u32 [%r0], 7;
      cp.async.ca.shared.global [%r0], [%out], 4, %t; setp.eq.u32 %p, %t, 2;)" +
                   waits + "ld.shared.u32 %r1, [%r0]; st.global.u32 [%out], %r1;",
               5);
  };
  const std::string commit = "cp.async.commit_group;";
  const std::vector<u32> landed{0, 1, 0x0201, 0x030201, 0x04030201};
  CHECK(after("cp.async.wait_all;") == landed);
  CHECK(after(commit + commit + "cp.async.wait_group 1;") == landed);
  CHECK(after(commit + "cp.async.wait_group 1;") == std::vector<u32>(5, 7));
  CHECK(after("cp.async.wait_group 0;") == std::vector<u32>(5, 7));
  CHECK(after("@%p " + commit + "cp.async.wait_group 0;") == std::vector<u32>{7, 7, 0x0201, 7, 7});
}

TEST_CASE("a bad access names its line and thread", "[interpreter]") {
  const auto [instruction, words] = GENERATE(table<std::string, std::string>({
      {"ld.global.u32 %r0, [%out+400];", "4-byte global read at 0x"},
      {"st.global.u32 [%out+400], 1;", "at offset 548 of a buffer of 256 bytes"},
      {"st.global.u8 [0], 1;", "is in no buffer"},
      {"ld.u64 %d0, [0xffffffffffffff00];", "is in no buffer"},
      {"atom.global.add.u32 %r0, [%out+2], 1;", "misaligned: it must be a multiple of 4"},
      {"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%out];", "a multiple of 16"},
      {"st.shared.u32 [cells+1024], 1;", "outside the 1024 bytes of shared memory"},
      {"ld.shared.u32 %r0, [cells+-4];", "outside the 1024 bytes"},
      {"ld.local.u32 %r0, [frame+16];", "of local memory"},
      {"ld.param.u32 %r0, [data+8];", "outside the 8 bytes of param memory"},
      {"st.u32 [primes], 1;", "read-only"},
      {"cp.async.cg.shared.global [cells], [%base+256], 16;", "out of bounds"},
      {"cp.async.cg.shared.global [cells], [%base], 16, %t;", "reads 37 bytes"},
      {"bar.warp.sync 1;", "not in the member mask"},
      {"trap;", "trapped"},
  }));
  const std::string message = fault_of("setp.eq.u32 %p, %t, 37;\n@%p " + instruction);
  CHECK_THAT(message, Says("e.ptx:12:") && Says("error: thread (37,0,0) of block (0,0,0)") &&
                          Says(words) && Says(instruction));
}

TEST_CASE("no access reaches the host's memory beside a buffer", "[interpreter]") {
  const std::string access = GENERATE(
      as<std::string>(), "st.global.u32 [%d0], 1;", "st.u32 [%d0], 1;", "ld.global.u32 %r0, [%d0];",
      "st.volatile.global.u32 [%d0], 1;", "red.global.add.u32 [%d0], 1;",
      "cp.async.cg.shared.global [cells], [%d0], 16;",
      "cp.async.bulk.global.shared::cta.bulk_group [%d0], [cells], 16;",
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%d0], [cells], 16;",
      "wmma.store.d.sync.aligned.row.m8n8k32.global.s32 [%d0], {%t, %t};",
      "tensormap.replace.tile.rank.global.b1024.b32 [%d0], 1;",
      R"(mov.u32 %r0, cells; st.shared.v2.b64 [%r0], {0, 0}; st.shared.v2.b64 [%r0+96], {0, 0};
         cvta.shared.u64 %d1, cells;
         tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%r0], %d0;
         tensormap.replace.tile.rank.shared::cta.b1024.b32 [%r0], 0;
         tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [%r0], 0, 16;
         tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%r0], 0, 16;
         tensormap.replace.tile.element_stride.shared::cta.b1024.b32 [%r0], 0, 1;
         tensormap.replace.tile.elemtype.shared::cta.b1024.b32 [%r0], 0;
         tensormap.replace.tile.interleave_layout.shared::cta.b1024.b32 [%r0], 0;
         tensormap.replace.tile.swizzle_mode.shared::cta.b1024.b32 [%r0], 0;
         tensormap.replace.tile.fill_mode.shared::cta.b1024.b32 [%r0], 0;
         cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%d1, {0}], [cells];)");
  CAPTURE(access);
  const Device cpu = Device::open("cpu");
  alignas(256) std::array<u32, 192> host{};
  const Allocation middle = cpu.borrow(&host[64], 256);
  for (const int offset : {-256, 256}) {
    const Snippet stray{fmt::format("add.s64 %d0, %base, {}; {}", offset, access)};
    CHECK_FAILS(KernelFault, "global ",
                cpu.load(stray.module()).run(Launch{.block = {32}, .arguments = {middle}}));
  }
  CHECK(host == decltype(host){});
  CHECK(Snippet{"st.global.u32 [%out], %t;"}.run(cpu) == ramp<u32>(32));
}

TEST_CASE("one bad lane among good ones is found", "[interpreter]") {
  CHECK_THAT(fault_of("ld.global.u32 %r0, [%out+4];", 256), Says("thread (255,0,0)"));
  CHECK_THAT(fault_of("mul.lo.u32 %r0, %t, 6; ld.shared.u32 %r0, [%r0];"),
             Says("thread (1,0,0)") && Says("misaligned"));
}

TEST_CASE("a deadlock says who waits for what", "[interpreter]") {
  CHECK_THAT(
      fault_of("setp.lt.u32 %p, %t, 32;\n@%p bar.sync 1;\n@!%p bar.sync 2;"),
      Says("deadlock") &&
          Says("thread (0,0,0) and 31 more wait for barrier 1, which has 1 of its 2 warps") &&
          Says("e.ptx:12:") && Says("thread (32,0,0) and 31 more wait for barrier 2") &&
          Says("e.ptx:13:"));
  CHECK_THAT(fault_of("setp.eq.u32 %p, %t, 3; @%p bar.warp.sync -1; bar.sync 0;"),
             Says("thread (3,0,0) waits for other lanes"));
  CHECK_THAT(fault_of("bar.sync 0, 96;"), Says("deadlock"));
  CHECK_THAT(fault_of("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [cells];", 48),
             Says("needs all 32 lanes"));
}

TEST_CASE("a fault in a built kernel names the C++ line, and the device lives on",
          "[interpreter]") {
  const Device cpu = Device::open("cpu");
  Builder k("fill", cpu.target(), {32});
  const Global<u32> out = k.buffer<u32>("out");
  const int line = __LINE__ + 1;
  store(out + k.block_x(), 1);
  const Program program = cpu.load(k.finish(Dim3{100}));
  try {
    program.launch(cpu.allocate<u32>(99));
    FAIL("the launch succeeded");
  } catch (const KernelFault& fault) {
    CHECK_THAT(fault.what(),
               Says(fmt::format("interpreter_test.cpp:{}:", line)) && Says("| st.global.u32"));
    CHECK(fault.place().value().block.x == 99);
  }
  const Buffer<u32> enough = cpu.allocate<u32>(100);
  program.launch(enough);
  CHECK(enough.download() == std::vector<u32>(100, 1));

  const DeviceSpan freed{DeviceSpan(cpu.allocate<u32>(100)).address};
  CHECK_FAILS(KernelFault, "a buffer of 400 bytes that was freed [use-after-free]",
              program.launch(freed));
}

TEST_CASE("what the interpreter cannot run is refused at load, by name and line", "[interpreter]") {
  const auto load = [](const std::string& body, const std::string& items = "") {
    Device::open("cpu").load(Snippet{.body = body, .items = items}.module());
  };
  CHECK_FAILS(Unsupported, "e.ptx:11:1: the interpreter does not support suq.width.b32",
              load("suq.width.b32 %r0, [%base];"));
  CHECK_FAILS(Unsupported, "im2col_no_offs",
              load("cp.async.bulk.tensor.3d.global.shared::cta.im2col_no_offs.bulk_group "
                   "[%base, {%t, %t, %t}], [%cells];"));
  CHECK_FAILS(Unsupported, "a call to 'elsewhere'",
              load("call elsewhere;", ".extern .func elsewhere();"));
}

TEST_CASE("an error of the validator's refuses a load, unless that is turned off",
          "[interpreter]") {
  CHECK_FAILS(JitError, "needs .target sm_90", run("add.bf16x2 %r0, %t, %t;", 1));
  CHECK_FAILS(JitError, "[shared-memory-limit]",
              run(".shared .b8 huge[50000]; st.shared.u8 [huge], 1;", 1));
  const Device unchecked = Device::open("cpu", {.checks = Checks::None});
  const std::string unset = "st.global.u32 [%out], %r3;";
  CHECK_FAILS(JitError, "[uninitialized-register]", run(unset, 1));
  CHECK_NOTHROW(run(unset, 1, unchecked));

  const std::string racy = "st.shared.u32 [cells], %t;";
  CHECK_NOTHROW(run(racy, 64));
  CHECK_FAILS(JitError, "[missing-barrier]",
              run(racy, 64, Device::open("cpu", {.checks = Checks::All})));

  // What the interpreter could not run safely is refused all the same.
  CHECK_FAILS(JitError, "e.ptx:11:1: add.s32: operand 2 must be .s32, not .b64",
              run("add.s32 %r0, %base, 1;", 1, unchecked));
  CHECK_FAILS(JitError, "'cells' is .shared, not .global",
              run("ld.global.u32 %r0, [cells];", 1, unchecked));
}

TEST_CASE("votes, matches, elections and reducing barriers", "[interpreter]") {
  const auto result = [](const std::string& body) {
    return Snippet{body + " st.global.u32 [%out], %r0;", 160}.run_soundly();
  };
  const std::string thirds = "rem.u32 %r1, %t, 3; setp.eq.u32 %p, %r1, 0;";
  CHECK(result(thirds + "bar.red.popc.u32 %r0, 0, %p;") == std::vector<u32>(160, 54));
  CHECK(result(thirds + "barrier.red.popc.u32 %r0, 1, 160, !%p;") == std::vector<u32>(160, 106));
  CHECK(result(thirds + "bar.red.and.pred %q, 0, %p; selp.u32 %r0, 7, 8, %q;") ==
        std::vector<u32>(160, 8));
  CHECK(result("setp.eq.u32 %p, %t, 159; bar.red.or.pred %q, 0, %p; selp.u32 %r0, 7, 8, %q;") ==
        std::vector<u32>(160, 7));
  CHECK(
      result(
          "min.u32 %r1, %t, 100; match.all.sync.b32 %r0|%p, %r1, -1; @!%p add.u32 %r0, %r0, 5;") ==
      each(160, [](u32 t) { return t >= 128 ? ~0U : 5U; }));
  CHECK(result("and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; elect.sync %r0|%p, %r1; "
               "@%p add.u32 %r0, %r0, 100;") ==
        each(160, [](u32 t) { return (t & 16) + (t % 16 == 0 ? 100 : 0); }));
}

TEST_CASE("old targets shuffle and vote with whatever lanes are active", "[interpreter]") {
  const Device cpu = Device::open("cpu");
  const Buffer<u32> result = cpu.upload(std::vector<u32>(32));
  cpu.load(Module::parse(R"(.version 4.0 .target sm_30 .address_size 64
    .entry e(.param .u64 data) {
      .reg .b32 %t, %a, %b; .reg .b64 %out; .reg .pred %p;
      mov.u32 %t, %tid.x; ld.param.u64 %out, [data]; mad.wide.u32 %out, %t, 4, %out;
      setp.lt.u32 %p, %t, 8; @!%p bra end;
      shfl.bfly.b32 %a, %t, 1, 31; vote.ballot.b32 %b, %p; mad.lo.u32 %a, %b, 256, %a;
      st.global.u32 [%out], %a;
      end: ret; })"))
      .run(Launch{.block = {32}, .arguments = {result}});
  CHECK(result.download() == each(32, [](u32 t) { return t < 8 ? 0xff00 + (t ^ 1) : 0; }));
}

TEST_CASE("the carry flag is each thread's own", "[interpreter]") {
  const Snippet add{
      "add.cc.u32 %r0, %t, -20; bar.sync 0; addc.u32 %r1, 6, 0; st.global.u32 [%out], %r1;", 40};
  CHECK(add.run() == each(40, [](u32 t) { return t >= 20 ? 7 : 6; }));
}

TEST_CASE("128 bits move, load and swap as one", "[interpreter]") {
  const Snippet swap{.body = R"(
    .reg .b128 %old, %expected, %fresh;
    mov.b128 %expected, {1, 2, 3, 4}; cvt.u64.u32 %d0, %t; mov.b128 %fresh, {%d0, %d0};
    setp.eq.u32 %p, %t, 1; @%p atom.global.cas.b128 %old, [%base], %fresh, %expected; bar.sync 0;
    setp.eq.u32 %p, %t, 2; @!%p ret;
    atom.global.cas.b128 %old, [%base], %expected, %fresh;
    ld.global.b128 %fresh, [%base+16]; st.global.b128 [%base+32], %fresh;
    mov.b128 {%d1, %d2}, %old; st.global.v2.u64 [%base+16], {%d2, %d1};)",
                     .threads = 12,
                     .words = {1, 2, 3, 4, 5, 6, 7, 8}};
  CHECK(swap.run_soundly() == std::vector<u32>{2, 0, 2, 0, 3, 4, 1, 2, 5, 6, 7, 8});
}

TEST_CASE("atomics add up across host threads", "[interpreter]") {
  const Snippet count{.body = R"(
    red.global.add.u32 [%base], %t; atom.global.max.u32 %r0, [%base+4], %b;
    red.global.add.v2.f32 [%base+8], {0f3F800000, 0f40000000};)",
                      .blocks = 500};
  const std::vector<u32> sums = count.run_soundly(Device::open("cpu", {.threads = 4}));
  CHECK(
      std::vector(sums.begin(), sums.begin() + 4) ==
      std::vector<u32>{500 * 496, 499, std::bit_cast<u32>(16000.0F), std::bit_cast<u32>(32000.0F)});
}

TEST_CASE("a block may wait for blocks that have not begun", "[interpreter]") {
  const int threads = GENERATE(1, 3);
  const Snippet grid_barrier{.body = R"(
    add.u32 %r0, %b, 1; st.global.u32 [%out], %r0; bar.sync 0;
    setp.ne.u32 %p, %t, 0; @%p bra arrived;
    red.release.gpu.global.add.u32 [lock], 1;
    spin: ld.acquire.gpu.global.u32 %r1, [lock]; setp.lt.u32 %p, %r1, 50; @%p bra spin;
    arrived: bar.sync 0;
    ld.global.u32 %r2, [%base+6272]; setp.lt.u32 %p, %b, 49; @%p st.global.u32 [%out], %r2;)",
                             .blocks = 50};
  CHECK(grid_barrier.run_soundly(Device::open("cpu", {.threads = threads})) ==
        std::vector<u32>(1600, 50));
}

TEST_CASE("an endless loop ends at the limit on steps", "[interpreter]") {
  const std::string turn = GENERATE("", "bar.sync 0;", "ld.volatile.global.u32 %r0, [lock];");
  const Snippet endless{.body = "again:" + turn + "bra again;",
                        .threads = 160,
                        .blocks = 3,
                        .inspection = {.max_steps = 1000}};
  CHECK_THAT(endless.fault(), Says("limit of 1000 steps [step-limit]"));
}

TEST_CASE("the clocks advance, and addresses know their spaces", "[interpreter]") {
  const Snippet asks{R"(
    mov.u64 %d0, %clock64; mov.u64 %d1, %clock64; setp.gt.u64 %p, %d1, %d0; selp.u32 %r0, 1, 0, %p;
    cvta.shared.u64 %d2, cells; cvta.local.u64 %d3, frame;
    isspacep.shared %p, %d2; @%p add.u32 %r0, %r0, 2; isspacep.global %p, %d2; @%p add.u32 %r0, %r0, 4;
    isspacep.local %p, %d3; @%p add.u32 %r0, %r0, 8; isspacep.global %p, %out; @%p add.u32 %r0, %r0, 16;
    isspacep.const %p, %out; @%p add.u32 %r0, %r0, 32; st.global.u32 [%out], %r0;)",
                     1};
  CHECK(asks.run()[0] == 1 + 2 + 8 + 16);
}

TEST_CASE("the host's rounding mode neither reaches a kernel nor changes", "[interpreter]") {
  std::fesetround(FE_UPWARD);
  const u32 sum = run("add.f32 %r0, 0f3F800000, 0f30000000; st.global.u32 [%out], %r0;", 1)[0];
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(sum == 0x3f800000);
  CHECK(mode == FE_UPWARD);
}

}  // namespace
}  // namespace ptxgen::test

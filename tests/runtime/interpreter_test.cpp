// PTX that the builder would not write: unstructured control flow, other state spaces, and faults.
#include <fmt/format.h>

#include <cfenv>
#include <ptxgen/dsl.hpp>

#include "testing/catch.hpp"
#include "testing/device.hpp"

namespace ptxgen::test {
namespace {

constexpr int kFirstLine = 11;

/// Runs a body, which begins at kFirstLine. It has %t, its thread, and %out, its word of the
/// result.
std::vector<u32> run(const std::string& body, u32 threads, const Device& on = Device::open("cpu")) {
  const std::string text = fmt::format(R"(.version 7.8
.target sm_80
.address_size 64
.const .u32 primes[4] = {{2, 3, 5, 7}};
.global .u32 lock; .global .u64 indirect = generic(primes)+4;
.visible .entry e(.param .u64 data) {{
.reg .b32 %t, %r<8>; .reg .b64 %base, %out, %d<4>; .reg .pred %p, %q;
.shared .align 16 .b8 cells[1024]; .local .align 4 .b8 frame[8];
ld.param.u64 %base, [data]; mov.u32 %t, %tid.x;
mad.wide.u32 %out, %t, 4, %base;
{}
}})",
                                       body);
  const Buffer<u32> result = on.upload(std::vector<u32>(threads));
  on.load(Module::parse(text, "e.ptx")).run(Launch{.block = {threads}, .arguments = {result}});
  return result.download();
}

template <class Formula>
std::vector<u32> each(u32 threads, const Formula& formula) {
  std::vector<u32> values = ramp<u32>(threads);
  for (u32& value : values) value = formula(value);
  return values;
}

std::string fault_of(const std::string& body, u32 threads = 64) {
  return error_of<KernelFault>([&] { run(body, threads); });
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
      {"ld.shared.u32 %r0, [cells-4];", "outside the 1024 bytes"},
      {"ld.local.u32 %r0, [frame+16];", "of local memory"},
      {"ld.param.u32 %r0, [data+8];", "outside the 8 bytes of param memory"},
      {"st.u32 [primes], 1;", "read-only"},
      {"cp.async.cg.shared.global [cells], [%base+256], 16;", "out of bounds"},
      {"cp.async.cg.shared.global [cells], [%base], 16, 17;", "reads 17 bytes"},
      {"bar.warp.sync 1;", "not in the member mask"},
      {"trap;", "trapped"},
  }));
  const std::string message = fault_of("setp.eq.u32 %p, %t, 37;\n@%p " + instruction);
  CHECK_THAT(message,
             Says(fmt::format("e.ptx:{}: thread (37,0,0) of block (0,0,0)", kFirstLine + 1)) &&
                 Says(words) && Says(instruction));
}

TEST_CASE("one bad lane among good ones is found", "[interpreter]") {
  CHECK_THAT(fault_of("ld.global.u32 %r0, [%out+4];", 256), Says("thread (255,0,0)"));
  CHECK_THAT(fault_of("mul.lo.u32 %r0, %t, 6; ld.shared.u32 %r0, [%r0];"),
             Says("thread (1,0,0)") && Says("misaligned"));
}

TEST_CASE("a deadlock says who waits for what", "[interpreter]") {
  CHECK_THAT(fault_of("setp.lt.u32 %p, %t, 32;\n@%p bar.sync 1;\n@!%p bar.sync 2;"),
             Says("deadlock") &&
                 Says("thread (0,0,0) and 31 more wait at line 12 (bar.sync) for barrier 1") &&
                 Says("thread (32,0,0) and 31 more wait at line 13 (bar.sync) for barrier 2"));
  CHECK_THAT(fault_of("setp.eq.u32 %p, %t, 3; @%p bar.warp.sync -1; bar.sync 0;"),
             Says("thread (3,0,0) waits at line 11"));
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
  CHECK_THROWS_AS(program.launch(freed), KernelFault);
}

TEST_CASE("what the interpreter cannot run is refused at load, by name and line", "[interpreter]") {
  CHECK_FAILS(Unsupported, "e.ptx:11:1: the interpreter does not support wgmma.fence",
              run("wgmma.fence.sync.aligned;", 1));
  CHECK_FAILS(Unsupported, "does not support %clock", run("mov.u32 %r0, %clock;", 1));
  CHECK_FAILS(JitError, "e.ptx:11:1: add.s32: operand 2 must be .s32, not .b64",
              run("add.s32 %r0, %d0, 1;", 1));
  CHECK_FAILS(JitError, "needs .target sm_90", run("add.bf16x2 %r0, %r0, %r0;", 1));
  CHECK_FAILS(JitError, "'cells' is .shared, not .global", run("ld.global.u32 %r0, [cells];", 1));
  CHECK_FAILS(JitError, "static shared memory", run(".shared .b8 huge[50000];", 1));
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

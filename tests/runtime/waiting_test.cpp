// Kernels that wait: for each other's blocks, or for ever.
#include <fmt/format.h>

#include <array>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <utility>

#include "testing/catch.hpp"
#include "testing/device.hpp"
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

/// Each block waits for the one at `step` from it, if there is one, and then stores one more.
const char* const kChain = R"(.version 7.8 .target sm_80 .address_size 64
  .entry chain(.param .u64 flags, .param .s32 step) {
    .reg .pred %p; .reg .b32 %block, %other, %blocks, %value; .reg .b64 %flags, %at;
    ld.param.u64 %flags, [flags]; ld.param.s32 %other, [step];
    mov.u32 %block, %ctaid.x; mov.u32 %blocks, %nctaid.x; mov.u32 %value, 0;
    add.u32 %other, %other, %block; setp.ge.u32 %p, %other, %blocks; @%p bra go;
    mad.wide.u32 %at, %other, 4, %flags;
  wait:
    ld.volatile.global.u32 %value, [%at]; setp.eq.u32 %p, %value, 0; @%p bra wait;
  go:
    mad.wide.u32 %at, %block, 4, %flags; add.u32 %value, %value, 1;
    st.volatile.global.u32 [%at], %value; ret; })";

struct Stop : std::runtime_error {
  Stop() : std::runtime_error("stopped") {}
};

TEST_CASE("blocks wait for earlier and later ones on any number of threads", "[waiting]") {
  const Device cpu = Device::open("cpu", {.threads = GENERATE(1, 2, 16)});
  const s32 step = GENERATE(-1, 1);
  const u32 blocks = step < 0 ? 20000 : 3000;
  const Buffer<u32> flags = cpu.upload(std::vector<u32>(blocks));
  cpu.load(Module::parse(kChain)).run(Launch{.grid = {blocks}, .arguments = {flags, step}});
  CHECK(flags.download()[step < 0 ? blocks - 1 : 0] == blocks);
}

TEST_CASE("a grid's barrier opens though its blocks back off between polls", "[waiting]") {
  const Device cpu = Device::open("cpu", {.threads = GENERATE(2, 8)});
  const Buffer<u32> arrived = cpu.upload(std::vector<u32>{0});
  const Module barrier = Module::parse(R"(.version 7.8 .target sm_80 .address_size 64
    .entry barrier(.param .u64 count) {
      .reg .pred %p; .reg .b32 %seen, %delay; .reg .b64 %count;
      ld.param.u64 %count, [count]; red.global.add.u32 [%count], 1;
    poll: mov.u32 %delay, 100000;
    back_off: sub.u32 %delay, %delay, 1; setp.ne.u32 %p, %delay, 0; @%p bra back_off;
      ld.volatile.global.u32 %seen, [%count]; setp.lt.u32 %p, %seen, 24; @%p bra poll; ret; })");
  cpu.load(barrier).run(Launch{.grid = {24}, .arguments = {arrived}},
                        {.inspection = Inspection{.max_steps = 200'000'000}});
  CHECK(arrived.download()[0] == 24);
}

/// Thread 0 of each block counts itself in at `words[0]`, and then runs `wait`, with the others at
/// a barrier. The block ends by adding 1 to `words[2]`.
Module meeting(const std::string& wait, const std::string& target = "sm_80") {
  return Module::parse(".version 8.0 .target " + target + R"( .address_size 64
    .entry meeting(.param .u64 words) {
      .reg .pred %p, %others; .reg .b32 %t, %all, %seen, %turns; .reg .b64 %words, %start, %now;
      .shared .b32 flag; .shared .b64 ready;
      ld.param.u64 %words, [words]; mov.u32 %t, %tid.x; mov.u32 %all, %nctaid.x;
      mov.u32 %turns, 0; mov.u32 %seen, 0; setp.ne.u32 %others, %t, 0;
      @!%others red.global.add.u32 [%words], 1;
      )" + wait + R"(
      over: bar.sync 0; @!%others red.global.add.u32 [%words+8], 1; ret; })");
}

const char* const kWaitForAll = R"(@%others bra over;
  poll: ld.acquire.gpu.global.u32 %seen, [%words]; setp.lt.u32 %p, %seen, %all; @%p bra poll;)";

/// The report of a launch's fault, or else how many of its blocks have ended.
std::string outcome_of(const Device& cpu, const Module& module, Launch launch) {
  const Buffer<u32> words = cpu.upload(std::vector<u32>(4));
  launch.arguments = {words};
  try {
    cpu.load(module).run(launch);
  } catch (const KernelFault& fault) {
    return fault.what();
  }
  return std::to_string(words.download()[2]) + " ended";
}

TEST_CASE("a barrier across more blocks than the card holds is a deadlock", "[waiting]") {
  const Device cpu = Device::open("cpu", {.threads = GENERATE(1, 16),
                                          .inspection = {.sanitize = GENERATE(false, true)},
                                          .processors = 3});
  const auto [threads, shared_bytes, room, reason] = GENERATE(table<u32, u32, u32, std::string>({
      {32, 0, 96, "none holds more"},
      {640, 0, 9, "640 of its 2048 threads"},
      {32, 60'000, 6, "of its 167936 bytes of shared memory"},
  }));
  Launch launch{.grid = {room}, .block = Dim3{threads}, .shared_bytes = shared_bytes};
  CHECK(outcome_of(cpu, meeting(kWaitForAll), launch) == std::to_string(room) + " ended");

  ++launch.grid.x;
  const std::string report = outcome_of(cpu, meeting(kWaitForAll), launch);
  CHECK_THAT(report,
             Says("thread (0,0,0) of block (0,0,0): deadlock") && Says("[barrier-deadlock]"));
  CHECK_THAT(report, Says("poll: ld.acquire") && Says(reason));
  CHECK_THAT(report, Says(fmt::format("only {} of the grid's {} blocks", room, room + 1)));
  CHECK_THAT(report, Says(fmt::format("block ({},0,0) would write", room)));
}

TEST_CASE("the card is a real one unless its processors are named", "[waiting]") {
  const Device cpu = Device::open("cpu", {.threads = 2});
  const auto [target, room] = GENERATE(table<std::string, u32>({{"sm_80", 216}, {"sm_90", 264}}));
  const Module module = meeting(kWaitForAll, target);
  CHECK(outcome_of(cpu, module, {.grid = {room}, .block = Dim3{1024}}) ==
        std::to_string(room) + " ended");
  CHECK_THAT(outcome_of(cpu, module, {.grid = {room + 1}, .block = Dim3{1024}}),
             Says("[barrier-deadlock]"));
}

TEST_CASE("a spin is known in the forms that kernels give it", "[waiting]") {
  const Device cpu =
      Device::open("cpu", {.inspection = {.sanitize = GENERATE(false, true)}, .processors = 1});
  const std::string wait = GENERATE(
      // By an atomic that changes nothing, with a count of turns that steers nothing.
      R"(@%others bra over;
         poll: atom.global.add.u32 %seen, [%words], 0; add.u32 %turns, %turns, 1;
         nanosleep.u32 %turns; setp.lt.u32 %p, %seen, %all; @%p bra poll;
         red.global.max.u32 [%words+4], %turns;)",
      // With a delay between polls.
      R"(@%others bra over;
         poll: mov.u32 %turns, 50;
         delay: sub.u32 %turns, %turns, 1; setp.ne.u32 %p, %turns, 0; @%p bra delay;
         ld.volatile.global.u32 %seen, [%words]; setp.lt.u32 %p, %seen, %all; @%p bra poll;)",
      // By the whole block, as CUTLASS's semaphore does.
      R"(poll: @!%others ld.acquire.gpu.global.u32 %seen, [%words];
         setp.lt.u32 %p, %seen, %all; bar.red.and.pred %p, 0, %p; @%p bra poll;)",
      // By a producer, for consumers that wait at an mbarrier.
      R"(@!%others mbarrier.init.shared.b64 [ready], 1; bar.sync 0; @%others bra consume;
         poll: ld.acquire.gpu.global.u32 %seen, [%words]; setp.lt.u32 %p, %seen, %all; @%p bra poll;
         mbarrier.arrive.shared.b64 _, [ready];
         consume: mbarrier.try_wait.parity.shared.b64 %p, [ready], 0; @!%p bra consume;)");
  CAPTURE(wait);
  const Module module = meeting(wait, "sm_90");
  CHECK(outcome_of(cpu, module, {.grid = {8}, .block = Dim3{256}}) == "8 ended");
  CHECK_THAT(outcome_of(cpu, module, {.grid = {9}, .block = Dim3{256}}),
             Says("only 8 of the grid's 9 blocks") && Says("%seen, [%words]"));
}

TEST_CASE("so is one whose loop a count steers, after a while", "[waiting][.slow]") {
  const Snippet barrier{.body = R"(setp.ne.u32 %p, %t, 0; @%p ret; red.global.add.u32 [lock], 1;
    mov.u32 %r1, 0;
    poll: add.u32 %r1, %r1, 1; setp.lt.u32 %p, %r1, 100; @%p bra look; nanosleep.u32 100;
    look: ld.volatile.global.u32 %r0, [lock]; setp.lt.u32 %p, %r0, 3; @%p bra poll;)",
                        .threads = 1024,
                        .blocks = 3};
  CHECK_FAILS(KernelFault, "holds only 2 of the grid's 3 blocks",
              barrier.run(Device::open("cpu", {.processors = 1})));
}

TEST_CASE("a chain that begins at the last block needs them all resident", "[waiting]") {
  const Device cpu = Device::open("cpu", {.threads = GENERATE(1, 3), .processors = 1});
  const Buffer<u32> flags = cpu.upload(std::vector<u32>(3000));
  CHECK_THROWS_WITH(
      cpu.load(Module::parse(kChain)).run(Launch{.grid = {3000}, .arguments = {flags, 1}}),
      Says("only 32 of the grid's 3000 blocks"));
}

TEST_CASE("polling that gives up, or that gets on, is no deadlock", "[waiting]") {
  const Device cpu = Device::open("cpu", {.threads = GENERATE(1, 2), .processors = 1});
  const std::string goes_on = GENERATE(
      "add.u32 %turns, %turns, 1; setp.lt.u32 %p, %turns, 20000;",
      "mov.u64 %now, %clock64; shr.u64 %now, %now, 17; setp.eq.u64 %p, %now, 0;",
      "mov.u64 %now, %globaltimer; sub.u64 %now, %now, %start; setp.lt.u64 %p, %now, 20000000;",
      "atom.shared.inc.u32 %seen, [flag], 20000; setp.lt.u32 %p, %seen, 20000; mov.u32 %seen, 0;",
      "atom.global.add.u32 %seen, [%words+4], 1; setp.lt.u32 %p, %seen, 40000; mov.u32 %seen, 0;",
      R"(mbarrier.try_wait.parity.shared.b64 %p, [ready], 0;
         @!%p add.u32 %turns, %turns, 1; setp.lt.u32 %p, %turns, 5000;)");
  CAPTURE(goes_on);
  const Module module = meeting(R"(@%others bra over;
    mov.u64 %start, %globaltimer; st.shared.u32 [flag], 0; mbarrier.init.shared.b64 [ready], 1;
    poll: ld.volatile.global.u32 %seen, [%words]; setp.ge.u32 %p, %seen, %all; @%p bra over;
    )" + goes_on + "@%p bra poll;",
                                "sm_90");
  CHECK(outcome_of(cpu, module, {.grid = {3}, .block = Dim3{1024}}) == "3 ended");
}

TEST_CASE("a grid of any size may wait for the host", "[waiting]") {
  std::array<u32, 4> words{};
  int looks = 0;
  const Device cpu = Device::open("cpu", {.threads = 2, .processors = 1, .check_interrupt = [&] {
                                            if (++looks == 2) std::atomic_ref(words[1]).store(1);
                                          }});
  const u32 blocks = GENERATE(1U, 100U);
  const Allocation lent = cpu.borrow(words.data(), sizeof words);
  // The last block to leave takes the flag down, and so writes what the others have waited for.
  const Module module = meeting(R"(@%others bra over;
    poll: atom.global.or.b32 %seen, [%words+4], 0; setp.eq.u32 %p, %seen, 0; @%p bra poll;
    atom.global.add.u32 %seen, [%words+12], 1; add.u32 %seen, %seen, 1;
    setp.eq.u32 %p, %seen, %all; @%p st.volatile.global.u32 [%words+4], 0;)");
  cpu.load(module).run(Launch{.grid = {blocks}, .block = Dim3{32}, .arguments = {lent}});
  CHECK(words == std::array<u32, 4>{blocks, 0, blocks, blocks});
}

TEST_CASE("a block that spins on its own shared memory is in deadlock", "[waiting]") {
  const Module module = meeting(R"(@!%others st.shared.u32 [flag], 0; bar.sync 0;
    poll: ld.volatile.shared.u32 %seen, [flag]; setp.eq.u32 %p, %seen, 0; @%p bra poll;)");
  CHECK_THAT(outcome_of(Device::open("cpu"), module, {.grid = {2}, .block = Dim3{64}}),
             Says("memory that nothing will change") && Says("poll: "));
}

TEST_CASE("an interruption ends a kernel, and the device goes on", "[waiting]") {
  const std::thread::id launcher = std::this_thread::get_id();
  std::atomic<bool> is_on_launcher = true;
  std::function<void()> meanwhile;
  const Device cpu = Device::open("cpu", {.threads = GENERATE(1, 3), .check_interrupt = [&] {
                                            is_on_launcher = std::this_thread::get_id() == launcher;
                                            std::exchange(meanwhile, [] { throw Stop(); })();
                                          }});
  const Program chain = cpu.load(Module::parse(kChain));
  const auto runs_chain = [&] {
    const Buffer<u32> flags = cpu.upload(std::vector<u32>(4));
    chain.run(Launch{.grid = {4}, .arguments = {flags, -1}});
    return flags.download()[3] == 4;
  };
  // A signal's handler may launch too.
  meanwhile = [&] { CHECK(runs_chain()); };
  // Either all blocks loop, or only the last, which the launching thread may not have.
  const Module endless = Module::parse(R"(.version 7.8 .target sm_80 .address_size 64
    .entry endless(.param .u32 first) {
      .reg .pred %p; .reg .b32 %block, %first;
      ld.param.u32 %first, [first]; mov.u32 %block, %ctaid.x; setp.ge.u32 %p, %block, %first;
    again: @%p bra again; ret; })");
  const u32 first = GENERATE(0U, 9999U);
  CHECK_THROWS_AS(cpu.load(endless).run(Launch{.grid = {10000}, .arguments = {first}}), Stop);
  CHECK(is_on_launcher);
  meanwhile = [] {};
  CHECK(runs_chain());
}

}  // namespace
}  // namespace ptxgen::test

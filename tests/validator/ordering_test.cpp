// The ordering model by itself: what each kind of synchronisation does and does not order.
#include <map>
#include <random>

#include "isa/table.hpp"
#include "ordering/barriers.hpp"
#include "ordering/shadow.hpp"
#include "testing/catch.hpp"
#include "traffic.hpp"

namespace ptxgen::validator {
namespace {

using Kind = AccessKind;
using Lack = Conflict::Lack;

MemoryEffects effects_of(const std::string& mnemonic) {
  const isa::Mnemonic read = isa::read_mnemonic(mnemonic).value();
  return memory_effects_of({isa::find_form(read.op, read.modifiers), read.modifiers});
}
MemoryEffects arrival() { return effects_of("mbarrier.arrive.b64"); }
MemoryEffects wait() { return effects_of("mbarrier.try_wait.b64"); }

Lanes only(u32 thread) { return {thread / kWarpLanes, 1U << thread % kWarpLanes}; }

/// A block of four warps, and some shared memory.
struct Block {
  Order order{1, 4};
  Shadow shadow{1024, Shadow::Finds::First};

  /// What one thread's access lacks, if anything.
  std::optional<Lack> touch(Kind kind, u32 thread, u32 offset = 0, u32 bytes = 4,
                            std::optional<Deed> deed = {}) {
    PerLane<u32> offsets;
    offsets.fill(offset);
    const Lanes lanes = only(thread);
    const Manner manner{kind, is_atomic(kind) ? Scope::Device : Scope::None};
    std::vector<Conflict> conflicts;
    shadow.touch(order,
                 {manner, lanes, offsets.data(), bytes, deed.value_or(order.now(lanes.warp))},
                 conflicts);
    return conflicts.empty() ? std::nullopt : std::optional(conflicts[0].lack);
  }
};

TEST_CASE("only accesses that share a byte and include a plain write race", "[ordering]") {
  Block block;
  CHECK(!block.touch(Kind::Write, 0, 0, 16));
  CHECK(!block.touch(Kind::Read, 0, 4, 2));
  CHECK(!block.touch(Kind::Write, 1, 16, 1));
  CHECK(!block.touch(Kind::Write, 2, 17, 1));
  CHECK(block.touch(Kind::Read, 1, 15, 1) == Lack::Order);
  CHECK(!block.touch(Kind::AtomicUpdate, 0, 64));
  CHECK(!block.touch(Kind::AtomicUpdate, 40, 64));
  CHECK(block.touch(Kind::Read, 0, 64) == Lack::Order);
}

TEST_CASE("a warp barrier orders its members and nobody else", "[ordering]") {
  const u32 reader = GENERATE(1U, 2U, 32U);
  Block block;
  block.touch(Kind::Write, 0);
  block.order.sync_warp({0, 0b11});
  CHECK(block.touch(Kind::Read, reader).has_value() == (reader != 1));
}

TEST_CASE("an arrival at a named barrier releases, and does not acquire", "[ordering]") {
  Block block;
  Barriers barriers(4, &block.order);
  block.touch(Kind::Write, 0, 0);
  block.touch(Kind::Write, 32, 4);
  barriers.arrive(1, {.lanes = {0, kAllLanes}, .warps = 2, .waits = false});
  CHECK(barriers.phase(1) == 0);
  barriers.arrive(1, {.lanes = {1, kAllLanes}, .warps = 2});
  CHECK(barriers.phase(1) == 1);
  CHECK(!block.touch(Kind::Read, 33, 0));
  CHECK(block.touch(Kind::Read, 1, 4) == Lack::Order);
}

TEST_CASE("a warp that arrives and then exits counts once", "[ordering]") {
  Barriers barriers(3);
  barriers.arrive(1, {.lanes = {0, kAllLanes}, .warps = 3, .waits = false});
  barriers.retire({0, kAllLanes}, true);
  barriers.arrive(1, {.lanes = {1, kAllLanes}, .warps = 3});
  CHECK(barriers.phase(1) == 0);
  barriers.arrive(1, {.lanes = {2, kAllLanes}, .warps = 3});
  CHECK(barriers.phase(1) == 1);
}

TEST_CASE("a write must follow every reader, not just the last", "[ordering]") {
  const u32 absent = GENERATE(1U, 2U, 3U);
  Block block;
  Mbarrier empty(2, 0, 0, &block.order);
  for (u32 warp = 1; warp < 4; ++warp) block.touch(Kind::Read, warp * kWarpLanes);
  for (u32 warp = 1; warp < 4; ++warp) {
    if (warp == absent) continue;
    empty.release(arrival(), only(warp * kWarpLanes));
    empty.arrive();
  }
  REQUIRE(empty.has_passed_parity(0));
  empty.acquire(wait(), only(0));
  CHECK(block.touch(Kind::Write, 0) == Lack::Order);
}

TEST_CASE("a write must follow each lane's read, however many came after it", "[ordering]") {
  const u32 absent = GENERATE(1U, 7U, 30U);
  Block block;
  for (u32 lane = 1; lane < kWarpLanes; ++lane) {
    block.touch(Kind::Read, lane);
    block.order.sync_warp(only(lane));
  }
  block.order.sync_warp({0, ~(1U << absent)});
  CHECK(block.touch(Kind::Write, 0) == Lack::Order);
}

TEST_CASE("what is known of other clusters joins like a map", "[ordering]") {
  std::minstd_rand random(1);
  std::vector<Abroad> known(8);
  std::vector<std::map<u32, Time>> wanted(known.size());
  for (int turn = 0; turn < 2000; ++turn) {
    const std::size_t to = random() % known.size();
    const std::size_t from = random() % known.size();
    const auto cluster = static_cast<u32>(random() % 600);
    const auto time = static_cast<Time>(random() % 9 + 1);
    if (turn % 8 != 0) {
      known[to].join(Abroad(cluster, {0, time}));
      wanted[to][cluster] = std::max(wanted[to][cluster], time);
    } else {
      known[to].join(known[from]);
      for (const auto& [each, until] : wanted[from])
        wanted[to][each] = std::max(wanted[to][each], until);
    }
    const Time until = wanted[from][cluster];
    REQUIRE(known[from].knows(cluster, 1, time) == (until >= time));
    REQUIRE_FALSE(known[from].knows(cluster, 0, 1));
  }
}

TEST_CASE("a wait finishes all groups but the newest, and only for its thread", "[ordering]") {
  Block block;
  for (const u32 offset : {0U, 4U, 8U}) {
    block.touch(Kind::Write, 0, offset, 4, block.order.issue(Queue::Copies, only(0)));
    block.order.perform(effects_of("cp.async.commit_group"), only(0));
  }
  block.order.perform(effects_of("cp.async.wait_group"), only(0), 1);
  CHECK(block.touch(Kind::Read, 1, 0) == Lack::Order);
  CHECK(!block.touch(Kind::Read, 0, 4));
  CHECK(block.touch(Kind::Read, 0, 8) == Lack::Wait);
}

TEST_CASE("an mbarrier's phase needs its arrivals and its bytes, in any order", "[ordering]") {
  Block block;
  Mbarrier full(1, 0, 0, &block.order);
  block.touch(Kind::Write, 0, 0, 512, full.transfer());
  full.complete_bytes(512);
  CHECK(full.has_passed_parity(1));
  CHECK(!full.has_passed_parity(0));
  CHECK(block.touch(Kind::Read, 0, 0) == Lack::Wait);
  full.expect_bytes(512);
  full.arrive();
  REQUIRE(full.has_passed_parity(0));
  full.acquire(wait(), only(70));
  CHECK(!block.touch(Kind::Read, 70, 508));
}

TEST_CASE("bank passes and sectors follow the stride", "[ordering]") {
  const auto [stride, bytes, passes, least, moved] = GENERATE(table<u32, u32, u32, u32, u32>({
      {0, 4, 1, 1, 32},
      {2, 2, 1, 1, 64},
      {4, 4, 1, 1, 128},
      {8, 4, 2, 1, 256},
      {128, 4, 32, 1, 1024},
      {132, 4, 1, 1, 1024},
      {8, 8, 2, 2, 256},
      {16, 16, 4, 4, 512},
      {64, 16, 16, 4, 1024},
  }));
  PerLane<u32> offsets;
  PerLane<u64> addresses;
  for (u32 lane = 0; lane < kWarpLanes; ++lane) addresses[lane] = offsets[lane] = lane * stride;
  CHECK(bank_passes(offsets.data(), kAllLanes, bytes).actual == passes);
  CHECK(bank_passes(offsets.data(), kAllLanes, bytes).least == least);
  CHECK(sector_bytes(addresses.data(), kAllLanes, bytes).actual == moved);
}

}  // namespace
}  // namespace ptxgen::validator

// Mbarriers, bulk and tensor copies, and clusters.
#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

/// An mbarrier at %bar that awaits so many arrivals. %p is true in thread 0, and %r15 is the
/// thread's own word of `cells`.
std::string with_mbarrier(int arrivals, const std::string& rest) {
  return fmt::format(R"(
    .shared .b64 mbarrier; .reg .b32 %bar; mov.u32 %bar, mbarrier; mad.lo.u32 %r15, %t, 4, %cells;
    setp.eq.u32 %p, %t, 0; @%p mbarrier.init.shared.b64 [%bar], {};
    barrier.cluster.arrive; barrier.cluster.wait;)",
                     arrivals) +
         rest;
}
const std::string kWait =
    "{ again: mbarrier.try_wait.parity.shared.b64 %q, [%bar], 0; @!%q bra again; }";
const std::string kCopyOut = "ld.shared.u32 %r14, [%r15]; st.global.u32 [%out], %r14;";
const std::string kClusterSync = "barrier.cluster.arrive; barrier.cluster.wait;";

std::string expect(int bytes) {
  return fmt::format("@%p mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {};", bytes);
}

TEST_CASE("an mbarrier counts arrivals, phase by phase", "[hopper]") {
  const Snippet phases{with_mbarrier(3, R"(
    mbarrier.test_wait.parity.shared.b64 %q, [%bar], 1; selp.u32 %r0, 1, 0, %q;
    mbarrier.arrive.noComplete.shared.b64 %d0, [%bar], 1; mbarrier.pending_count.b64 %r1, %d0;
    mbarrier.test_wait.shared.b64 %q, [%bar], %d0; selp.u32 %r2, 1, 0, %q;
    mbarrier.arrive_drop.shared.b64 _, [%bar], 2;
    mbarrier.test_wait.shared.b64 %q, [%bar], %d0; selp.u32 %r3, 1, 0, %q;
    st.global.v4.u32 [%base], {%r0, %r1, %r2, %r3};
    mbarrier.arrive.shared.b64 %d0, [%bar];
    mbarrier.test_wait.shared.b64 %q, [%bar], %d0; @%q st.global.u32 [%base+16], 1;)"),
                       1,
                       1,
                       1,
                       "",
                       std::vector<u32>(5)};
  CHECK(phases.run_soundly() == std::vector<u32>{1, 3, 0, 1, 1});
}

TEST_CASE("an mbarrier that cannot complete says what it lacks", "[hopper]") {
  CHECK_THAT(Snippet{with_mbarrier(2, expect(48) + kWait)}.fault(),
             Says("[barrier-deadlock]") && Says("lacks 1 of 2 arrivals and 48 bytes"));
  CHECK_THAT(Snippet{"mbarrier.arrive.shared.b64 _, [%cells];"}.fault(),
             Says("no mbarrier is initialised"));
  CHECK_THAT(Snippet{with_mbarrier(1, "@%p mbarrier.arrive.shared.b64 _, [%bar], 2;")}.fault(),
             Says("counts 2 arrivals at an mbarrier that awaits 1"));
}

TEST_CASE("a bulk copy lands when its mbarrier is polled, and no sooner", "[hopper]") {
  const auto load = [](int bytes) {
    return fmt::format(
        "@%p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%cells], [%base+512], {}, [%bar];",
        bytes);
  };
  Snippet copy{.body = with_mbarrier(1, expect(512) + load(512) + kWait + kCopyOut),
               .threads = 128,
               .words = ramp<u32>(256)};
  CHECK(copy.run_soundly() == each(256, [](u32 i) { return i | 128; }));

  copy.body = with_mbarrier(1, expect(512) + load(512) + "bar.sync 0;" + kCopyOut + kWait);
  CHECK(copy.run()[5] == ~0U);
  CHECK_THAT(copy.finding(), Says("[missing-async-wait]"));
  copy.body = with_mbarrier(1, load(512) + expect(0));
  CHECK_THAT(copy.finding(), Says("expects too few bytes"));
  copy.body = with_mbarrier(1, load(528));
  CHECK_THAT(copy.fault(), Says("the 528-byte global read"));
}

TEST_CASE("small copies can report to an mbarrier, and ignore their source", "[hopper]") {
  const Snippet copy{
      .body = with_mbarrier(
          160, R"(
    setp.lt.u32 %q, %t, 3; cp.async.ca.shared.global [%r15], [%out+640], 4, %q;
    cp.async.mbarrier.arrive.noinc.shared.b64 [%bar];)" +
                   kWait + "sub.u32 %r0, 159, %t; mad.lo.u32 %r15, %r0, 4, %cells;" + kCopyOut),
      .threads = 160,
      .words = ramp<u32>(320)};
  CHECK(copy.run_soundly() == each(320, [](u32 i) {
          return i >= 160 ? i : i > 156 ? 0 : 319 - i;
        }));
}

TEST_CASE("a bulk reduction needs its fence, and its source until the wait", "[hopper]") {
  const auto reduce = [](const std::string& fence, const std::string& wait) {
    return Snippet{.body = "mad.lo.u32 %r0, %t, 4, %cells; st.shared.u32 [%r0], %t;" + fence + R"(
      bar.sync 0; setp.eq.u32 %p, %t, 0;
      @%p cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%base], [%cells], 128;
      cp.async.bulk.commit_group;)" +
                           wait + "bar.sync 0; st.shared.u32 [%r0], 1000;",
                   .blocks = 3};
  };
  const std::string fence = "fence.proxy.async;";
  const std::string wait = "cp.async.bulk.wait_group.read 0;";
  CHECK(reduce(fence, wait).run_soundly() == each(96, [](u32 i) { return i < 32 ? 3 * i : 0; }));
  CHECK_THAT(reduce("", wait).finding(), Says("[missing-proxy-fence]"));
  CHECK_THAT(reduce(fence, "cp.async.bulk.wait_group 1;").finding(),
             Says("while asynchronous work still reads it [missing-async-wait]"));
}

TEST_CASE("blocks of a cluster reach each other's shared memory", "[hopper]") {
  const std::string next =
      "mov.u32 %r0, %cluster_ctarank; add.u32 %r0, %r0, 1; rem.u32 %r0, %r0, 3;";
  const auto in_clusters = [&](int arrivals, const std::string& body) {
    return Snippet{.body = with_mbarrier(arrivals, next + body),
                   .blocks = 6,
                   .cluster = 3,
                   .words = ramp<u32>(224)};
  };
  const auto from_previous =
      each(224, [](u32 i) { return i >= 192 ? i : i / 96 * 3 + (i / 32 + 2) % 3; });

  const std::string store =
      "mapa.shared::cluster.u32 %r1, %r15, %r0; st.shared::cluster.u32 [%r1], %b;";
  CHECK(in_clusters(1, store + kClusterSync + kCopyOut).run_soundly() == from_previous);
  CHECK(in_clusters(1,
                    "cvt.u64.u32 %d0, %r15; cvta.shared.u64 %d0, %d0; mapa.u64 %d0, %d0, %r0;"
                    "st.u32 [%d0], %b;" +
                        kClusterSync + kCopyOut)
            .run_soundly() == from_previous);
  CHECK(in_clusters(1, expect(128) + R"(
    mapa.shared::cluster.u32 %r1, %r15, %r0; mapa.shared::cluster.u32 %r2, %bar, %r0;
    st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r1], %b, [%r2];)" +
                           kWait + kCopyOut + kClusterSync)
            .run_soundly() == from_previous);
  CHECK(in_clusters(1, expect(128) + R"(
    setp.eq.and.u32 %p, %r0, 0, %p;
    @%p cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
        [%cells], [%base+768], 128, [%bar], 7;)" +
                           kWait + kCopyOut + kClusterSync)
            .run_soundly() == each(224, [](u32 i) { return 192 + i % 32; }));

  CHECK_THAT(in_clusters(1, "st.shared.u32 [%r15], 9;" + store + kClusterSync).finding(),
             Says("[missing-barrier]"));
  CHECK_THAT(in_clusters(1, store).fault(), Says("which has exited"));
  CHECK_THAT(in_clusters(1, "add.u32 %r0, %r0, 3;" + store).fault(),
             Says("[shared-out-of-bounds]"));
}

/// Loads a box of a 3×10×40 tensor of u32 at one corner, and stores it at another. `dump` gets the
/// box as it lies in shared memory.
constexpr std::string_view kMoveBox = R"(.version 8.0 .target sm_90 .address_size 64
  .entry e(.param .align 64 .b8 from[128], .param .align 64 .b8 to[128], .param .u64 dump, .param .u32 bytes) {
    .reg .b32 %bytes; .reg .b64 %d; .reg .pred %p;
    .shared .align 1024 .b8 box[2048]; .shared .b64 bar;
    ld.param.u32 %bytes, [bytes]; mbarrier.init.shared.b64 [bar], 1;
    mbarrier.arrive.expect_tx.shared.b64 _, [bar], %bytes; cvta.param.u64 %d, from;
    cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%d, {-4, 5, 1}], [bar];
    again: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra again;
    cvta.param.u64 %d, to; cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%d, {32, 0, 2}], [box];
    ld.param.u64 %d, [dump]; cp.async.bulk.global.shared::cta.bulk_group [%d], [box], %bytes;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
  })";

/// kMoveBox with one piece of its text replaced.
Module moving_box(std::string_view piece, std::string_view replacement) {
  std::string text(kMoveBox);
  return Module::parse(text.replace(text.find(piece), piece.size(), replacement));
}

TEST_CASE("a tensor copy clips its box, and swizzles it", "[hopper]") {
  const u32 swizzle = GENERATE(0U, 32U, 64U, 128U);
  const Device cpu = Device::open("cpu", {.inspection = {.sanitize = GENERATE(false, true)}});
  const u32 width = swizzle != 0 ? swizzle / 4 : 12;
  const Buffer<u32> from = cpu.upload(each(1200, [](u32 i) { return i + 1; }));
  const Buffer<u32> to = poisoned<u32>(cpu, 1200);
  const Buffer<u32> dump = poisoned<u32>(cpu, std::size_t{16} * width);
  const auto map = [&](const Buffer<u32>& data) {
    return TensorMap{data, Type::U32, {40, 10, 3}, {width, 8, 2}, {}, static_cast<int>(swizzle)};
  };
  cpu.load(Module::parse(std::string(kMoveBox)))
      .run(Launch{.arguments = {map(from), map(to), dump, 64 * width}});

  std::vector<u32> stored(1200, ~0U);
  std::vector<u32> dumped(std::size_t{16} * width);
  for (u32 row = 0; row < 16; ++row) {
    for (u32 x = 0; x < width; ++x) {
      const u32 y = row % 8;
      const u32 value = x >= 4 && y < 5 ? (row / 8 + 1) * 400 + (y + 5) * 40 + x - 4 + 1 : 0;
      if (row < 8 && x < 8) stored[800 + y * 40 + 32 + x] = value;
      // Rows that share 128 bytes share a pattern.
      const u32 pattern = swizzle != 0 ? row / (128 / swizzle) % (swizzle / 16) : 0;
      dumped[row * width + (x / 4 ^ pattern) * 4 + x % 4] = value;
    }
  }
  CHECK(dump.download() == dumped);
  CHECK(to.download() == stored);
}

TEST_CASE("a box must start on 16 bytes", "[hopper]") {
  const Device cpu = Device::open("cpu");
  const Buffer<u32> data = poisoned<u32>(cpu, 1200);
  const TensorMap map{data, Type::U32, {40, 10, 3}, {12, 8, 2}};
  CHECK_FAILS(
      KernelFault, "starts at element -3",
      cpu.load(moving_box("{-4, ", "{-3, ")).run(Launch{.arguments = {map, map, data, 768}}));
}

TEST_CASE("rows that are narrower than their swizzle are padded to it", "[hopper]") {
  const auto [swizzle, width] =
      GENERATE(table<u32, u32>({{32, 4}, {64, 8}, {64, 12}, {128, 8}, {128, 24}}));
  const Device cpu = Device::open("cpu");
  const Buffer<u32> from = cpu.upload(each(1200, [](u32 i) { return i + 1; }));
  const Buffer<u32> to = poisoned<u32>(cpu, 1200);
  const Buffer<u32> dump = poisoned<u32>(cpu, 512);
  const auto map = [&, sides = std::vector<u32>{width, 8, 2},
                    span = static_cast<int>(swizzle)](const Buffer<u32>& data) {
    return TensorMap{data, Type::U32, {40, 10, 3}, sides, {}, span};
  };
  // The mbarrier expects no bytes for the padding.
  cpu.load(moving_box("[box], %bytes", "[box], 2048"))
      .run(Launch{.arguments = {map(from), map(to), dump, 64 * width}});

  std::vector<u32> stored(1200, ~0U);
  std::vector<u32> dumped(512, ~0U);  // as shared memory begins
  for (u32 row = 0; row < 16; ++row) {
    for (u32 x = 0; x < width; ++x) {
      const u32 y = row % 8;
      const u32 value = x >= 4 && y < 5 ? (row / 8 + 1) * 400 + (y + 5) * 40 + x - 4 + 1 : 0;
      if (row < 8 && x < 8) stored[800 + y * 40 + 32 + x] = value;
      const u32 pattern = row / (128 / swizzle) % (swizzle / 16);
      dumped[row * swizzle / 4 + (x / 4 ^ pattern) * 4 + x % 4] = value;
    }
  }
  CHECK(dump.download() == dumped);
  CHECK(to.download() == stored);
}

TEST_CASE("a box's padding needs room, and is not written", "[hopper]") {
  const Device cpu = Device::open("cpu", {.inspection = {.sanitize = true}});
  const Buffer<u32> data = poisoned<u32>(cpu, 1200);
  const Buffer<u32> dump = poisoned<u32>(cpu, 512);
  const auto run = [&](const Module& module, u32 rows) {
    const TensorMap map{data, Type::U32, {40, 10, 3}, {8, rows, 1}, {}, 128};
    cpu.load(module).run(Launch{.arguments = {map, map, dump, 32 * rows}});
  };
  const Module reads_a_row = moving_box("[box], %bytes", "[box], 32");
  run(reads_a_row, 16);
  CHECK_FAILS(KernelFault, "[shared-out-of-bounds]", run(reads_a_row, 32));
  CHECK_FAILS(KernelFault, "[uninitialized-memory]",
              run(moving_box("[box], %bytes", "[box], 48"), 16));
}

TEST_CASE("a tensor map that the kernel writes needs both of its fences", "[hopper]") {
  const Device cpu = Device::open("cpu", {.inspection = {.sanitize = true}});
  const Buffer<u32> data = poisoned<u32>(cpu, 1200);
  const Buffer<u32> room = poisoned<u32>(cpu, 512);
  const TensorMap map{data, Type::U32, {40, 10, 3}, {12, 8, 2}};
  const auto finding = [&](const std::string& fences) {
    std::string copy = "ld.param.u64 %d, [dump]; add.u64 %d, %d, 1024; { .reg .b64 %w;";
    for (int at = 0; at < 128; at += 8)
      copy += fmt::format("ld.param.b64 %w, [from+{0}]; st.global.b64 [%d+{0}], %w;", at);
    std::string text = moving_box("cvta.param.u64 %d, from;", copy + "}" + fences).text();
    text.replace(text.find("8.0"), 3, "8.3");
    return error_of<KernelFault>([&] {
      cpu.load(Module::parse(text)).run(Launch{.arguments = {map, map, room, 768}});
    });
  };
  const std::string release = "fence.proxy.tensormap::generic.release.gpu;";
  const std::string acquire = "fence.proxy.tensormap::generic.acquire.gpu [%d], 128;";
  CHECK(finding(release + acquire) == "no error");
  for (const std::string& fences : {release, acquire, acquire + release})
    CHECK_THAT(finding(fences), Says("[missing-proxy-fence]"));
}

TEST_CASE("a tensor store cannot begin at a negative coordinate", "[hopper]") {
  const std::string corner = GENERATE("{-4, 0, 2}", "{32, -1, 2}", "{64, 0, -9}");
  const Device cpu = Device::open("cpu");
  const Buffer<u32> data = poisoned<u32>(cpu, 1200);
  const TensorMap map{data, Type::U32, {40, 10, 3}, {12, 8, 2}};
  CHECK_FAILS(
      KernelFault, "only a load may begin at a negative coordinate",
      cpu.load(moving_box("{32, 0, 2}", corner)).run(Launch{.arguments = {map, map, data, 768}}));
}

TEST_CASE("a load through a tf32 map rounds to nearest even", "[hopper]") {
  // Two ties, either side of a tie, a carry, an overflow, a subnormal and a NaN.
  const std::vector<u32> given{0x3f80'1000, 0x3f80'3000, 0xbf80'1001, 0x3f80'0fff,
                               0x3fff'ffff, 0x7f7f'ffff, 0x0000'3000, 0x7f80'0001};
  const std::vector<u32> rounded{0x3f80'0000, 0x3f80'4000, 0xbf80'2000, 0x3f80'0000,
                                 0x4000'0000, 0x7f80'0000, 0x0000'4000, 0x7f80'0001};
  const Type element = GENERATE(Type::F32, Type::TF32);
  const Device cpu = Device::open("cpu");
  const Buffer<u32> from = cpu.upload(given);
  const Buffer<u32> dump = poisoned<u32>(cpu, 8);
  const TensorMap map{from, element, {8, 1, 1}, {8, 1, 1}};
  cpu.load(moving_box("{-4, 5, 1}", "{0, 0, 0}")).run(Launch{.arguments = {map, map, dump, 32}});
  CHECK(dump.download() == (element == Type::TF32 ? rounded : given));
}

TEST_CASE("a map that a kernel makes tf32 rounds its loads, and reduces as f32", "[hopper]") {
  const std::string text = R"(.version 8.3 .target sm_90a .address_size 64
    .entry e(.param .u64 place, .param .u64 data) {
      .reg .b64 %map, %d; .reg .pred %p; .shared .align 128 .b8 box[16]; .shared .b64 bar;
      ld.param.u64 %map, [place]; ld.param.u64 %d, [data];
      tensormap.replace.tile.global_address.global.b1024.b64 [%map], %d;
      tensormap.replace.tile.box_dim.global.b1024.b32 [%map], 0, 4;
      tensormap.replace.tile.global_dim.global.b1024.b32 [%map], 0, 4;
      tensormap.replace.tile.element_stride.global.b1024.b32 [%map], 0, 1;
      tensormap.replace.tile.elemtype.global.b1024.b32 [%map], 11;
      mbarrier.init.shared.b64 [bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;
      cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [box], [%map, {0}], [bar];
      again: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra again;
      cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%map, {0}], [box];
      cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    })";
  const Device cpu = Device::open("cpu");
  const Buffer<u32> place = cpu.upload(std::vector<u32>(32));
  const Buffer<f32> data = cpu.upload(std::vector<f32>(4, 2049));
  cpu.load(Module::parse(text)).run(Launch{.arguments = {place, data}});
  CHECK(data.download() == std::vector<f32>(4, 2049 + 2048));
}

TEST_CASE("a kernel can build a tensor map, and a bad one faults", "[hopper]") {
  const auto with_stride = [](int stride) {
    std::string build =
        "mul.wide.u32 %d0, %t, 4; st.shared.u32 [%r15], 0; bar.sync 0; add.u64 %d1, %base, 256;";
    for (const std::string& field :
         {std::string("global_address.b64 [%cells], %d1"), std::string("rank.b32 [%cells], 1"),
          std::string("elemtype.b32 [%cells], 2"), std::string("box_dim.b32 [%cells], 0, 4"),
          std::string("box_dim.b32 [%cells], 1, 16"), std::string("global_dim.b32 [%cells], 0, 4"),
          std::string("global_dim.b32 [%cells], 1, 16"),
          std::string("element_stride.b32 [%cells], 0, 1"),
          std::string("element_stride.b32 [%cells], 1, 2"),
          fmt::format("global_stride.b64 [%cells], 0, {}", stride)})
      build += "@%p tensormap.replace.tile.shared::cta.b1024." + field + ";";
    return Snippet{.body = with_mbarrier(1, build + R"(
      add.u64 %d2, %base, 128;
      tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%d2], [%cells], 128;
      fence.proxy.tensormap::generic.acquire.gpu [%d2], 128; fence.proxy.async; bar.sync 0;)" +
                                                expect(128) + R"(
      @%p cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%cells], [%d2, {0, 0}], [%bar];)" +
                                                kWait + kCopyOut),
                   .words = ramp<u32>(128),
                   .inspection = {.sanitize = true}};
  };
  std::vector<u32> rows = with_stride(16).run();
  rows.resize(32);
  CHECK(rows == each(32, [](u32 i) { return 64 + i / 4 * 8 + i % 4; }));
  CHECK_THAT(with_stride(32).fault(), Says("of a buffer of 512 bytes"));
  CHECK_THAT(
      Snippet{"cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%base, {0}], [%cells];"}
          .fault(),
      Says("the tensor map has no valid"));
}

}  // namespace
}  // namespace ptxgen::test

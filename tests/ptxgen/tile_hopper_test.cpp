// The DSL's parts for sm_90a, in ways that the library's kernels do not use them.
#include <ptxgen/dsl.hpp>
#include <random>

#include "testing/catch.hpp"
#include "testing/device.hpp"

namespace ptxgen::test {
namespace {

constexpr Target kHopper{90, Target::Reach::Exact};

/// The device under test if it can run such code.
Device hopper() { return kHopper.runs_on(device().capability()) ? device() : open_checked("cpu"); }

std::vector<f16> small_integers(int count, unsigned seed) {
  std::mt19937 engine(seed);
  std::vector<f16> values(static_cast<std::size_t>(count));
  for (f16& value : values) value = f16(static_cast<f32>(engine() % 7) - 3);
  return values;
}

MappedMatrices::Source dense(const char* name, u64 lines, u64 length) {
  return [=](const Call& call) {
    return StoredMatrices{call.buffer(name), length, {{lines, length}}};
  };
}

TEST_CASE("wgmma's descriptors follow from any swizzled layout", "[device][hopper]") {
  const Layout of_a = GENERATE(Layout::RowMajor, Layout::ColumnMajor);
  const Layout of_b = GENERATE(Layout::RowMajor, Layout::ColumnMajor);
  // Between them: each width of swizzle, in one panel and in several.
  const auto sizes = GENERATE(std::pair(16, 48), std::pair(96, 96), std::pair(128, 16));
  const int depth = sizes.first;
  const int cols = sizes.second;
  constexpr int kRows = 256;
  CAPTURE(of_a, of_b, depth, cols);

  Builder k("product", kHopper, Roles::block(2));
  for (const char* name : {"a", "b", "c"}) k.buffer<f16>(name);
  const auto mapped = [&](const char* name, Extent whole, int tile_rows, Layout layout) {
    const auto [lines, length] = layout == Layout::RowMajor ? std::pair(whole.rows, whole.cols)
                                                            : std::pair(whole.cols, whole.rows);
    return MappedMatrices(k, name, {Type::F16, {tile_rows, whole.cols}, layout}, 0,
                          dense(name, static_cast<u64>(lines), static_cast<u64>(length)));
  };
  const MappedMatrices a = mapped("a", {kRows, depth}, kRows, of_a);
  const MappedMatrices b = mapped("b", {depth, cols}, depth, of_b);
  const MappedMatrices c = mapped("c", {kRows, cols}, 64, Layout::RowMajor);
  Channel channel(k, "mbarriers", 1, 2);
  const Channel::Tiles a_tiles = channel.tiles("a_tiles", a.format());
  const Channel::Tiles b_tiles = channel.tiles("b_tiles", b.format());
  Roles{[&] {
          Channel::Sender(channel).send({{a_tiles, a.at(0, 0)}, {b_tiles, b.at(0, 0)}});
        },
        [&](const Consumer& consumer) {
          const Val<u32> row = consumer.index() * (kRows / 2);
          WarpgroupSums sums(k, {kRows / 2, cols});
          const Stage stage = Channel::Receiver(channel).receive();
          sums.start_product(a_tiles[stage], row, b_tiles[stage], WarpgroupSums::Update::Add);
          await_products(k);
          TileWriter writer(consumer, "c_tiles", c.format());
          writer.write(
              sums, [&](int i, int j) { return Val<f32>(sums.of_warp().own(i, j)); }, c.at(row, 0));
          writer.close();
        }}
      .run(k);

  const Device on = hopper();
  const std::vector<f16> left = small_integers(kRows * depth, 1);
  const std::vector<f16> right = small_integers(depth * cols, 2);
  const std::array inputs{on.upload(left), on.upload(right)};
  const Buffer<f16> out = poisoned<f16>(on, static_cast<std::size_t>(cols) * kRows);
  on.load(k.finish(Dim3{1})).launch(inputs[0], inputs[1], out);

  const auto at = [](const std::vector<f16>& all, Layout layout, Extent size, int row, int col) {
    return static_cast<f32>(all[static_cast<std::size_t>(
        layout == Layout::RowMajor ? row * size.cols + col : col * size.rows + row)]);
  };
  const std::vector<f16> got = out.download();
  int wrong = 0;
  for (int i = 0; i < kRows * cols; ++i) {
    f32 sum = 0;
    for (int l = 0; l < depth; ++l)
      sum +=
          at(left, of_a, {kRows, depth}, i / cols, l) * at(right, of_b, {depth, cols}, l, i % cols);
    wrong += static_cast<f32>(got[static_cast<std::size_t>(i)]) == sum ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a channel carries multicast tiles and plain bytes round its ring", "[device][hopper]") {
  const int blocks = GENERATE(1, 2, 4);
  const int stages = GENERATE(1, 3);
  constexpr int kSteps = 7;
  constexpr int kWords = 256;
  const TileFormat format{Type::U32, {32, 8}, Layout::RowMajor, 0};

  Builder k("sum", kHopper, Roles::block(2), blocks);
  const Global<u32> in = k.buffer<u32>("in");
  const Global<u32> out = k.buffer<u32>("out");
  // The last step's tile lies past the edge.
  const MappedMatrices mapped(k, "map", format, 0, dense("in", u64{32} * (kSteps - 1), 8),
                              MappedMatrices::Reach::Cluster);
  Channel channel(k, "mbarriers", stages, 2);
  const Channel::Tiles shared = channel.tiles("multicast", format);
  const Channel::Tiles own = channel.tiles("own", format);
  Roles{[&] {
          Channel::Sender sender(channel);
          k.for_(0, kSteps, 1, [&](const Val<u32>& step) {
            sender.send({{shared, mapped.at(step * 32, 0)},
                         {own, (in + k.cluster_rank() * kWords).as<std::byte>()}});
          });
          sender.close();
        },
        [&](const Consumer& /*consumer*/) {
          Channel::Receiver receiver(channel);
          const Val<u32> i = k.thread_x() - kWarpgroupSize;
          Var<u32> sum = k.var<u32>(0);
          k.for_(0, kSteps, 1, [&](const Val<u32>& /*step*/) {
            const Stage stage = receiver.receive();
            for (const Channel::Tiles& tiles : {shared, own})
              sum += load(tiles[stage].data().as<u32>() + i);
            k.warp_barrier();
            receiver.release();
          });
          store(out + k.block_x() * kWords + i, sum);
        }}
      .run(k);

  const Device on = hopper();
  const Buffer<u32> words = on.upload(ramp<u32>(std::size_t{kSteps} * kWords));
  const Buffer<u32> sums = poisoned<u32>(on, static_cast<std::size_t>(blocks) * kWords);
  on.load(k.finish(Dim3{static_cast<u32>(blocks)})).launch(words, sums);
  std::vector<u32> wanted;
  for (u32 i = 0; i < sums.size(); ++i) {
    wanted.push_back(kSteps * i);
    for (u32 step = 0; step + 1 < kSteps; ++step) wanted.back() += step * kWords + i % kWords;
  }
  CHECK(sums.download() == wanted);
}

TEST_CASE("a scheduler deals every tile once, in bands", "[device][hopper]") {
  const int processors = GENERATE(1, 4, 7, 100);
  constexpr u32 kRows = 5;
  constexpr u32 kCols = 3;
  Builder k("deal", targets().front(), {1});
  const Global<u32> ranks = k.buffer<u32>("ranks");
  const TileScheduler scheduler(k, kRows * kCols);
  k.for_(0, scheduler.rounds(), 1, [&](const Val<u32>& round) {
    const Val<u32> tile = scheduler.tile(round);
    const TilePlace place = place_in_bands(tile, kRows, kCols, 2);
    atomic(Atomic::Add, ranks + fma(place.row, kCols, place.col), tile + 1);
  });
  const Buffer<u32> got = device().upload(std::vector<u32>(std::size_t{kRows} * kCols));
  device().load(k.finish(TileScheduler::grid(kRows * kCols, processors))).launch(got);
  CHECK(got.download() == std::vector<u32>{1, 3, 5, 2, 4, 6, 7, 9, 11, 8, 10, 12, 13, 14, 15});
}

TEST_CASE("a kernel that starts early sees all that the one before wrote", "[device][hopper]") {
  constexpr u32 kBlocks = 64;
  constexpr u32 kCount = kBlocks * 128;
  constexpr u32 kLaunches = 100;
  Builder k("reverse", kHopper, {128});
  const Global<u32> from = k.buffer<u32>("from");
  const Global<u32> to = k.buffer<u32>("to");
  const Val<u32> i = k.block_x() * 128 + k.thread_x();
  k.await_earlier_kernel();
  store(to + i, load(from + (kCount - 1 - i)) + 1);
  const Kernel kernel = k.finish(Dim3{kBlocks});

  const Device on = hopper();
  const std::array buffers{on.upload(ramp<u32>(kCount)), poisoned<u32>(on, kCount)};
  CHECK(kernel.plan({buffers[0], buffers[1]}).launches.at(0).may_start_early);
  const Program program = on.load(kernel);
  for (u32 n = 0; n < kLaunches; ++n) program.launch(buffers[n % 2], buffers[1 - n % 2]);
  std::vector<u32> wanted = ramp<u32>(kCount);
  for (u32& value : wanted) value += kLaunches;
  CHECK(buffers[0].download() == wanted);
}

TEST_CASE("a kernel starts early only if it can wait in time", "[hopper][misuse]") {
  Builder old("old", Target{80}, {32});
  old.await_earlier_kernel();
  CHECK_FALSE(old.finish(Dim3{1}).plan({}).launches.at(0).may_start_early);

  Builder late("late", kHopper, {32});
  store(late.buffer<u32>("x"), 1);
  CHECK_FAILS(BuildError, "before using global memory", late.await_earlier_kernel());
  Builder some("some", kHopper, {32});
  CHECK_FAILS(BuildError, "in no block",
              some.if_(some.thread_x() == 0, [&] { some.await_earlier_kernel(); }));
}

TEST_CASE("misuses of Hopper's parts are refused", "[hopper][misuse]") {
  Builder k("k", kHopper, Roles::block(2));
  const TileFormat square{Type::F16, {64, 64}};
  const MappedMatrices::Source source = dense("x", 64, 64);
  const auto idle = [](const auto&...) {};

  CHECK_FAILS(BuildError, "clusters need sm_90", Builder("k", Target{80}, {32}, 2));
  CHECK_FAILS(BuildError, "1 to 8 blocks", Builder("k", kHopper, {32}, 9));
  CHECK_FAILS(BuildError, "padded tile",
              AsyncTile(k, "t", {Type::F16, {8, 8}, Layout::RowMajor, 8}));
  CHECK_FAILS(BuildError, "512 lines", MappedMatrices(k, "m", {Type::F16, {512, 64}}, 0, source));
  CHECK_FAILS(BuildError, "3 readers", Channel(k, "c", 2, 3));
  CHECK_FAILS(BuildError, "multiple of 64 rows", WarpgroupSums(k, {32, 64}));
  CHECK_FAILS(BuildError, "from 24 to 168", Roles{idle, idle, 16}.run(k));
  Builder narrow("narrow", kHopper, {256});
  CHECK_FAILS(BuildError, "384 or 512", Roles{idle, idle}.run(narrow));
  Builder portable("portable", Target{90}, Roles::block(2));
  CHECK_FAILS(BuildError, "the target is sm_90", Roles{idle, idle}.run(portable));

  const MappedMatrices mapped(k, "x", square, 0, source);
  CHECK_FAILS(BuildError, "along 0 axes", mapped.at(0, 0, {constant<u32>(0)}));
  Channel channel(k, "c", 2, 2);
  const Channel::Tiles first = channel.tiles("first", square);
  const Channel::Tiles second = channel.tiles("second", {Type::F16, {64, 32}});
  Channel::Sender sender(channel);
  const MappedWindow window = mapped.at(0, 0);
  CHECK_FAILS(BuildError, "each of its 2 tiles", sender.send({{first, window}}));
  CHECK_FAILS(BuildError, "each of its 2 tiles", sender.send({{first, window}, {first, window}}));
  CHECK_FAILS(BuildError, "tile's format", sender.send({{first, window}, {second, window}}));

  WarpgroupSums sums(k, {64, 64});
  const Stage stage{constant<u32>(0)};
  constexpr auto kAdd = WarpgroupSums::Update::Add;
  CHECK_FAILS(BuildError, "b must be 64x64",
              sums.start_product(first[stage], 0, second[stage], kAdd));
  CHECK_FAILS(BuildError, "from row 64", sums.start_product(first[stage], 64, first[stage], kAdd));
}

}  // namespace
}  // namespace ptxgen::test

#include <ptxgen/dsl.hpp>

#include "testing/catch.hpp"

/// Checks that a statement throws a BuildError which names the statement's own line.
#define CHECK_MISUSE(words, ...)                         \
  CHECK_THAT(error_of<BuildError>([&] { __VA_ARGS__; }), \
             Says(words) && Says("misuse_test.cpp:" + std::to_string(__LINE__) + ": "))

namespace ptxgen::test {
namespace {

template <class A, class B>
concept Adds = requires(const A& a, const B& b) {
  a + b;
};
template <class P, class V>
concept Stores = requires(const P& pointer, const V& value) {
  store(pointer, value);
};

// The misuses that do not compile.
static_assert(Adds<Val<u32>, Var<u32>> && Adds<Val<u64>, int> && Adds<float, Val<f32>>);
static_assert(!Adds<Val<u32>, Val<s32>> && !Adds<Val<u32>, Val<u64>> && !Adds<Val<f32>, Val<u32>>);
static_assert(!Adds<Val<f32>, double> && !Adds<Val<u32>, float> && !Adds<Val<u32>, bool>);
static_assert(!Adds<Val<f16>, Val<f16>> && !Adds<Val<bool>, Val<bool>>);
static_assert(Adds<Global<f32>, Val<u64>> && !Adds<Shared<f32>, Val<u64>> &&
              !Adds<Global<f32>, Val<f32>>);
static_assert(Stores<Global<f32>, Var<f32>> && !Stores<Global<f32>, Val<u32>> &&
              !Stores<Global<std::byte>, Val<u8>>);
static_assert(!std::is_convertible_v<Shared<f32>, Global<f32>> &&
              !std::is_constructible_v<bool, Val<bool>>);
static_assert(!std::is_copy_assignable_v<Val<u32>> && !std::is_copy_constructible_v<Var<u32>>);

static_assert(!std::is_move_assignable_v<Vals<u32>> && !std::is_move_assignable_v<Fragment> &&
              !std::is_move_assignable_v<Accumulator>);

struct Scene {
  Builder k{"k", Target{75}, {64}};
  Global<f32> data = k.buffer<f32>("data");
  Val<u32> i = k.thread_x();
  Val<f32> x = load(data);
};

TEST_CASE_METHOD(Scene, "printf's format must suit its values", "[misuse]") {
  CHECK_MISUSE("value 2 is f32", k.printf("%d %d", i, x));
  CHECK_MISUSE("prints 2 values, and is given 1", k.printf("%u %g", i));
  CHECK_MISUSE("cannot have %s", k.printf("%s", i));
  CHECK_MISUSE("ends within a %", k.printf("100%"));
}

TEST_CASE_METHOD(Scene, "a value is good only in its block and its builder", "[misuse]") {
  std::optional<Val<u32>> inner;
  k.if_(i < 3, [&] { inner.emplace(i + 1); });
  CHECK_MISUSE("block that has ended", *inner * 3);
  CHECK_MISUSE("block that has ended", *inner * 0);
  CHECK_MISUSE("block that has ended", data + *inner);
  k.for_(0, 4, 1, [&](const Val<u32>& counter) { inner.emplace(counter); });
  CHECK_MISUSE("block that has ended", *inner + 0);

  Builder other("other", Target{80}, {32});
  const Val<u32> foreign = other.thread_x();
  CHECK_MISUSE("another builder", i + foreign);

  Var<u32> first = k.var<u32>(0);
  const Var<u32> second = std::move(first);
  CHECK_MISUSE("moved from", first = second);  // NOLINT(bugprone-use-after-move)

  k.finish(Dim3{});
  CHECK_MISUSE("already finished", x * x);
}

TEST_CASE_METHOD(Scene, "numbers and names must make sense", "[misuse]") {
  CHECK_MISUSE("the s32 -1 does not fit u32", i + -1);
  CHECK_MISUSE("does not fit u32", i & 0x100000000);
  CHECK_MISUSE("by zero", i / 0);
  CHECK_MISUSE("step of 0", k.for_(0, i, 0, [](const Val<u32>&) {}));
  CHECK_MISUSE("must come first", k.no_unroll());
  CHECK_MISUSE("not inside for_", k.break_if(i < 1));
  CHECK_MISUSE("not 3 of f32", load_vector(data, 3));
  CHECK_MISUSE("not 4 of f64", load_vector(data.as<f64>(), 4));
  CHECK_MISUSE("not 12", warp_reduce(Reduce::Sum, x, 12));
  CHECK_MISUSE("already an input named 'data'", k.scalar<u32>("data"));
  CHECK_MISUSE("1 to 1024 threads", Builder("big", Target{80}, {64, 32}));
  CHECK_MISUSE("not one of Target::all()", Builder("old", Target{50}, {32}));
}

TEST_CASE_METHOD(Scene, "instructions are held against the table and the target", "[misuse]") {
  CHECK_MISUSE("no instruction frobnicate.f32", k.op<f32>("frobnicate.f32", x));
  CHECK_MISUSE("no instruction sin.f32", k.op<f32>("sin.f32", x));
  CHECK_MISUSE("no instruction", atomic(Atomic::Max, data, x));
  CHECK_MISUSE("does not take these 2 operands", k.op<f32>("add.f32", x));
  CHECK_MISUSE("operand 3 must be .f32, not .u32", k.op<f32>("add.f32", x, i));
  CHECK_MISUSE("operand 2 must be .s32, not .f32", k.op<s32>("abs.s32", x));
  CHECK_MISUSE("has a result", k.op<void>("abs.f32", x, x));
  CHECK_MISUSE("must be a shared address", k.op<f32>("ld.shared.f32", data));
  CHECK_MISUSE("needs sm_80, and the target is sm_75", k.op<void>("cp.async.wait_all"));
}

TEST_CASE_METHOD(Scene, "shared memory has a limit, which scopes relieve", "[misuse]") {
  k.shared_scope([&] { k.shared<f32>("early", 16000); });
  k.shared<f32>("late", 16000);
  CHECK_MISUSE("to 68000 bytes, and sm_75 has 65536", k.shared<f32>("more", 1000));
  CHECK_MISUSE("cannot hold", k.shared<f32>("absurd", SIZE_MAX / 2));
  Pipeline pipe(k, 8);
  CHECK_MISUSE("sm_75 has 65536", pipe.ring("ring", {Type::F16, {64, 64}}));
}

TEST_CASE_METHOD(Scene, "the tile layer names its caller's line", "[misuse]") {
  const SharedTile tile(k, "tile", {Type::BF16, {32, 32}});
  const GlobalMatrix matrix{data.as<std::byte>(), Type::F32, Layout::RowMajor, i, i, i, 4};
  CHECK_MISUSE("cannot copy f32 into a tile of bf16", copy(tile, matrix.at(0, 0)));
  CHECK_MISUSE("give it a padding", SharedTile(k, "odd", {Type::F16, {8, 12}}));
  CHECK_MISUSE("not the block's 64 threads", WarpTile::of(k, {64, 64}, {2, 2}));

  const WarpTile warp = WarpTile::of(k, {32, 32}, {2, 1});
  CHECK_MISUSE("reaches outside", load_a(tile, warp, 32));
  const Fragment a = load_a(tile, warp, 0);
  const Fragment b = load_b(tile, warp, 0);
  Accumulator sums(k, warp.extent);
  CHECK_MISUSE("an A fragment, then a B", sums.add_product(b, a));
  CHECK_MISUSE("needs sm_80", sums.add_product(a, b));
}

TEST_CASE_METHOD(Scene, "a pipeline's steps cannot be cut short", "[misuse]") {
  const GlobalMatrix matrix{data.as<std::byte>(), Type::F32, Layout::RowMajor, i, i, i, 4};
  Pipeline pipe(k, 2);
  const Ring ring = pipe.ring("ring", {Type::F32, {8, 8}});
  const Pipeline::Fill fill = [&](const Stage& stage, const Val<u32>&) {
    copy_async(ring[stage], matrix.at(0, 0));
  };
  const Pipeline::Compute skip = [&](const Stage&, const Val<u32>& step) {
    k.continue_if(step == 1);
  };
  const Pipeline::Fill sometimes = [&](const Stage& stage, const Val<u32>& step) {
    k.if_(step < 4, [&] { fill(stage, step); });
  };
  SECTION("by continue_if") {
    CHECK_FAILS(BuildError, "cannot be left early", pipe.run(i, fill, skip));
  }
  SECTION("by a copy in a branch") {
    CHECK_FAILS(BuildError, "outside any if_()", pipe.run(i, sometimes, fill));
  }
}

}  // namespace
}  // namespace ptxgen::test

#include <bit>
#include <cmath>
#include <ptxgen/dsl.hpp>

#include "testing/catch.hpp"
#include "testing/device.hpp"

namespace ptxgen::test {
namespace {

constexpr u32 kThreads = 160;  // more than one of the interpreter's groups

/// Runs `body(k, thread)` in one block, and returns what each thread made of it.
template <class Body>
auto per_thread(const Body& body, Target target = device().target()) {
  using T = typename std::invoke_result_t<Body, Builder&, Val<u32>>::value_type;
  Builder k("test", target, {kThreads});
  const Global<T> out = k.buffer<T>("out");
  const Val<u32> thread = k.thread_x();
  const Val<T> result = body(k, thread);
  store(out + thread, result);
  const Kernel kernel = k.finish(Dim3{});
  CHECK(Module::parse(kernel.ptx()) == kernel.module());
  const Buffer<T> results = poisoned<T>(device(), kThreads);
  device().load(kernel).launch(results);
  return results.download();
}

template <class Body>
auto on_host(const Body& body) {
  std::vector<decltype(body(0U))> results;
  results.reserve(kThreads);
  for (u32 thread = 0; thread < kThreads; ++thread) results.push_back(body(thread));
  return results;
}

template <Scalar To, Scalar From>
To cast(From value) {
  return static_cast<To>(value);
}

/// Checks one generic lambda, as a kernel against itself as C++.
template <class Formula>
void check_formula(const Formula& formula) {
  CHECK(per_thread([&](Builder&, const Val<u32>& i) { return formula(i); }) == on_host(formula));
}

TEST_CASE("packed arithmetic rounds each half once", "[device][dsl]") {
  const Target target = GENERATE(from_range(targets()));
  const Type type = GENERATE(Type::F16, Type::BF16);
  const int operation = GENERATE(range(0, 6));
  if (target.sm < 80 && (type == Type::BF16 || operation > 3)) return;
  const auto choose = [&](const auto& a, const auto& b) {
    using std::fma, std::max, std::min;
    return operation == 0   ? a + b
           : operation == 1 ? a - b
           : operation == 2 ? a * b
           : operation == 3 ? fma(a, b, a)
           : operation == 4 ? min(a, b)
                            : max(a, b);
  };
  const auto got = per_thread(
      [&](Builder& /*k*/, const Val<u32>& thread) {
        const Val<f32> x = ptxgen::cast<f32>(thread);
        const Packed a{type, pack(type, x, x / -8.0F)};
        return choose(a, Packed{type, pack(type, 77.0F, 0.4375F)}).word;
      },
      target);
  const auto bits = [&](double x) { return u32{type == Type::F16 ? f16(x).bits : bf16(x).bits}; };
  CHECK(got == on_host([&](u32 thread) {
          const double x = thread;
          return bits(choose(x, 77.0)) | bits(choose(x / -8, 0.4375)) << 16;
        }));
}

TEST_CASE("operators compute what C++ computes", "[device][dsl]") {
  using ptxgen::cast;
  using test::cast;
  check_formula([](auto i) { return (i * 2654435761U >> 7 ^ i << 3) % 1000 + i / 8 - i % 16 * 4; });
  check_formula([](auto i) {
    return (cast<s32>(i) - 77) / 4 * 100 + (cast<s32>(i) - 77) % 8 + (-cast<s32>(i) >> 1);
  });
  check_formula([](auto i) { return ~(cast<u64>(i) * 0x123456789abU) / 7 | cast<u64>(i) << 40; });
  check_formula([](auto i) { return cast<s64>(cast<s8>(i)) + cast<s64>(cast<u16>(0U - i)); });
  check_formula([](auto i) { return (cast<f32>(i) * 0.1F + 3.0F) / 7.0F - cast<f32>(i > 9U); });
  check_formula([](auto i) { return cast<s32>(cast<f64>(cast<f32>(i) * -0.3F) * 1.7); });
  check_formula([](auto i) { return cast<u32>(((i > 5U) & !(i >= 90U)) ^ (i == 100U)); });
}

TEST_CASE("constants fold to what the device computes", "[device][dsl]") {
  const auto formula = [](const Val<u32>& n) {
    const Val<f32> root = sqrt(ptxgen::cast<f32>(n) / 3.0F);
    const Val<u32> high = mul_high(n, 0xdeadbeef);
    return bitcast<u32>(fma(root, root, -1.0F)) ^ select(n > 3, high, 9) ^
           pack(Type::BF16, root, -0.1F);
  };
  const Val<u32> folded = formula(constant<u32>(77));
  REQUIRE(folded.untyped().is_constant());
  CHECK(per_thread([&](Builder&, const Val<u32>& i) { return formula(i); })[77] ==
        folded.untyped().bits);
}

TEST_CASE("a Val keeps the value that its Var had", "[device][dsl]") {
  const auto kernel = [](Builder& k, const Val<u32>& i) {
    Var<u32> a = k.var<u32>(i);
    Var<u32> b = k.var<u32>(0);
    const Val<u32> before = a;
    const Val<u32> same = a + 0;
    const Val<u32> next = a + 1;
    a = next;
    a *= 10;
    b = a;
    a = a + 1;
    return before + same + next + a + b;
  };
  CHECK(per_thread(kernel) == on_host([](u32 i) { return 2 * i + 21 * (i + 1) + 1; }));
}

TEST_CASE("threads go their own ways through loops and branches", "[device][dsl]") {
  const auto kernel = [](Builder& k, const Val<u32>& i) {
    Var<u32> n = k.var<u32>(i + 1);
    Var<u32> total = k.var<u32>(0);
    k.while_([&] { return n != 1; },
             [&] {
               k.if_(
                   n % 2 == 0, [&] { n /= 2; }, [&] { n = n * 3 + 1; });
               total += 1;
             });
    k.for_(i % 7, i, 3, [&](const Val<u32>& j) {
      k.no_unroll();
      k.continue_if(j % 5 == 0);
      k.break_if(j > 100);
      total += j * 1000;
    });
    return Val<u32>(total);
  };
  CHECK(per_thread(kernel) == on_host([](u32 i) {
          u32 total = 0;
          for (u32 n = i + 1; n != 1; n = n % 2 == 0 ? n / 2 : n * 3 + 1) ++total;
          for (u32 j = i % 7; j < i && j <= 100; j += 3) total += j % 5 == 0 ? 0 : j * 1000;
          return total;
        }));
}

TEST_CASE("a value from one branch is not reused in another", "[device][dsl]") {
  const auto kernel = [](Builder& k, const Val<u32>& i) {
    Var<u32> result = k.var<u32>(0);
    k.if_(
        i < 50, [&] { result = i * 3; }, [&] { result = i * 3 + 1; });
    return result + i * 3;
  };
  CHECK(per_thread(kernel) == on_host([](u32 i) { return 6 * i + (i < 50 ? 0 : 1); }));
}

TEST_CASE("a barrier orders shared memory, among the threads that remain", "[device][dsl]") {
  const auto kernel = [](Builder& k, const Val<u32>& i) {
    const Shared<u32> cells = k.shared<u32>("cells", 140);
    k.return_if(i >= 140);
    store(cells + i, i * i);
    k.barrier();
    return load(cells + (139 - i));
  };
  CHECK(per_thread(kernel) == on_host([](u32 i) { return i < 140 ? (139 - i) * (139 - i) : ~0U; }));
}

TEST_CASE("shared memory that is reused in a loop does not race with the next turn",
          "[device][dsl]") {
  const auto kernel = [](Builder& k, const Val<u32>& i) {
    Var<u32> sum = k.var<u32>(0);
    k.for_(0, 2, 1, [&](const Val<u32>&) {
      k.shared_scope([&] { store(k.shared<u32>("early", kThreads) + i, 1000); });
      const Shared<u32> late = k.shared<u32>("late", kThreads);
      store(late + i, 1);
      k.barrier();
      sum += load(late + (kThreads - 1 - i));
    });
    return Val<u32>(sum);
  };
  CHECK(per_thread(kernel) == std::vector<u32>(kThreads, 2));
}

TEST_CASE("warps shuffle, reduce and vote", "[device][dsl]") {
  const auto shuffled = [](Shuffle mode) {
    return per_thread([=](Builder&, const Val<u32>& i) { return shuffle(mode, i, 5); });
  };
  CHECK(shuffled(Shuffle::Index) == on_host([](u32 i) { return i / 32 * 32 + 5; }));
  CHECK(shuffled(Shuffle::Xor) == on_host([](u32 i) { return i ^ 5; }));
  CHECK(shuffled(Shuffle::Up) == on_host([](u32 i) { return i % 32 < 5 ? i : i - 5; }));
  CHECK(shuffled(Shuffle::Down) == on_host([](u32 i) { return i % 32 > 26 ? i : i + 5; }));
  CHECK(per_thread([](Builder&, const Val<u32>& i) {
          return warp_reduce(Reduce::Sum, ptxgen::cast<f64>(i), 8);
        }) == on_host([](u32 i) { return 8.0 * (i & ~7U) + 28; }));
  CHECK(per_thread([](Builder&, const Val<u32>& i) { return warp_reduce(Reduce::Max, i); }) ==
        on_host([](u32 i) { return i | 31; }));
  CHECK(per_thread([](Builder& k, const Val<u32>& i) { return k.ballot(i < 35); }) ==
        on_host([](u32 i) { return i < 32   ? ~0U
                                   : i < 64 ? 7
                                            : 0; }));
}

TEST_CASE("atomics lose no update across blocks", "[device][dsl]") {
  Builder k("count", device().target(), {96});
  const Global<u32> counts = k.buffer<u32>("counts");
  const Global<f32> total = k.buffer<f32>("total");
  const Val<u32> ticket = atomic(Atomic::Add, counts, 1);
  atomic(Atomic::Max, counts + 1, ticket);
  atomic(Atomic::Xor, counts + 2, ticket + 1);
  atomic(Atomic::Add, counts + 4, ptxgen::cast<u32>(compare_and_swap(counts + 3, 0, 9) == 0));
  atomic(Atomic::Add, total, 0.5F);
  const Buffer<u32> integers = device().upload(std::vector<u32>(5));
  const Buffer<f32> sum = device().upload(std::vector<f32>(1));
  device().load(k.finish(Dim3{500})).launch(integers, sum);
  CHECK(integers.download() == std::vector<u32>{48000, 47999, 48000, 9, 1});
  CHECK(sum.download()[0] == 24000);
}

TEST_CASE("guarded vector accesses touch nothing out of bounds", "[device][dsl]") {
  const int width = GENERATE(1, 2, 4);
  Builder k("reverse", device().target(), {64});
  const Global<f32> in = k.buffer<f32>("in");
  const Global<f32> out = k.buffer<f32>("out");
  const Val<u32> first = k.thread_x() * width;
  const Vals<f32> values = load_vector(in + first, width, first < 20);
  store_vector(out + first, Vals<f32>(values.rbegin(), values.rend()), first < 24);
  const Buffer<f32> result = poisoned<f32>(device(), 24);
  device().load(k.finish(Dim3{})).launch(device().upload(ramp<f32>(20)), result);
  std::vector<f32> wanted(24);
  for (int i = 0; i < 20; ++i)
    wanted[static_cast<std::size_t>(i)] = static_cast<f32>(i ^ (width - 1));
  CHECK(result.download() == wanted);
}

TEST_CASE("16-bit floats round to nearest even on every target", "[device][dsl]") {
  const Target target = GENERATE(from_range(targets()));
  const Type type = GENERATE(Type::F16, Type::BF16);
  const int width = GENERATE(1, 8);
  std::vector<f32> values{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-11F, 1 + 0x3p-11F,
                          -INFINITY,   3.4e38F,     1e-7F,        -0.0F};
  values.resize(16, NAN);
  Builder k("round", target, {16U / static_cast<u32>(width)});
  const Val<u32> first = k.thread_x() * width;
  const Global<std::byte> wide = k.buffer("wide", Type::F32).advanced(first, 4);
  const Global<std::byte> narrow = k.buffer("narrow", Type::U16).advanced(first, 2);
  store_floats(narrow, type, load_floats(wide, Type::F32, width));
  store_floats(wide, Type::F32, load_floats(narrow, type, width));

  const Buffer<f32> floats = device().upload(values);
  device().load(k.finish(Dim3{})).launch(floats, device().allocate<u16>(16));
  const std::vector<f32> got = floats.download();
  for (std::size_t i = 0; i < 8; ++i)
    CHECK(bits_of(got[i]) ==
          bits_of(type == Type::F16 ? f32(f16(values[i])) : f32(bf16(values[i]))));
  CHECK(std::isnan(got.back()));
}

TEST_CASE("the escape hatch takes values, constants, pointers and vectors", "[device][dsl]") {
  const auto kernel = [](Builder& k, const Val<u32>& i) {
    const Shared<u32> pair = k.shared<u32>("pairs", std::size_t{2} * kThreads) + i * 2;
    k.op<void>("st.volatile.shared.v2.b32", pair, Vals<u32>{i, k.op<u32>("popc.b32", i)});
    const Vals<u32> both = k.op_vector<u32>(2, "ld.shared.v2.u32", pair);
    return k.op<u32>("bfi.b32", both[1], both[0], 8, 4);
  };
  CHECK(per_thread(kernel) ==
        on_host([](u32 i) { return static_cast<u32>(std::popcount(i)) << 8 | i; }));
}

TEST_CASE("kernels that print and assert can be linked", "[dsl]") {
  int line = 0;
  const auto talker = [&](std::string_view name) {
    Builder k(name, Target{80}, {1});
    const Val<s32> n = k.scalar<s32>("n");
    k.printf("%d %d %.1f\n", n, mul_wide(n, 1 << 30), cast<f16>(n));
    k.assert_(n < 0, "n is negative");
    line = __LINE__ - 1;
    return k.finish(Dim3{}).module();
  };
  const Module both = Module::link({talker("first"), talker("second")});
  CHECK(Module::parse(both.text()).entries().size() == 2);
  std::string printed;
  const Program program =
      Device::open("cpu", {.print = [&](std::string_view text) { printed += text; }}).load(both);
  program.run(Launch{.entry = "second", .arguments = {-8}});
  CHECK(printed == "-8 -8589934592 -8.0\n");
  CHECK_FAILS(KernelFault, "`n is negative` failed at dsl_test.cpp:" + std::to_string(line),
              program.run(Launch{.entry = "first", .arguments = {1}}));
}

TEST_CASE("threads and blocks know where they are", "[device][dsl]") {
  Builder k("where", device().target(), {4, 3, 2});
  const Global<u32> out = k.buffer<u32>("out");
  const Val<u32> block = (k.block_z() * k.grid_y() + k.block_y()) * k.grid_x() + k.block_x();
  store(out + (block * 24 + k.thread_index()),
        block * 24 + k.thread_z() * 12 + k.thread_y() * 4 + k.thread_x());
  const Buffer<u32> result = poisoned<u32>(device(), 720);
  device().load(k.finish(Dim3{2, 5, 3})).launch(result);
  CHECK(result.download() == ramp<u32>(720));
}

}  // namespace
}  // namespace ptxgen::test

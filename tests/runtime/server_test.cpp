// The library as a guest in a larger program: its streams, graphs, forks and environment.
#include <bit>
#include <thread>

#include "runtime/host_program.hpp"
#include "runtime/scratch.hpp"
#include "testing/tensors.hpp"

namespace ptxgen::test {
namespace {

Kernel increment(Target target) {
  Builder k("increment", target, {1});
  const Global<u32> word = k.buffer<u32>("words") + k.block_x();
  k.return_if(k.block_x() >= k.scalar<u32>("count"));
  store(word, load(word) + 1);
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("count")}; });
}

/// Sends numbers through pinned and pooled memory and a kernel, with one wait at the end.
bool makes_round_trip(const Device& on, const Stream& stream) {
  constexpr u32 kCount = 300;
  const Program program = on.load(increment(on.target()));
  const PinnedBuffer<u32> host = on.allocate_pinned<u32>(kCount);
  std::iota(host.begin(), host.end(), 0U);
  {
    Buffer<u32> first = on.allocate<u32>(kCount, stream);
    Buffer<u32> second = on.allocate<u32>(kCount, stream);
    first.upload_async(host, stream);
    program.launch(stream, first, kCount);
    second.memory().copy_from(first.memory(), stream);
    second.download_async(std::span(host).first(kCount - 1), stream, 1);
  }
  stream.synchronize();
  const std::vector<u32> wanted = ramp<u32>(kCount + 1);
  return std::equal(wanted.begin() + 2, wanted.end(), host.begin()) &&
         host[kCount - 1] == kCount - 1;
}

TEST_CASE("pinned and pooled memory keep in order with a stream", "[device][streams]") {
  CHECK(makes_round_trip(device(), device().create_stream()));
  CHECK(makes_round_trip(device(), device().wrap_stream(nullptr)));
  device().trim_pool();

  const Stream& stream = device().default_stream();
  CHECK(device().allocate<u32>(0, stream).size() + device().allocate_pinned<u32>(0).size() == 0);
  CHECK_THROWS_AS(device().allocate<u32>(SIZE_MAX, stream), OutOfMemory);
  CHECK_THROWS_AS(device().allocate_bytes(std::size_t{1} << 42, stream), OutOfMemory);
  CHECK_THROWS_AS(device().allocate_pinned<u32>(SIZE_MAX), OutOfMemory);
  const PinnedBuffer<u32> four = device().allocate_pinned<u32>(4);
  CHECK_THROWS_AS(device().allocate<u32>(3).upload_async(four, stream), ShapeError);
  CHECK_THROWS_AS(device().allocate<u32>(4).download_async(four, stream, 1), ShapeError);
}

TEST_CASE("a caller's stream of any kind can be wrapped", "[device][streams]") {
  void* const legacy = std::bit_cast<void*>(std::uintptr_t{1});
  void* const per_thread = std::bit_cast<void*>(cuda::kPerThreadStream);
  if (!device().is_gpu()) {
    CHECK_FAILS(ArgumentError, "cannot queue work on a CUDA stream", device().wrap_stream(legacy));
    return;
  }
  const ForeignStream foreign(device());
  for (void* handle : {legacy, per_thread, foreign.handle()}) {
    CHECK(device().wrap_stream(handle).native() == handle);
    CHECK(makes_round_trip(device(), device().wrap_stream(handle)));
  }

  // A read waits even for a stream that the default one does not.
  const Tensor ones = Tensor::ones(device(), Type::F32, {3, 512});
  const Stream stream = device().wrap_stream(foreign.handle());
  CHECK(values_of(ops::matmul(ones, ones.transpose(), {.into = {.stream = stream}})) ==
        Doubles(9, 512));

  // A result may outlive the thread on whose own stream it was made.
  std::optional<Tensor> result;
  std::thread([&] {
    result = ops::softmax(ones, {.stream = device().wrap_stream(per_thread)});
  }).join();
  CHECK(excess(result.value(), Doubles(std::size_t{3} * 512, 1.0 / 512)) < 1);
}

TEST_CASE("compiled ops can be captured in a graph, workspaces and copies too",
          "[device][streams]") {
  if (!device().is_gpu()) return;
  const ForeignStream foreign(device());
  const Stream stream = device().wrap_stream(foreign.handle());
  const Tensor x = random({1, 16384}, Type::F16);
  const Tensor weights = random({16384, 32}, Type::F16);
  const Tensor keys = random({1024, 32}, Type::F16);
  const Tensor values = random({32, 1024}, Type::F16).transpose();  // which takes a copy
  const Tensor out = nans({1, 32}, Type::F16);
  const auto layer = [&] {
    const Tensor query = ops::matmul(x, weights, {.alpha = 0.007F, .into = {.stream = stream}});
    ops::attention(query, keys, values, {.into = {out, stream}});
    return ops::rms_norm(out, {.into = {.stream = stream}});
  };
  ops::clear_kernel_cache();
  std::optional<Tensor> result = layer();
  const std::vector<Module> modules = ops::cached_modules();
  CHECK(std::count_if(modules.begin(), modules.end(), [](const Module& module) {
          return module.text().find("tickets") != std::string::npos;
        }) == 2);

  // The earlier result is dropped during the capture, and the later one is the graph's.
  const Graph graph(stream, [&] { result = layer(); });
  for (int turn = 0; turn < 3; ++turn) {
    x.write(random(x.shape(), Type::F16).read<f16>());
    out.fill(0);
    graph.launch();
    const Doubles replayed = values_of(result.value());
    CHECK(replayed == values_of(layer()));
  }
  result.reset();
  device().trim_pool();
}

TEST_CASE_METHOD(ScratchCache, "a kernel runs the same from the disk cache", "[device][cache]") {
  const Tensor x = random({7, 300});
  std::vector<Doubles> results;
  for (int load = 0; load < 2; ++load) {
    ops::clear_kernel_cache();
    results.push_back(values_of(ops::softmax(x)));
    CHECK(files().size() == (device().is_gpu() ? 1 : 0));
  }
  CHECK(results[0] == results[1]);
  CHECK(excess(ops::softmax(x.to(Device::open("cpu"))), results[1]) < 1);
}

TEST_CASE("PTXGEN_DUMP_DIR receives each module that is loaded", "[environment]") {
  const ScratchFolder folder;
  const Device cpu = Device::open("cpu");
  const Kernel kernel = increment(cpu.target());
  const ScopedVariable variable("PTXGEN_DUMP_DIR", folder.path());
  cpu.load(kernel);
  cpu.load(kernel);
  REQUIRE(folder.files().size() == 1);
  CHECK(folder.files()[0].filename().string().starts_with("increment-"));
  CHECK(contents_of(folder.files()[0]) == kernel.ptx());
  const ScopedVariable under_file("PTXGEN_DUMP_DIR", folder.files()[0] / "more");
  CHECK_FAILS(Error, "as PTXGEN_DUMP_DIR asks: Not a directory", cpu.load(kernel));
}

TEST_CASE("a forked child has a working interpreter", "[fork]") {
  std::optional<Device> cpu = Device::open("cpu", {.threads = 3});
  CHECK(makes_round_trip(*cpu, cpu->default_stream()));
  CHECK(Child([&] {
          bool works = true;
          for (int turn = 0; turn < 20; ++turn)
            works &= makes_round_trip(*cpu, cpu->default_stream());
          cpu.reset();
          return works;
        }).succeeded());
  CHECK(Child([&] {
          cpu.reset();
          return true;
        }).succeeded());
}

TEST_CASE("a child works though it was forked while another thread ran ops", "[fork]") {
  const Tensor x = Tensor::ones(Device::open("cpu", {.threads = 2}), Type::F32, {600, 4});
  const auto works = [&] { return values_of(ops::softmax(x)).back() == 0.25; };
  CHECK(works());
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      ops::clear_kernel_cache();
      works();
    }
  });
  for (int turn = 0; turn < 30; ++turn) CHECK(Child(works).succeeded());
}

TEST_CASE("a forked child is told that the GPU is its parent's", "[device][fork]") {
  if (!device().is_gpu()) return;
  Buffer<u32> words = device().upload(ramp<u32>(4));
  CHECK(Child([&] {
          const auto blames_fork = [](const std::string& text) {
            return text.find("before this process was forked") != std::string::npos;
          };
          const bool is_told = blames_fork(error_of<NoDevice>([&] { words.download(); })) &&
                               blames_fork(error_of<NoDevice>([] { Device::open("cuda"); })) &&
                               blames_fork(Device::open("auto").fallback_reason());
          words = {};
          return is_told && Device::count() == 1;
        }).succeeded());
  CHECK(words.download() == ramp<u32>(4));
}

}  // namespace
}  // namespace ptxgen::test

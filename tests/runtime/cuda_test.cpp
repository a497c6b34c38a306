// The CUDA backend against the stand-in driver, with its failures injected.
#include <thread>

#include "cuda/tensor_map.hpp"
#include "runtime/scratch.hpp"
#include "runtime/stand_in.hpp"

namespace ptxgen::test {
namespace {

TEST_CASE_METHOD(LeakCheck, "each GPU reports itself", "[cuda]") {
  REQUIRE(Device::count() == 3);
  const Device second = Device::open("cuda:1");
  CHECK(Device::open("auto").target().name() == "sm_90a");
  CHECK(second == Device::open(1));
  CHECK_FALSE(second == Device::open("cuda"));
  CHECK(second.capability() == Version{8, 6});
  CHECK(second.memory().total == 64U << 20);
  const Allocation some = second.allocate_bytes(1 << 20);
  CHECK(second.memory().free == 63U << 20);
  CHECK_FAILS(OutOfMemory, "67108864 bytes were asked for, and 66060288 are free",
              second.allocate_bytes(64 << 20));
  CHECK_FAILS(NoDevice, "cannot run sm_90 code", Device::open("cuda:1", {.target = Target{90}}));
}

TEST_CASE_METHOD(LeakCheck, "auto falls back when the GPU cannot be had, and cuda does not",
                 "[cuda]") {
  const Result result = GENERATE(Result::DeviceUnavailable, Result::OutOfMemory);
  fail_once("cuDevicePrimaryCtxRetain", result);
  const Device fallback = Device::open("auto");
  CHECK_FALSE(fallback.is_gpu());
  CHECK_THAT(fallback.fallback_reason(), Says(cuda::describe(result)));
  fail_once("cuDevicePrimaryCtxRetain", result);
  CHECK_FAILS(NoDevice, "cuda:0 cannot be used", Device::open("cuda"));
}

TEST_CASE_METHOD(LeakCheck, "any call may fail without a leak", "[cuda]") {
  const char* call = GENERATE(
      "cuCtxPushCurrent_v2", "cuMemAlloc_v2", "cuMemcpyHtoDAsync_v2", "cuMemsetD8Async",
      "cuModuleLoadDataEx", "cuModuleGetFunction", "cuStreamCreate", "cuFuncSetAttribute",
      "cuLaunchKernel", "cuEventCreate", "cuEventRecord", "cuStreamWaitEvent", "cuEventSynchronize",
      "cuEventElapsedTime", "cuEventQuery", "cuStreamSynchronize", "cuCtxSynchronize",
      "cuMemcpyDtoHAsync_v2", "cuMemGetInfo_v2", "cuMemAllocFromPoolAsync", "cuMemHostAlloc",
      "cuMemcpyDtoDAsync_v2", "cuMemPoolTrimTo");
  const Device gpu = Device::open("cuda");
  const auto use_everything = [&] {
    Buffer<u32> word = gpu.upload(std::vector<u32>{0});
    word.memory().fill(std::byte{9});
    const Program program = gpu.load(mark(gpu.target(), 20000));
    const Stream stream = gpu.create_stream();
    program.launch(stream, word);
    const Event event = stream.record();
    stream.wait(event);
    event.since(event);
    gpu.allocate_bytes(4, stream).copy_from(word.memory(), stream);
    gpu.allocate_pinned<u32>(1);
    gpu.trim_pool();
    gpu.synchronize();
    return event.is_done() && gpu.memory().free > 0 && word.download()[0] == 1;
  };
  fail_once(call, Result::Unknown);
  CHECK_FAILS(DriverError, std::string(call) + " failed with CUDA_ERROR_UNKNOWN (999)",
              use_everything());
  CHECK(use_everything());
}

TEST_CASE_METHOD(LeakCheck, "a module that does not load says why", "[cuda]") {
  const Device older = Device::open("cuda:1", {.checks = Checks::None});
  CHECK_FAILS(JitError, "sm_90 code does not run on compute capability 8.6",
              older.load(mark(Target{90})));
  CHECK_FAILS(JitError, "CUDA 13.0 is too old for .version 9.9",
              older.load(Module::parse(".version 9.9\n.target sm_80")));
  fail_once("cuModuleLoadDataEx", Result::JitCompilerNotFound);
  CHECK_THAT(Device::open("auto").fallback_reason(), Says("cuda:0 cannot compile PTX"));
  fail_once("cuModuleLoadDataEx", Result::JitCompilationDisabled);
  CHECK_FAILS(NoDevice, "JIT_COMPILATION_DISABLED (223)", older.load(mark(Target{80})));
  CHECK(older.load(Module::parse("// \xC3\xA9\n" + mark(Target{80}).ptx()))
            .module()
            .entries()
            .size() == 1);
}

TEST_CASE_METHOD(LeakCheck, "shared memory is limited by the GPU, not the target", "[cuda]") {
  const Device older = Device::open("cuda:1");
  CHECK_FAILS(ArgumentError, "over a block's 101376",
              older.load(mark(Target{80}, 30000)).launch(older.allocate<u32>(1)));
}

TEST_CASE_METHOD(LeakCheck, "a fault surfaces in a later call, and sticks", "[cuda]") {
  const Device gpu = Device::open("cuda");
  const Buffer<u32> word = gpu.allocate<u32>(1);
  gpu.load(mark(gpu.target())).launch(DeviceSpan{64});
  CHECK_FAILS(KernelFault, "until the process restarts", gpu.synchronize());
  CHECK_THROWS_AS(word.download(), KernelFault);
  CHECK_THROWS_AS(gpu.load(mark(gpu.target())), KernelFault);
  CHECK_NOTHROW(Device::open("cuda:1").synchronize());
}

TEST_CASE_METHOD(LeakCheck, "every error that breaks the context is a fault", "[cuda]") {
  const Device gpu = Device::open("cuda");
  fail_once("cuCtxSynchronize", Result{GENERATE(226, 700, 710, 719, 721)});
  CHECK_FAILS(KernelFault, "until the process restarts", gpu.synchronize());
}

TEST_CASE_METHOD(LeakCheck, "an explicit cluster may have one block", "[cuda]") {
  const Device gpu = Device::open("cuda");
  const Buffer<u32> size = gpu.allocate<u32>(1);
  gpu.load(Module::parse(R"(.version 8.0 .target sm_90 .address_size 64
    .entry e(.param .u64 out) .explicitcluster {
      .reg .b64 %to; .reg .b32 %blocks; ld.param.u64 %to, [out];
      mov.u32 %blocks, %cluster_nctarank; st.u32 [%to], %blocks; })"))
      .run(Launch{.arguments = {size}});
  CHECK(size.download()[0] == 1);
}

TEST_CASE("bit 85 of a small tensor's map is cleared where Blackwell would fault", "[cuda]") {
  const auto has_bit = [](int version, Version capability, u64 rows) {
    cuda::Driver driver;
    driver.version = version;
    driver.cuTensorMapEncodeTiled = [](cuda::TensorMapBytes* map, auto...) {
      std::fill(std::begin(map->opaque), std::end(map->opaque), std::byte{0xff});
      return Result::Success;
    };
    const TensorMap map{{}, Type::F16, {64, rows}, {64, 1}, {1024}};
    return cuda::encode_tensor_map(driver, capability, map, 4096)[10] == std::byte{0xff};
  };
  CHECK_FALSE(has_bit(13010, {10, 0}, 128));
  CHECK_FALSE(has_bit(12080, {12, 0}, 1));
  CHECK(has_bit(13010, {10, 0}, 129));
  CHECK(has_bit(13020, {10, 0}, 128));
  CHECK(has_bit(13010, {9, 0}, 128));
}

TEST_CASE_METHOD(LeakCheck, "an entry that cannot be interpreted fails only its own launch",
                 "[cuda]") {
  const Device on = Device::open(GENERATE("cpu", "cuda"));
  const Program program = on.load(Module::parse(mark(Target{80}).ptx() + R"(
    .extern .func elsewhere();
    .entry other() { call elsewhere, (); ret; })"));
  const Buffer<u32> word = on.upload(std::vector<u32>{0});
  CHECK_FAILS(Error, on.is_gpu() ? "NOT_SUPPORTED" : "a call to 'elsewhere'",
              program.run(Launch{.entry = "other"}));
  program.run(Launch{.entry = "mark", .arguments = {word}});
  CHECK(word.download()[0] == 1);
}

TEST_CASE_METHOD(LeakCheck, "a count of processors is for the CPU", "[cuda]") {
  CHECK(Device::open("auto", {.processors = 132}).label() == "cpu");
  CHECK_FAILS(Unsupported, "has its own processors", Device::open("cuda", {.processors = 132}));
}

TEST_CASE_METHOD(LeakCheck, "things of one device are refused by another", "[cuda]") {
  const Device first = Device::open(0);
  const Device second = Device::open(1);
  const Program program = first.load(mark(first.target()));
  CHECK_FAILS(ArgumentError, "is on cuda:1, and the program on cuda:0",
              program.launch(second.allocate<u32>(1)));
  CHECK_FAILS(ArgumentError, "is on cpu", program.launch(Device::open("cpu").allocate<u32>(1)));
  CHECK_FAILS(ArgumentError, "not one of cuda:0",
              program.launch(second.create_stream(), first.allocate<u32>(1)));
  CHECK_FAILS(ArgumentError, "another device",
              first.default_stream().wait(second.default_stream().record()));
}

TEST_CASE_METHOD(LeakCheck, "the caller's current context is left alone", "[cuda]") {
  const cuda::Driver& driver = cuda::Driver::instance();
  cuda::ContextHandle mine = nullptr;
  REQUIRE(driver.cuDevicePrimaryCtxRetain(&mine, 1) == Result::Success);
  REQUIRE(driver.cuCtxPushCurrent_v2(mine) == Result::Success);
  CHECK(Device::open(0).upload(ramp<u32>(3)).download() == ramp<u32>(3));
  cuda::ContextHandle current = nullptr;
  driver.cuCtxPopCurrent_v2(&current);
  CHECK(current == mine);
  driver.cuDevicePrimaryCtxRelease_v2(1);
}

TEST_CASE_METHOD(LeakCheck, "an unfinished event is no error", "[cuda]") {
  const Event event = Device::open("cuda").default_stream().record();
  fail_once("cuEventQuery", Result::NotReady);
  CHECK_FALSE(event.is_done());
  CHECK(event.is_done());
}

TEST_CASE_METHOD(LeakCheck, "clusters and tensor maps reach the driver", "[cuda]") {
  const Device gpu = Device::open("cuda");
  const Device cpu = Device::open("cpu");
  std::string text =
      ".version 8.0\n.target sm_80\n.address_size 64\n.entry e(.param .u64 out, .param .align 64 "
      ".b8 map[128]) {\n"
      ".reg .b64 %to, %word; ld.param.u64 %to, [out];\n";
  for (int at = 0; at < 128; at += 8)
    text += "ld.param.b64 %word, [map+" + std::to_string(at) + "]; st.b64 [%to+" +
            std::to_string(at) + "], %word;";
  const Module echo = Module::parse(text + "}");
  const int swizzle = GENERATE(0, 32, 64, 128);
  const auto encoded_by = [&](const Device& on) {
    const Buffer<u64> out = on.allocate<u64>(16);
    on.load(echo).run(Launch{
        .arguments = {out, TensorMap{{4096}, Type::BF16, {64, 5, 3}, {16, 4, 2}, {}, swizzle}}});
    return out.download();
  };
  CHECK(encoded_by(gpu) == encoded_by(cpu));
  CHECK_FAILS(Unsupported, "compute capability 9.0", encoded_by(Device::open(1)));

  const Buffer<u32> sizes = gpu.allocate<u32>(1);
  gpu.load(Module::parse(R"(.version 8.0 .target sm_90 .address_size 64
    .entry e(.param .u64 out) {
      .reg .b64 %to; .reg .b32 %blocks; ld.param.u64 %to, [out];
      mov.u32 %blocks, %cluster_nctarank; st.u32 [%to], %blocks; })"))
      .run(Launch{.grid = {4}, .cluster = {2}, .arguments = {sizes}});
  CHECK(sizes.download()[0] == 2);
}

TEST_CASE_METHOD(LeakCheck, "only the GPU that is asked for gets a context", "[cuda]") {
  const auto is_active = [](int gpu) {
    unsigned flags = 0;
    int active = 0;
    call_driver("cuDevicePrimaryCtxGetState", gpu, &flags, &active);
    return active != 0;
  };
  const Device second = Device::open("cuda:1");
  ops::softmax(Tensor::ones(second, Type::F32, {4}));
  second.allocate_pinned<u32>(1);
  {
    const ForeignStream current(second);
    CHECK(Device::open("cuda") == second);
    CHECK(Device::open("auto") == second);
  }
  {
    const ScopedVariable variable("PTXGEN_DEVICE", "cuda:1");
    CHECK(Device::open("auto") == second);
    CHECK_FALSE(Device::open("cpu").is_gpu());
  }
  CHECK(is_active(1));
  CHECK_FALSE(is_active(0));
}

TEST_CASE_METHOD(LeakCheck, "PTXGEN_DEVICE is obeyed, with no fallback", "[cuda]") {
  const auto open_with = [](const char* name) {
    const ScopedVariable variable("PTXGEN_DEVICE", name);
    return Device::open();
  };
  CHECK(open_with("cpu").label() == "cpu");
  CHECK(open_with("auto").label() == "cuda:0");
  CHECK(open_with("").label() == "cuda:0");
  CHECK_FAILS(NoDevice, "PTXGEN_DEVICE is 'cuda:2', but there is no cuda:2", open_with("cuda:2"));
  CHECK_FAILS(NoDevice, "PTXGEN_DEVICE is 'tpu'", open_with("tpu"));
}

TEST_CASE_METHOD(LeakCheck, "ops on two GPUs never wait, even with a workspace", "[cuda]") {
  const auto ones = [](int gpu) { return Tensor::ones(Device::open(gpu), Type::F32, {1, 2048}); };
  for (const Tensor& x : {ones(0), ones(1)}) {
    const Stream stream = x.device().create_stream();
    const auto dot = [&] { return ops::matmul(x, x.transpose(), {.into = {.stream = stream}}); };
    CHECK(calls_in({"cuCtxSynchronize", "cuStreamSynchronize", "cuMemAlloc_v2", "cuMemFree_v2"},
                   dot) == 0);
    CHECK(calls_in({"cuLaunchKernel", "cuLaunchKernelEx"}, dot) == 1);
    CHECK(calls_in({"cuMemsetD8Async"}, dot) == 1);
    CHECK(calls_in({"cuMemFreeAsync"}, dot) == 2);
    CHECK(dot().read<f32>() == std::vector{2048.0F});
  }
}

TEST_CASE_METHOD(LeakCheck, "a GPU that refuses a pool is used without one", "[cuda]") {
  fail_once("cuMemPoolCreate", Result::NotSupported);
  const Device gpu = Device::open("auto");
  CHECK(gpu.is_gpu());
  CHECK(ops::softmax(Tensor::ones(gpu, Type::F32, {1})).read<f32>() == std::vector{1.0F});
  gpu.trim_pool();
}

TEST_CASE_METHOD(LeakCheck, "a device may be opened while a graph is captured", "[cuda]") {
  const Device gpu = Device::open("cuda");
  const ForeignStream foreign(gpu);
  CHECK_NOTHROW(Graph(gpu.wrap_stream(foreign.handle()), [] { Device::open("auto"); }));
}

TEST_CASE_METHOD(LeakCheck, "a fault in the disk cache costs only a compilation", "[cuda]") {
  const ScratchCache cache;
  const auto links_to_run_on = [](int number) {
    const Device gpu = Device::open(number);
    const Buffer<u32> word = gpu.upload(std::vector<u32>{0});
    const std::size_t links =
        calls_in({"cuLinkCreate_v2"}, [&] { gpu.load(mark(Target{80})).launch(word); });
    CHECK(word.download()[0] == 1);
    return links;
  };
  fail_once(GENERATE("cuLinkCreate_v2", "cuLinkAddData_v2", "cuLinkComplete", "cuModuleLoadDataEx"),
            Result::Unknown);
  CHECK(links_to_run_on(0) == 1);
  CHECK(cache.files().empty());
  CHECK(links_to_run_on(0) == 1);
  CHECK(links_to_run_on(0) == 0);

  const std::filesystem::path entry = cache.files().at(0);
  CHECK_THAT(contents_of(entry), Says("CUDA 13000, a library of"));
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 1);
  CHECK(links_to_run_on(0) == 1);
  fail_once("cuModuleLoadDataEx", Result::InvalidImage);
  CHECK(links_to_run_on(0) == 1);
  CHECK(links_to_run_on(0) == 0);
  CHECK(links_to_run_on(1) == 1);  // another capability
  CHECK_FAILS(JitError, "sm_90 code does not run", Device::open(1).load(mark(Target{90})));
  CHECK(cache.files().size() == 2);

  const ScopedVariable nowhere("PTXGEN_CACHE_DIR", entry / "under a file");
  CHECK(links_to_run_on(0) == 0);
}

TEST_CASE_METHOD(LeakCheck, "what linking could spoil is loaded as text", "[cuda]") {
  const ScratchCache cache;
  const Device gpu = Device::open(0);
  const auto kernel_of = [](const std::string& rest) {
    return Kernel(Module::parse(".version 8.0 .target sm_90a .address_size 64 .entry e() " + rest),
                  {}, [](const Call&) { return Plan{}; });
  };
  gpu.load(kernel_of(".reqntid 128 .maxnreg 64 { setmaxnreg.dec.sync.aligned.u32 40; }"));
  gpu.load(kernel_of("{ ret; }"));
  const Kernel plain = kernel_of(".reqntid 128 { ret; }");
  gpu.load(plain.module());
  CHECK(cache.files().empty());
  gpu.load(plain);
  CHECK(cache.files().size() == 1);
}

}  // namespace
}  // namespace ptxgen::test

// A launch that may start early is checked as if the earlier ones on its stream were still running.
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/ops.hpp>

#include "testing/snippet.hpp"

namespace ptxgen::test {
namespace {

constexpr const char* kWait = "griddepcontrol.wait;";
constexpr const char* kTrigger = "griddepcontrol.launch_dependents;";
constexpr const char* kWrite = "st.global.u32 [%out], %t;";

std::string read() { return "ld.global.u32 %r0, [%out];" + Snippet::use("%r0"); }

/// Launches on one sanitizing device, all with the same buffer.
struct Chain {
  Device cpu =
      Device::open("cpu", {.target = Target::parse("sm_90a"), .inspection = {.sanitize = true}});
  Buffer<u32> data = cpu.upload(ramp<u32>(4096));

  std::string finding(const std::string& body, bool is_dependent = true) const {
    return error_of<KernelFault>([&] {
      cpu.load(Snippet{body, 64}.module())
          .run(Launch{
              .grid = {2}, .block = {64}, .arguments = {data}, .may_start_early = is_dependent});
    });
  }
  void launch(const std::string& body) const { REQUIRE(finding(body) == "no error"); }
};

TEST_CASE("before its wait, a dependent may only read what nothing earlier writes", "[sanitizer]") {
  const auto second = [](const std::string& first, const std::string& body) {
    const Chain chain;
    chain.launch(first);
    return chain.finding(body);
  };
  CHECK_THAT(second(kWrite, read() + kWait),
             Says("[missing-grid-wait]") && Says("of the earlier kernel e writes it here"));
  CHECK_THAT(second(kWrite, kWrite), Says("[missing-grid-wait]"));
  CHECK_THAT(second(read(), kWrite), Says("[missing-grid-wait]"));
  CHECK(second(read(), read()) == "no error");
  CHECK(second(kWrite, kWait + read()) == "no error");
  CHECK(second(kWrite, "ld.global.u32 %r0, [%out];") == "no error");
  const std::string one_waits = std::string("setp.eq.u32 %p, %t, 0; @%p ") + kWait;
  CHECK_THAT(second(kWrite, one_waits + read()), Says("[missing-grid-wait]"));
  CHECK(second(kWrite, one_waits + "bar.sync 0;" + read()) == "no error");
}

TEST_CASE("a kernel runs on until one after it waits before letting the next start",
          "[sanitizer]") {
  const auto third = [](const std::string& middle) {
    const Chain chain;
    chain.launch(kWrite);
    chain.launch(middle);
    return chain.finding(read());
  };
  CHECK(third(std::string(kWait) + kTrigger) == "no error");
  CHECK(third(kWait) == "no error");
  CHECK_THAT(third(std::string(kTrigger) + kWait), Says("[missing-grid-wait]"));
  CHECK_THAT(third(""), Says("[missing-grid-wait]"));
}

TEST_CASE("an ordinary launch, a copy or a wait on the host ends the overlap", "[sanitizer]") {
  const Chain chain;
  chain.launch(kWrite);
  SECTION("an ordinary launch") { CHECK(chain.finding(read(), false) == "no error"); }
  SECTION("a copy") { chain.data.download(); }
  SECTION("a wait") { chain.cpu.synchronize(); }
  CHECK(chain.finding(read()) == "no error");
}

TEST_CASE("a dependent may acquire an earlier kernel's results through a flag", "[sanitizer]") {
  const auto second = [](const char* semantics) {
    const Chain chain;
    chain.launch(std::string(kWrite) + "red.release.gpu.global.add.u32 [%base+1024], 1;");
    return chain.finding(fmt::format("ld.{}.gpu.global.u32 %r1, [%base+1024];", semantics) +
                         read());
  };
  CHECK(second("acquire") == "no error");
  CHECK_THAT(second("relaxed"), Says("released, but not acquired"));
}

TEST_CASE("our kernels that start early need their wait", "[sanitizer]") {
  const Chain chain;
  const Target target = chain.cpu.target();
  const Tensor in = Tensor::ones(chain.cpu, Type::F16, {256, 256});
  const Tensor out = Tensor::ones(chain.cpu, Type::F16, {256, 256});
  const auto check = [&](const Kernel& kernel, const Arguments& arguments) {
    std::string text = kernel.module().text();
    const auto twice = [&] {
      const Program program = chain.cpu.load(Module::parse(text));
      program.run(kernel.plan(arguments));
      program.run(kernel.plan(arguments));
    };
    CHECK_NOTHROW(twice());
    text.erase(text.find(kWait), std::strlen(kWait));
    CHECK_FAILS(KernelFault, "[missing-grid-wait]", twice());
  };
  const kernels::GemmCall product{{in.span()}, {in.span()}, {out.span()}, {}, 256, 256, 256};
  const auto gemm = kernels::fit(kernels::GemmSpec{.type = Type::F16}, product, 2, target);
  check(kernels::gemm(gemm, target), kernels::arguments(gemm, product));

  const kernels::AttentionCall heads{.q = {in.span()},
                                     .k = {in.span()},
                                     .v = {in.span()},
                                     .o = {out.span()},
                                     .heads = 4,
                                     .queries = 256,
                                     .keys = 256};
  const auto attention =
      kernels::fit(kernels::AttentionSpec{.type = Type::F16, .head_dim = 64}, heads, 2, target);
  check(kernels::attention(attention, target), kernels::arguments(attention, heads));
}

TEST_CASE("the ops are held to their waits, and their results to a dependent's", "[sanitizer]") {
  const Chain chain;
  const Tensor a = Tensor::ones(chain.cpu, Type::F16, {256, 256});
  const Trace trace;
  const Tensor square = ops::matmul(a, a);
  const Tensor cube = ops::matmul(square, a);
  REQUIRE_THAT(trace.launches().back().module.text(), Says("griddepcontrol.wait"));
  const Program early = chain.cpu.load(Snippet{read()}.module());
  CHECK_FAILS(
      KernelFault, "[missing-grid-wait]",
      early.run(Launch{.block = {32}, .arguments = {cube.span()}, .may_start_early = true}));
}

TEST_CASE("in a graph only the first memset breaks a chain of dependent launches", "[sanitizer]") {
  const Device cpu = Device::open("cpu", {.target = Target{90}, .inspection = {.sanitize = true}});
  // It lacks its wait, so it races with the launch before, unless a memset comes between.
  const Program program = cpu.load(Module::parse(R"(
.version 8.0
.target sm_90
.address_size 64
.entry count(.param .u64 total, .param .u64 ticket) {
  .reg .b64 %total, %ticket; .reg .b32 %drawn, %sum;
  griddepcontrol.launch_dependents;
  ld.param.u64 %total, [total];
  ld.param.u64 %ticket, [ticket];
  atom.global.add.u32 %drawn, [%ticket], 5;
  ld.global.u32 %sum, [%total];
  add.u32 %sum, %sum, %drawn;
  add.u32 %sum, %sum, 1;
  st.global.u32 [%total], %sum;
  ret;
})"));
  const Buffer<u32> total = cpu.upload(std::vector<u32>{0});
  const Plan plan{
      {{.arguments = {total, WorkspacePointer{}}, .may_start_early = true, .cleared_bytes = 4}}, 4};
  const auto twice = [&] {
    program.run(plan);
    program.run(plan);
  };
  twice();
  const Graph once = cpu.capture([&] { program.run(plan); });
  once.replay();
  once.replay();
  CHECK(total.download() == std::vector<u32>{4});
  CHECK_FAILS(KernelFault, "missing-grid-wait", cpu.capture(twice).replay());
}

}  // namespace
}  // namespace ptxgen::test

// A few lines of PTX, run as the body of a kernel.
#pragma once

#include <fmt/format.h>

#include "testing/catch.hpp"
#include "testing/device.hpp"

namespace ptxgen::test {

/// The body has %t, its thread; %b, its block; %base, a buffer with a word for each thread of the
/// grid; %out, its own word of that; and %cells, the shared address of the array `cells`.
struct Snippet {
  static constexpr int kFirstLine = 11;

  /// PTX that makes a 32-bit register's value matter.
  static std::string use(std::string_view reg) {
    return fmt::format("red.global.xor.b32 [sink], {};", reg);
  }

  std::string body{};
  u32 threads = 32;
  u32 blocks = 1;
  u32 cluster = 1;
  std::string items{};       ///< more of the module, on one line
  std::vector<u32> words{};  ///< what the buffer starts with, before zeros
  Inspection inspection{};
  bool is_for_hopper = true;

  Module module() const {
    std::string declarations = items;
    std::replace(declarations.begin(), declarations.end(), '\n', ' ');
    return Module::parse(
        fmt::format(R"(.version {}
.target {}
.address_size 64
.const .u32 primes[4] = {{2, 3, 5, 7}};
.global .u32 lock; .global .u32 sink; .global .u64 indirect = generic(primes)+4; {}
.visible .entry e(.param .u64 data) {{
.reg .b32 %t, %b, %cells, %r<16>; .reg .b64 %base, %out, %d<8>; .reg .pred %p, %q;
.shared .align 128 .b8 cells[1024]; .local .align 4 .b8 frame[8]; mov.u32 %cells, cells;
ld.param.u64 %base, [data]; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;
{{ .reg .b32 %i; mad.lo.u32 %i, %b, {}, %t; mad.wide.u32 %out, %i, 4, %base; }}
{}
}})",
                    is_for_hopper ? "8.4" : "7.8", is_for_hopper ? "sm_90a" : "sm_80", declarations,
                    threads, body),
        "e.ptx");
  }

  /// The buffer afterwards.
  std::vector<u32> run(const Device& on = Device::open("cpu")) const {
    std::vector<u32> start = words;
    start.resize(std::max<std::size_t>(start.size(), std::size_t{threads} * blocks));
    const Buffer<u32> result = on.upload(start);
    on.load(module()).run(
        Launch{.grid = {blocks}, .block = {threads}, .cluster = {cluster}, .arguments = {result}},
        {.inspection = inspection});
    return result.download();
  }

  /// The same, once the sanitizer has found nothing and given the same result.
  std::vector<u32> run_soundly(const Device& on = Device::open("cpu")) const {
    Snippet sanitized = *this;
    sanitized.inspection.sanitize = true;
    std::vector<u32> result = run(on);
    CHECK(sanitized.run(on) == result);
    return result;
  }

  /// The text of the fault that it has, or "no error".
  std::string fault() const {
    return error_of<KernelFault>([&] { run(Device::open("cpu", {.checks = Checks::None})); });
  }
  std::string finding() const {
    Snippet sanitized = *this;
    sanitized.inspection.sanitize = true;
    return sanitized.fault();
  }
};

/// `formula(0)`, `formula(1)` and so on.
template <class Formula>
std::vector<u32> each(u32 count, const Formula& formula) {
  std::vector<u32> values = ramp<u32>(count);
  for (u32& value : values) value = static_cast<u32>(formula(value));
  return values;
}

}  // namespace ptxgen::test

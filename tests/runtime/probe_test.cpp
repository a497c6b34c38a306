// The judge of the instruction probe, which otherwise would only ever see devices that agree.
#include <cmath>
#include <cstring>

#include "testing/catch.hpp"
#include "testing/sample_probes.hpp"

namespace ptxgen::test {
namespace {

Probe probe_named(std::string_view name) {
  for (const isa::Form* form : isa::forms_of(isa::leading_opcode(name))) {
    for (Probe& probe : probes_of(*form, Target{90}, 1000)) {
      if (probe.instruction == name) return std::move(probe);
    }
  }
  throw ArgumentError("no probe of " + std::string(name));
}

/// Judges one thread's result against the scalar semantics.
std::optional<std::string> verdict(std::string_view name, const isa::Sources& sources, u64 result) {
  const Probe probe = probe_named(name);
  const auto record = [&](u64 first) {
    std::vector<u8> bytes(probe.record_bytes());
    for (std::size_t cell = 0; cell < probe.cells.size(); ++cell)
      std::memcpy(&bytes[cell * Probe::kCellBytes], cell == 0 ? &first : &sources[cell - 1], 8);
    return bytes;
  };
  return find_difference(probe, record(0), record(result),
                         record(isa::evaluate(probe.operation, sources)));
}

u64 f(f32 value) { return bits_of(value); }

TEST_CASE("the probe holds exact instructions to their bits", "[probe]") {
  CHECK(verdict("add.u16x2", {0x10002, 0x30004}, 0x40007) ==
        "1 of 1 threads differ; from 0x2:1 0x4:3 thread 0 has 0x7:4, not 0x6:4");
  CHECK(verdict("div.rn.f32", {f(1), f(3)}, f(1.0F / 3) + 1));
  CHECK(verdict("neg.f32", {0}, 0));
  CHECK(verdict("mov.f32", {0x7fc00001}, 0x7fffffff));
  CHECK_FALSE(verdict("neg.f32", {0x7fc00001}, 0xffc00001));
  CHECK_FALSE(verdict("div.u32", {5, 0}, 5));
}

TEST_CASE("the probe holds approximate instructions to the manual's bounds", "[probe]") {
  CHECK_FALSE(verdict("ex2.approx.f32", {f(1.5F)}, f(std::sqrt(8.0F)) + 2));
  CHECK(verdict("ex2.approx.f32", {f(1.5F)}, f(std::sqrt(8.0F)) + 3));
  CHECK(verdict("ex2.approx.f32", {f(1.5F)}, f(NAN)));
  CHECK_FALSE(verdict("ex2.approx.ftz.f32", {f(-126)}, 0));
  CHECK(verdict("ex2.approx.ftz.f32", {f(-120)}, 0));
  CHECK_FALSE(verdict("sin.approx.f32", {f(0)}, f(0x1p-21F)));
  CHECK(verdict("sin.approx.f32", {f(0)}, f(0x1p-20F)));
  CHECK_FALSE(verdict("sin.approx.f32", {f(1e6F)}, f(0)));
  CHECK(verdict("rcp.approx.f32", {0}, f(1)));
}

}  // namespace
}  // namespace ptxgen::test

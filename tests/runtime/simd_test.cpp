// Every vector kernel, at every level that this processor has, against the scalar semantics.
#include "cpu/simd/simd.hpp"

#include <cstring>
#include <ptxgen/runtime.hpp>
#include <random>

#include "runtime/levels.hpp"
#include "testing/catch.hpp"
#include "testing/sample_probes.hpp"
#include "testing/sample_values.hpp"
#include "testing/samples.hpp"

namespace ptxgen::test {
namespace {

using cpu::kLanes;

/// One operand for all lanes, stored as the interpreter stores it.
struct Column {
  alignas(64) std::array<std::byte, std::size_t{8} * kLanes> bytes{};
  Type type = Type::B32;

  u64 get(unsigned lane) const {
    if (type == Type::Pred) return std::to_integer<u64>(bytes[lane / 8]) >> lane % 8 & 1;
    const std::size_t size = size_of(type) == 8 ? 8 : 4;
    u64 value = 0;
    std::memcpy(&value, &bytes[lane * size], size);
    return value;
  }

  void randomize(std::mt19937_64& engine) {
    const std::size_t size = size_of(type) == 8 ? 8 : 4;
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const u64 value = type == Type::Pred ? engine() : awkward(isa::modifier_for(type), engine);
      std::memcpy(&bytes[lane * size], &value, size);
    }
  }

  u64 stored(u64 bits) const {
    return isa::extend(bits, type == Type::Pred ? type : isa::untyped_of_size(size_of(type)));
  }
};

/// The lanes in which a kernel differs from isa::evaluate().
int mismatches(cpu::LaneKernel kernel, const isa::Operation& operation,
               const std::vector<Type>& types, std::mt19937_64& engine) {
  std::vector<Column> columns(types.size());
  std::vector<cpu::Row> rows;
  for (std::size_t i = 0; i < types.size(); ++i) {
    columns[i].type = types[i];
    columns[i].randomize(engine);
    if (i > 0) rows.push_back({columns[i].bytes.data(), ~std::size_t{0}});
  }
  kernel(columns[0].bytes.data(), rows.data(), kLanes);

  const u64 ulps = operation.op == isa::Op::Ex2 || operation.op == isa::Op::Rsqrt ? 2 : 0;
  int count = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    isa::Sources sources{};
    for (std::size_t i = 1; i < types.size(); ++i) sources[i - 1] = columns[i].get(lane);
    const u64 wanted = columns[0].stored(isa::evaluate(operation, sources));
    const u64 got = columns[0].get(lane);
    count += std::max(got, wanted) - std::min(got, wanted) > ulps ? 1 : 0;
  }
  return count;
}

TEST_CASE("vector kernels agree with the scalar semantics", "[simd]") {
  std::mt19937_64 engine(2);
  for (const cpu::Simd& simd : cpu::simd_levels()) {
    if (simd.find_kernel == nullptr) continue;
    int kernels = 0;
    for (const isa::Form& form : isa::all_forms()) {
      const auto has_parts = [](const isa::OperandRule& rule) { return rule.count != 0; };
      if (form.effects != isa::Effect::None || form.op == isa::Op::Cvta ||
          std::any_of(form.operands.begin(), form.operands.end(), has_parts))
        continue;
      for (const isa::Modifiers& modifiers : all_modifiers(form)) {
        const std::optional<Sample> sample = sample_of(form, modifiers);
        const isa::Operation operation(form.op, modifiers);
        const cpu::LaneKernel kernel =
            sample && operation.type > Type::Pred && operation.type != Type::B128
                ? simd.find_kernel(operation)
                : nullptr;
        if (kernel == nullptr) continue;
        ++kernels;
        int wrong = 0;
        for (int round = 0; round < 40; ++round)
          wrong += mismatches(kernel, operation, sample->operand_types, engine);
        CAPTURE(std::string(simd.name), sample->text);
        CHECK(wrong == 0);
      }
    }
    CHECK(kernels > 150);
  }
  CHECK(cpu::simd_levels().back().name == "scalar");
}

/// Each probe's records after it has run at a level.
std::vector<std::vector<u8>> run_at(const cpu::Simd& simd, const Module& module,
                                    const std::vector<std::vector<u8>>& inputs) {
  const Device device = device_at(simd, {.threads = 1, .target = module.target()});
  const Program program = device.load(module);
  std::vector<std::vector<u8>> results;
  for (const Entry& entry : module.entries()) {
    const Buffer<u8> records = device.upload(inputs[results.size()]);
    program.run(Launch{.entry = entry.name,
                       .block = {Probe::kThreads},
                       .arguments = {DeviceSpan(records.memory())}});
    results.push_back(records.download());
  }
  return results;
}

TEST_CASE("whole instructions give the same results at every level", "[simd]") {
  constexpr Target kTarget{90, Target::Reach::Exact};
  std::vector<Probe> probes;
  std::vector<std::vector<u8>> inputs;
  for (const isa::Form& form : isa::all_forms()) {
    for (Probe& probe : probes_of(form, kTarget, 2)) {
      inputs.push_back(inputs_for(probe, Probe::kThreads));
      probes.push_back(std::move(probe));
    }
  }
  REQUIRE(probes.size() > 1000);
  const Module module = module_of(probes, kTarget);
  const std::span<const cpu::Simd> levels = cpu::simd_levels();
  const auto wanted = run_at(levels.back(), module, inputs);
  for (const cpu::Simd& simd : levels.first(levels.size() - 1)) {
    const auto got = run_at(simd, module, inputs);
    for (std::size_t i = 0; i < probes.size(); ++i) {
      if (const auto difference = find_difference(probes[i], inputs[i], got[i], wanted[i]))
        FAIL_CHECK(simd.name << ", " << probes[i].instruction << ": " << *difference);
    }
  }
}

}  // namespace
}  // namespace ptxgen::test

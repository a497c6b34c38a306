// Every vector kernel, at every level that this processor has, against the scalar semantics.
#include "cpu/simd/simd.hpp"

#include <cmath>
#include <cstring>
#include <random>

#include "testing/catch.hpp"
#include "testing/samples.hpp"

namespace ptxgen::test {
namespace {

using cpu::kLanes;

/// Values at which instructions go wrong, as any type reads them, among random ones.
u64 awkward(std::mt19937_64& engine) {
  constexpr u64 kEdges[] = {0,
                            1,
                            2,
                            31,
                            32,
                            33,
                            63,
                            64,
                            0x3ff,
                            0x7bff,
                            0x7c00,
                            0x7fff,
                            0x8000,
                            0xffff,
                            0x7fffff,
                            0x800000,
                            0x33000000,
                            0x3f800000,
                            0x3f808000,
                            0x3f801000,
                            0x477ff000,
                            0x42fe0000,
                            0x43000000,
                            0xc2fc0000,
                            0xc3150000,
                            0x7f7fffff,
                            0x7f800000,
                            0x7fc00000,
                            0x7fffffff,
                            0x80000000,
                            0x80000001,
                            0xff800000,
                            0xffffffff,
                            0x100000000,
                            0x7fffffffffffffff,
                            0x8000000000000000,
                            0xffffffffffffffff};
  const u64 bits = engine();
  if (bits % 4 == 0) return engine();
  if (bits % 4 == 1) return bits_of(static_cast<f32>(static_cast<s32>(bits >> 32)) * 0x1p-26F);
  return kEdges[(bits >> 8) % std::size(kEdges)];
}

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
      const u64 value = type == Type::Pred ? engine() : stored(awkward(engine));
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
            sample && operation.type != Type::Pred ? simd.find_kernel(operation) : nullptr;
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

}  // namespace
}  // namespace ptxgen::test

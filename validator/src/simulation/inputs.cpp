#include "simulation/inputs.hpp"

#include <fmt/format.h>

#include "isa/specials.hpp"
#include "simulation/address_map.hpp"

namespace ptxgen::validator {
namespace {

using Needle = Slice::Needle;
using Probe = Trial::Probe;

constexpr u64 kEachHalf = 0x0001'0001'0001'0001;

const ir::Variable* variable_at(const Program& program, u64 address) {
  const u64 object = (address >> kObjectShift) - 1;
  return object < program.objects.size() ? program.objects[object].variable : nullptr;
}

}  // namespace

Inputs::Inputs(const Program& program, const Slice& slice, const Shape& shape, const Trial& trial)
    : program_(program), slice_(slice), shape_(shape), trial_(trial) {
  for (const Needle& needle : slice.needles) {
    if (needle.kind == Needle::Kind::Data) data_needles_.push_back(needle.value);
  }
}

u64 Inputs::choose_integer(u64 address) const {
  const u64 threads = shape_.block.volume();
  const u64 pool[] = {0,  0,  1,  1,   2,           3,           4,           7,
                      16, 33, 64, 100, threads - 1, threads + 1, 2 * threads, 512};
  const u64 dice = mix(trial_.seed, address);
  if (trial_.probe == Probe::EmptyLoops && slice_.loop_bounds.contains(address)) return 0;
  switch (trial_.kind) {
    case Trial::Kind::Alike: return trial_.size;
    case Trial::Kind::Mixed: return pool[dice % std::size(pool)];
    case Trial::Kind::Extreme: return dice % 2 * trial_.size;
    case Trial::Kind::Lengths:
      return dice % 3 == 0 ? 1 : dice % 3 == 1 ? trial_.size + 3 : 2 * trial_.size;
    case Trial::Kind::Ragged:
      return dice % 2 == 0 ? 1 + dice / 2 % 2 : 2 * trial_.size + dice / 2 % (4 * trial_.size);
    default: return trial_.size * (read_.integers.size() + 1);
  }
}

u64 Inputs::parameter(u64 address, Type type) {
  const u64 dice = trial_.kind == Trial::Kind::Mixed ? mix(trial_.seed, address) : 0;
  const bool is_needle = trial_.needle && trial_.needle->kind == Needle::Kind::Parameter &&
                         trial_.needle->parameter == address;
  if (is_pointer(address)) {
    if (is_needle) return trial_.needle->value;
    const u64 skew = trial_.kind == Trial::Kind::Extreme ? mix(trial_.seed, address) % 2 * 8 : 0;
    return buffer_address(program_.objects.size() + 1 + address / 8 % (1 << 20)) + skew;
  }
  const ir::Variable* variable = variable_at(program_, address);
  if (variable != nullptr && is_float(variable->type)) type = variable->type;
  std::optional<u64> given;
  if (is_needle) given = trial_.needle->value;
  if (const auto change = trial_.changes.find(address); change != trial_.changes.end())
    given = change->second;
  if (is_float(type)) {
    constexpr double kFloats[] = {1, 0, 0.5, -2};
    read_.floats.try_emplace(address, type);
    return given ? *given : isa::encode_float(kFloats[dice % std::size(kFloats)], type);
  }
  const auto value = static_cast<s64>(given ? *given : choose_integer(address));
  return static_cast<u64>(read_.integers.try_emplace(address, value).first->second);
}

u32 Inputs::block_index() const {
  const bool is_needle = trial_.needle && trial_.needle->kind == Needle::Kind::BlockIndex;
  return is_needle ? static_cast<u32>(trial_.needle->value) : trial_.block_index;
}

u64 Inputs::special(isa::Special special, u64 axis, u32 rank, u32 thread) const {
  const u32 index = block_index();
  const Dim3 cluster = shape_.cluster;

  isa::Placement placement;
  placement.block_size = shape_.block;
  placement.cluster_size = cluster;
  placement.rank = rank;
  // The last block of a grid often has code of its own.
  const u32 side = index + 1 + (trial_.kind != Trial::Kind::Alike && trial_.seed % 3 != 0 ? 1 : 0);
  placement.grid = {side * cluster.x, side * cluster.y, side * cluster.z};
  placement.block = isa::block_in({index, index, index}, cluster, rank);
  return isa::value_of(special, axis, placement, thread);
}

u64 Inputs::datum(u64 key, Slice::Need need) const {
  // As floats, these are between 0 and 1.
  if (trial_.probe == Probe::SameData)
    return trial_.seed % 2 * (need == Slice::Need::Integer ? 1 : 0x3800 * kEachHalf);
  const u64 hash = mix(trial_.seed, key);
  if (trial_.needle && trial_.needle->kind == Needle::Kind::Data && hash >> 62 == 0)
    return trial_.needle->value;
  if (need == Slice::Need::Integer && trial_.kind == Trial::Kind::Lengths) {
    const u64 buffer = buffer_at(key);
    if (key == buffer_address(buffer) && trial_.seed % 2 == 0) return 0;
    return mix(trial_.seed, buffer) % 4 == 0 ? 1 : 2 * trial_.size - 1;
  }
  if (need == Slice::Need::Integer) return std::max(hash % trial_.data_range, trial_.seed % 2);
  // Each half has a sign, and an exponent within a few of the bias.
  return (hash & 0x87ff * kEachHalf) + 0x3c00 * kEachHalf;
}

u64 Inputs::own_datum(u64 key, Slice::Need need) const {
  if (trial_.probe != Probe::WildData) return datum(key, need);
  const u64 hash = mix(~trial_.seed, key);
  if (hash % 4 == 0 && !data_needles_.empty())
    return data_needles_[hash / 4 % data_needles_.size()];
  // As floats, the last four are NaN, tiny, huge and hugely negative.
  const u64 pool[] = {
      datum(key, need),  0, 1, trial_.size, ~u64{0}, 0x0101 * kEachHalf, 0x7b7b * kEachHalf,
      0xfbfb * kEachHalf};
  return pool[hash / 4 % std::size(pool)];
}

std::string Inputs::describe_parameters() const {
  constexpr int kMostNamed = 8;
  std::string text;
  int named = 0;
  for (const auto& [address, value] : read_.integers) {
    const ir::Variable* variable = variable_at(program_, address);
    if (variable == nullptr) continue;
    if (++named > kMostNamed) return text + " and others";
    const std::string field =
        variable->count ? fmt::format("+{}", address % (1 << kObjectShift)) : "";
    text += fmt::format("{}{}{} = {}", named > 1 ? ", " : "", variable->name, field, value);
  }
  return text;
}

}  // namespace ptxgen::validator

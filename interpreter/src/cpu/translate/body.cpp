#include "cpu/translate/body.hpp"

#include <cstring>
#include <set>

#include "lanes.hpp"

namespace ptxgen::cpu::jit {

u32 Pool::add_bytes(std::string_view bytes) {
  const auto [entry, is_new] =
      offsets_.try_emplace(std::string(bytes), static_cast<u32>(bytes_.size()));
  if (is_new) bytes_.append(bytes).resize(round_up<std::size_t>(bytes_.size(), kVectorBytes));
  return entry->second;
}

Ref Body::add(const Instruction& instruction) {
  instructions_.push_back(instruction);
  return static_cast<Ref>(instructions_.size() - 1);
}

Ref Body::blend(Ref a, Ref b, u32 lanes) {
  return lanes == 0 ? a : lanes == 0xff || a == 0 ? b : apply(Op::Blend, a, b, lanes);
}

Ref Body::read(Op op, Memory memory, u32 bytes) {
  Ref& known = reads_[{memory, op, bytes}];
  if (known == 0) known = add({.op = op, .number = bytes, .memory = memory});
  return known;
}

Ref Body::constant(const std::array<u32, kVectorLanes>& words) {
  return read(Op::Fetch, Memory::at(Memory::Base::Pool, pool_->add(words)));
}

Ref Body::constant(u32 word) {
  Ref& known = constants_[word];
  if (known == 0) known = constant({word, word, word, word, word, word, word, word});
  return known;
}

Ref Body::table(const PerLane<u32>& words) {
  std::array<u32, kVectorLanes> first;
  std::copy_n(&words[std::size_t{first_vector()} * kVectorLanes], kVectorLanes, first.begin());
  for (const u32 vector : validator::EachLane{vectors_}) {
    if (!std::equal(first.begin(), first.end(), &words[std::size_t{vector} * kVectorLanes]))
      return read(Op::Fetch, Memory::at(Memory::Base::PoolRows, pool_->add(words)));
  }
  return constant(first);
}

u32 Body::pointer(const Pointer& pointer) {
  const auto found = std::find(pointers_.begin(), pointers_.end(), pointer);
  const auto index = static_cast<u32>(found - pointers_.begin());
  if (found == pointers_.end()) pointers_.push_back(pointer);
  return index;
}

u32 Body::most_values_alive() const {
  std::vector<bool> is_alive(instructions_.size());
  u32 alive = 0;
  u32 most = 0;
  for (std::size_t at = instructions_.size(); at-- > 1;) {
    const Instruction& instruction = instructions_[at];
    if (instruction.is_read() || (!is_alive[at] && !instruction.has_effect())) continue;
    if (is_alive[at]) --alive;
    for (const Ref operand : instruction.operands) {
      if (operand == 0 || instructions_[operand].is_read() || is_alive[operand]) continue;
      is_alive[operand] = true;
      most = std::max(most, ++alive);
    }
  }
  return most;
}

Memory Body::further(Memory memory, u32 vectors) {
  using Base = Memory::Base;
  if (memory.base == Base::Predicates) return memory + vectors;
  if (memory.base == Base::WideRows || memory.base == Base::PoolWideRows)
    return memory + 2 * vectors * kVectorBytes;
  if (memory.base != Base::Pointer) return memory + vectors * kVectorBytes;
  Pointer next = pointers_[memory.index];
  if (!next.distances) return memory;
  // If the step to that vector is always the same, the pointer serves both.
  std::set<s64> steps;
  for (const u32 vector : validator::EachLane{vectors_}) {
    std::array<s64, 2> ends{};
    for (u32 i = 0; i < 2; ++i) {
      std::memcpy(&ends[i], &pool_->bytes()[*next.distances + sizeof(s64) * (vector + i * vectors)],
                  sizeof(s64));
    }
    steps.insert(ends[1] - ends[0]);
  }
  if (steps.size() == 1) return memory + static_cast<u32>(*steps.begin());
  *next.distances += vectors * u32{sizeof(s64)};
  return {Base::Pointer, memory.offset, pointer(next)};
}

void Body::interleave_with(u32 distance) {
  const std::vector<Instruction> single = std::exchange(instructions_, {1, Instruction{}});
  std::vector<std::array<Ref, 2>> copies(single.size());
  for (std::size_t at = 1; at < single.size(); ++at) {
    for (std::size_t copy = 0; copy < 2; ++copy) {
      Instruction instruction = single[at];
      for (Ref& operand : instruction.operands) operand = copies[operand][copy];
      instruction.victim = copies[instruction.victim][copy];
      const bool is_shared = instruction.is_read() && !instruction.memory.moves();
      if (copy == 1 && instruction.op >= Op::Fetch && !is_shared)
        instruction.memory = further(instruction.memory, distance);
      copies[at][copy] = copy == 1 && is_shared ? copies[at][0] : add(instruction);
    }
  }
}

void Body::interleave() {
  constexpr u32 kMostValues = 13;
  constexpr std::size_t kMostPointers = 4;
  constexpr std::size_t kMostInstructions = 256;
  u32 values = most_values_alive();
  for (const auto& [distance, firsts] : {std::pair{1U, 0x5555U}, std::pair{2U, 0x1111U}}) {
    values *= 2;
    if (values > kMostValues || pointers_.size() > kMostPointers ||
        instructions_.size() > kMostInstructions ||
        (vectors_ & firsts) << distance != (vectors_ & ~firsts))
      return;
    vectors_ &= firsts;
    interleave_with(distance);
  }
}

}  // namespace ptxgen::cpu::jit

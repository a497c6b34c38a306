#include "cpu/translate/body.hpp"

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
  Ref& known = reads_[{op, memory, bytes}];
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

}  // namespace ptxgen::cpu::jit

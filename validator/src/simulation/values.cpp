#include "simulation/values.hpp"

namespace ptxgen::validator {

Memory::Byte* Memory::bytes_at(u32 offset, u32 count) {
  if (bytes_.size() < offset + count) bytes_.resize(std::bit_ceil(offset + count));
  return bytes_.data() + offset;
}

std::optional<Memory::Word> Memory::load(u32 offset, u32 count) const {
  if (bytes_.size() < offset + count) return std::nullopt;
  Word word{0, 0};
  for (u32 i = 0; i < count; ++i) {
    const Byte& byte = bytes_[offset + i];
    if (byte.state != Byte::Known) return std::nullopt;
    word.bits |= u64{byte.value} << 8 * i;
    word.taint |= byte.taint;
  }
  return word;
}

bool Memory::store(u32 offset, u32 count, Word word) {
  Byte* bytes = bytes_at(offset, count);
  bool is_same = true;
  for (u32 i = 0; i < count; ++i) {
    const auto value = static_cast<u8>(word.bits >> 8 * i);
    is_same &= bytes[i].state == Byte::Known && bytes[i].value == value;
    bytes[i] = {value, word.taint, Byte::Known};
  }
  return is_same;
}

void Memory::store_unknown(u32 offset, u32 count) {
  Byte* bytes = bytes_at(offset, count);
  for (u32 i = 0; i < count; ++i) bytes[i].state = Byte::Unknown;
}

void Memory::note_read(u32 offset, u32 count, Taint of_address) {
  if (count == 0) return;
  Byte& first = *bytes_at(offset, count);
  if (first.state > Byte::Read) return;
  first.state = Byte::Read;
  first.taint |= of_address;
}

std::optional<Taint> Memory::reads_of_nothing() const {
  std::optional<Taint> taint;
  for (const Byte& byte : bytes_) {
    if (byte.state == Byte::Read) taint = taint.value_or(0) | byte.taint;
  }
  return taint;
}

u32 Memory::written_bytes(u32 offset, u32 count) const {
  u32 written = 0;
  for (std::size_t i = offset; i < std::min<std::size_t>(offset + count, bytes_.size()); ++i)
    written += bytes_[i].state > Byte::Read ? 1U : 0U;
  return written;
}

}  // namespace ptxgen::validator

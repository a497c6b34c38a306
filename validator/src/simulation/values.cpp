#include "simulation/values.hpp"

#include <span>

namespace ptxgen::validator {

const Memory::Byte* Memory::find(u32 offset) const {
  const u32 page = offset / kPageBytes;
  return page < pages_.size() && pages_[page] ? &(*pages_[page])[offset % kPageBytes] : nullptr;
}

Memory::Byte& Memory::at(u32 offset) {
  const u32 page = offset / kPageBytes;
  if (page >= pages_.size()) pages_.resize(page + 1);
  if (!pages_[page]) pages_[page] = std::make_unique<Page>();
  return (*pages_[page])[offset % kPageBytes];
}

std::optional<Memory::Word> Memory::load(u32 offset, u32 count) const {
  Word word{0, 0};
  for (u32 i = 0; i < count; ++i) {
    const Byte* byte = find(offset + i);
    if (byte == nullptr || byte->state != Byte::Known) return std::nullopt;
    word.bits |= u64{byte->value} << 8 * i;
    word.taint |= byte->taint;
  }
  return word;
}

bool Memory::store(u32 offset, u32 count, Word word) {
  bool is_same = true;
  for (u32 i = 0; i < count; ++i) {
    Byte& byte = at(offset + i);
    const auto value = static_cast<u8>(word.bits >> 8 * i);
    is_same &= byte.state == Byte::Known && byte.value == value;
    byte = {value, word.taint, Byte::Known};
  }
  return is_same;
}

void Memory::store_unknown(u32 offset, u32 count) {
  for (const u32 end = offset + count; offset < end;) {
    const std::span piece(&at(offset), std::min(end - offset, kPageBytes - offset % kPageBytes));
    for (Byte& byte : piece) byte.state = Byte::Unknown;
    offset += static_cast<u32>(piece.size());
  }
}

void Memory::note_read(u32 offset, u32 count, Taint of_address) {
  if (count == 0) return;
  Byte& first = at(offset);
  if (first.state > Byte::Read) return;
  first.state = Byte::Read;
  first.taint |= of_address;
}

std::optional<Taint> Memory::reads_of_nothing() const {
  std::optional<Taint> taint;
  for (const std::unique_ptr<Page>& page : pages_) {
    if (!page) continue;
    for (const Byte& byte : *page) {
      if (byte.state == Byte::Read) taint = taint.value_or(0) | byte.taint;
    }
  }
  return taint;
}

u32 Memory::written_bytes(u32 offset, u32 count) const {
  u32 written = 0;
  for (u32 i = 0; i < count; ++i) {
    const Byte* byte = find(offset + i);
    written += byte != nullptr && byte->state > Byte::Read ? 1U : 0U;
  }
  return written;
}

}  // namespace ptxgen::validator

#pragma once

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstring>
#include <string>
#include <string_view>

namespace ptxgen::text {

/// Text that grows a few characters at a time. PTX's words are so short that std::string::append
/// would spend longer in calls than in copying.
class Buffer {
 public:
  std::string_view view() const { return {storage_.data(), size_}; }

  void append(std::string_view words) {
    char* to = room_for(words.size());
    size_ += words.size();
    for (const char c : words) *to++ = c;
  }

  /// A literal, whose known length makes the copy a move or two.
  template <std::size_t N>
  void append(const char (&literal)[N]) {
    std::memcpy(room_for(N - 1), literal, N - 1);
    size_ += N - 1;
  }

  template <std::integral T>
  void append_number(T number) {
    constexpr std::size_t kLongest = 20;
    char* to = room_for(kLongest);
    size_ += static_cast<std::size_t>(std::to_chars(to, to + kLongest, number).ptr - to);
  }

  /// Makes sure of space for `count` more characters, and says where they go.
  char* room_for(std::size_t count) {
    if (count > storage_.size() - size_) grow(count);
    return storage_.data() + size_;
  }

  std::string release() && {
    storage_.resize(size_);
    return std::move(storage_);
  }

 private:
  [[gnu::noinline]] void grow(std::size_t count) {
    storage_.resize(std::max(2 * size_, size_ + count));
  }

  std::string storage_;
  std::size_t size_ = 0;
};

}  // namespace ptxgen::text

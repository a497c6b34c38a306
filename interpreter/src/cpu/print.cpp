#include "cpu/print.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <clocale>
#include <cstdio>
#include <optional>

namespace ptxgen::cpu {
namespace {

/// The largest width or precision that is honoured.
constexpr int kWidest = 1 << 16;

/// Gives the thread the "C" locale, which is all that a GPU knows, whatever the program has set.
class PlainLocale {
 public:
  PlainLocale() {
    static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
    saved_ = uselocale(plain);
  }
  ~PlainLocale() { uselocale(saved_); }
  PlainLocale(const PlainLocale&) = delete;
  PlainLocale& operator=(const PlainLocale&) = delete;

 private:
  locale_t saved_;
};

/// One conversion, from just after its `%`.
class Conversion {
 public:
  Conversion(std::string_view& rest, const PrintSource& source) : rest_(rest), source_(source) {
    flags_ = take_all_of("-+ #0");
    width_ = take_number();
    if (take('.')) precision_ = take_number();
    length_ = take_all_of("hlzjt");
  }

  std::optional<std::string> text() {
    const bool is_long = !length_.empty() && length_[0] != 'h';
    const int spare = is_long ? 0 : length_.empty() ? 32 : length_.size() == 1 ? 48 : 56;
    const auto integer = [&] { return source_.next_argument(is_long ? 8 : 4) << spare; };
    const char letter = rest_.empty() ? '\0' : rest_.front();
    take(letter);
    const auto is_among = [letter](std::string_view all) { return all.find(letter) != all.npos; };
    if (letter == '%') return "%";
    if (is_among("di")) return print("lld", static_cast<long long>(integer()) >> spare);
    if (is_among("ouxX"))
      return print({'l', 'l', letter}, static_cast<unsigned long long>(integer() >> spare));
    if (is_among("aAeEfFgG")) return print({letter}, std::bit_cast<f64>(source_.next_argument(8)));
    if (letter == 'c') return print("c", static_cast<int>(source_.next_argument(4)));
    if (letter == 'p') return print("p", std::bit_cast<void*>(source_.next_argument(8)));
    if (letter != 's') return std::nullopt;
    const u64 address = source_.next_argument(8);
    const std::size_t limit = precision_ < 0 ? SIZE_MAX : static_cast<std::size_t>(precision_);
    return print("s", (address != 0 ? source_.text_at(address, limit) : "(null)").c_str());
  }

 private:
  bool take(char wanted) {
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view take_all_of(std::string_view characters) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_not_of(characters));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  int take_number() {
    if (take('*')) return std::clamp(static_cast<int>(source_.next_argument(4)), -kWidest, kWidest);
    int number = 0;
    for (const char digit : take_all_of("0123456789"))
      number = std::min(10 * number + (digit - '0'), kWidest);
    return number;
  }

  /// The host's own `printf` does the work, with a format made only of checked parts.
  template <class T>
  std::string print(const std::string& kind, T value) const {
    const std::string format = fmt::format("%{}*.*{}", flags_, kind);
    const int size = std::snprintf(nullptr, 0, format.c_str(), width_, precision_, value);
    std::string printed(static_cast<std::size_t>(std::max(size, 0)), '\0');
    std::snprintf(printed.data(), printed.size() + 1, format.c_str(), width_, precision_, value);
    return printed;
  }

  std::string_view& rest_;
  const PrintSource& source_;
  std::string_view flags_;
  int width_ = 0;
  int precision_ = -1;
  std::string_view length_;
};

}  // namespace

std::string format_like_printf(std::string_view format, const PrintSource& source) {
  const PlainLocale locale;
  std::string text;
  for (std::size_t percent = 0; (percent = format.find('%')) != std::string_view::npos;) {
    text += format.substr(0, percent);
    const std::string_view written = format.substr(percent);
    format.remove_prefix(percent + 1);
    const std::optional<std::string> converted = Conversion(format, source).text();
    text += converted ? std::string_view(*converted)
                      : written.substr(0, written.size() - format.size());
  }
  return text.append(format);
}

}  // namespace ptxgen::cpu

// Changes PTX by lines and by words, so that most mutants still parse, and go on to be run.
#include <algorithm>
#include <cstring>
#include <random>

#include "fuzz/instructions.hpp"
#include "isa/vocabulary.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace ptxgen::fuzz {
namespace {

constexpr std::string_view kWordCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$%";

constexpr std::string_view kNumbers[] = {"0",
                                         "1",
                                         "2",
                                         "3",
                                         "4",
                                         "8",
                                         "15",
                                         "16",
                                         "31",
                                         "32",
                                         "33",
                                         "64",
                                         "128",
                                         "255",
                                         "256",
                                         "1024",
                                         "4096",
                                         "65535",
                                         "65536",
                                         "1048575",
                                         "16777216",
                                         "0x7fffffff",
                                         "0x80000000",
                                         "0xffffffff",
                                         "0x100000000",
                                         "0x7fffffffffffffff",
                                         "0x8000000000000000",
                                         "-1",
                                         "-16"};

class Mutator {
 public:
  Mutator(const std::uint8_t* data, std::size_t size, unsigned seed)
      : text_(reinterpret_cast<const char*>(data), size), random_(seed) {}

  void mutate() {
    static const auto rows = instructions_by_row(8);
    const Piece line = some_line();
    switch (below(8)) {
      case 0: return replace(line, "");
      case 1: return replace({line.start, 0}, copy_of(some_line()));
      case 2: return replace({line.start, 0}, one_of(one_of(rows)));
      case 3: return replace({line.start, 0}, below(2) != 0 ? "@%p1 " : "@!%p1 ");
      default: return change_word();
    }
  }

  /// Puts in some lines of another text.
  void splice(Mutator other) {
    const std::size_t start = other.some_line().start;
    const std::size_t end = other.text_.find('\n', start + below(400));
    replace({some_line().start, 0}, other.text_.substr(start, end - start) + '\n');
  }

  std::size_t copy_to(std::uint8_t* data, std::size_t most) const {
    return text_.copy(reinterpret_cast<char*>(data), most);
  }

 private:
  struct Piece {
    std::size_t start;
    std::size_t size;
  };

  std::size_t below(std::size_t end) { return random_() % end; }
  template <class List>
  auto one_of(const List& list) -> decltype(list[0]) {
    return list[below(std::size(list))];
  }
  std::string copy_of(Piece piece) const { return text_.substr(piece.start, piece.size); }
  void replace(Piece piece, std::string_view with) { text_.replace(piece.start, piece.size, with); }

  /// The later half is the likelier, since the header has little to find.
  std::size_t some_place() { return std::max(below(text_.size() + 1), below(text_.size() + 1)); }

  Piece some_line() {
    const std::size_t start = text_.rfind('\n', some_place()) + 1;
    return {start, std::min(text_.find('\n', start), text_.size() - 1) + 1 - start};
  }

  Piece some_word() {
    const std::size_t start = text_.find_last_not_of(kWordCharacters, some_place()) + 1;
    return {start, std::min(text_.find_first_not_of(kWordCharacters, start), text_.size()) - start};
  }

  /// For one of its own sort.
  void change_word() {
    Piece word = some_word();
    for (int tries = 0; tries < 8 && word.size == 0; ++tries) word = some_word();
    const std::string old = copy_of(word);
    const bool is_modifier = word.start != 0 && text_[word.start - 1] == '.';
    if (old.find_first_of("0123456789") == 0) return replace(word, one_of(kNumbers));
    if (is_modifier) {
      // Those that can stand for each other are listed together.
      const auto count = static_cast<std::size_t>(isa::Mod::None);
      const auto own = static_cast<std::size_t>(isa::modifier_named(old).value_or(isa::Mod::None));
      return replace(word, name_of(static_cast<isa::Mod>((own + count - 6 + below(13)) % count)));
    }
    const std::size_t sort = below(4) != 0 ? old.find_first_of("0123456789") : 1;
    for (int tries = 0; tries < 32; ++tries) {
      const std::string other = copy_of(some_word());
      if (other != old && other.starts_with(old.substr(0, sort))) return replace(word, other);
    }
    replace(word, below(2) != 0 ? std::string(one_of(kNumbers)) : copy_of(some_word()));
  }

  std::string text_;
  std::minstd_rand random_;
};

}  // namespace
}  // namespace ptxgen::fuzz

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  if (seed % 5 == 0) return LLVMFuzzerMutate(data, size, most);
  ptxgen::fuzz::Mutator mutator(data, size, seed);
  mutator.mutate();
  return mutator.copy_to(data, most);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second,
                                                 std::size_t second_size, std::uint8_t* out,
                                                 std::size_t most, unsigned seed) {
  ptxgen::fuzz::Mutator mutator(first, first_size, seed);
  mutator.splice({second, second_size, seed + 1});
  return mutator.copy_to(out, most);
}

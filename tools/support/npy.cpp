#include "support/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>
#include <optional>
#include <ptxgen/detail/strides.hpp>
#include <utility>

#include "support/host_memory.hpp"

namespace ptxgen::tools {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxRank = 64;
constexpr std::size_t kMaxElementBytes = 65536;
constexpr std::size_t kUnicodeBytes = 4;

struct Header {
  Element element;
  bool is_big_endian = false;
  bool is_column_major = false;
  Shape shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, const std::filesystem::path& path)
      : rest_(text), path_(path) {}

  Header parse() {
    std::string seen;
    require(accept("{"));
    while (!accept("}")) {
      const std::string_view key = take_string();
      require(accept(":"));
      if (key == "descr") {
        take_element();
      } else if (key == "shape") {
        take_shape();
      } else {
        header_.is_column_major = accept("True");
        require(key == "fortran_order" && (header_.is_column_major || accept("False")));
      }
      seen += key.front();
      accept(",");
    }
    std::sort(seen.begin(), seen.end());
    require(seen == "dfs");
    return header_;
  }

 private:
  void require(bool holds) const {
    if (!holds) throw FileError(path_, "its .npy header is damaged");
  }

  bool accept(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string_view take_string() {
    const char quote = accept("\"") ? '"' : '\'';
    require(quote == '"' || accept("'"));
    const std::size_t end = rest_.find(quote);
    require(end != std::string_view::npos);
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  template <class T>
  static std::optional<T> take_number(std::string_view& text) {
    T number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{}) return std::nullopt;
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    return number;
  }

  void take_element() {
    if (accept("["))
      throw FileError(path_, "holds records; save one field, or a view of them as bytes");
    std::string_view descr = take_string();
    header_.is_big_endian = descr.starts_with('>');
    if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
    if (descr.starts_with('O')) throw FileError(path_, "holds Python objects, not numbers");
    require(descr.find_first_of("biufcmMSUV") == 0);
    Element& element = header_.element;
    element.kind = descr.front();
    descr.remove_prefix(1);
    const std::size_t size = take_number<std::size_t>(descr).value_or(0);
    require(size != 0 && size <= kMaxElementBytes &&
            (descr.empty() || element.kind == 'm' || element.kind == 'M'));
    element.bytes = size * (element.kind == 'U' ? kUnicodeBytes : 1);
    element.suffix = descr;
  }

  void take_shape() {
    require(accept("("));
    while (!accept(")")) {
      const s64 size = take_number<s64>(rest_).value_or(-1);
      require(size >= 0 && header_.shape.size() < kMaxRank);
      header_.shape.push_back(size);
      accept("L");  // as Python 2 wrote it
      accept(",");
    }
  }

  std::string_view rest_;
  const std::filesystem::path& path_;
  Header header_;
};

/// Removes the magic, the version and the header from the file's contents, and returns the header.
std::string_view take_header(std::string_view& contents, const std::filesystem::path& path) {
  if (contents.starts_with("PK"))
    throw FileError(path, "is a .npz archive; save one array with numpy.save");
  if (!contents.starts_with(kMagic))
    throw FileError(path, contents.empty() ? "is empty" : "is not a .npy file");
  const auto take = [&](std::size_t count) {
    if (count > contents.size()) throw FileError(path, "is cut off within its header");
    const std::string_view piece = contents.substr(0, count);
    contents.remove_prefix(count);
    return piece;
  };
  const int version = static_cast<u8>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3)
    throw FileError(path, fmt::format("is in .npy format {}, and only 1 to 3 are known", version));
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  u32 length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return take(length);
}

void swap_bytes(Array& array) {
  const Element& element = array.element;
  const std::size_t unit = element.kind == 'c'   ? element.bytes / 2
                           : element.kind == 'U' ? kUnicodeBytes
                                                 : element.bytes;
  if (unit == 0 || element.kind == 'S' || element.kind == 'V') return;
  for (std::size_t i = 0; i + unit <= array.data.size(); i += unit)
    std::reverse(&array.data[i], &array.data[i] + unit);
}

void reorder_from_column_major(Array& array, std::string_view source) {
  const Shape& shape = array.shape;
  const std::size_t size = array.element.bytes;
  Shape strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), s64{1}, std::multiplies());
  detail::for_each_element(shape, strides, [&](std::size_t to, std::size_t from) {
    std::memcpy(&array.data[to * size], &source[from * size], size);
  });
}

}  // namespace

Array read_npy(const std::filesystem::path& path) {
  const std::string contents = read_file(path, free_host_bytes() / 2);
  std::string_view data = contents;
  const Header header = HeaderParser(take_header(data, path), path).parse();
  std::size_t bytes = 0;
  try {
    bytes = count_of(header.shape) * header.element.bytes;
  } catch (const ShapeError& error) {
    throw FileError(path, error.what());
  }
  // Bytes beyond the array are fine: numpy.save may be called on one file again and again.
  if (data.size() < bytes) {
    throw FileError(path,
                    fmt::format("is cut off: its shape is {} of {}, which is {} bytes, but it "
                                "holds {} bytes, enough for {}",
                                text_of(header.shape), header.element.name(), bytes, data.size(),
                                text_of({static_cast<s64>(data.size() / header.element.bytes)})));
  }

  Array array{header.element, header.shape, std::vector<std::byte>(bytes)};
  if (bytes == 0) return array;
  if (header.is_column_major) {
    reorder_from_column_major(array, data);
  } else {
    std::memcpy(array.data.data(), data.data(), bytes);
  }
  if (header.is_big_endian) swap_bytes(array);
  return array;
}

void write_npy(OutputFile& file, const Array& array) {
  const Element& element = array.element;
  std::string header =
      fmt::format("{{'descr': '<{}{}{}', 'fortran_order': False, 'shape': {}, }}", element.kind,
                  element.bytes / (element.kind == 'U' ? kUnicodeBytes : 1), element.suffix,
                  text_of(array.shape));
  // The data begins at a multiple of 64 bytes.
  const std::size_t before = kMagic.size() + 4;
  header.resize(round_up(before + header.size() + 1, 64) - before, ' ');
  header.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size() & 0xff),
                                       static_cast<char>(header.size() >> 8)};
  file.write({kMagic,
              version_and_length,
              header,
              {reinterpret_cast<const char*>(array.data.data()), array.data.size()}});
}

}  // namespace ptxgen::tools

#include "cli/input_files.hpp"

#include <fmt/format.h>

#include <list>

#include "support/npy.hpp"

namespace ptxgen::tools {
namespace {

void require_real(const NpyReader& reader) {
  const Element& element = reader.element();
  if (element.is_real()) return;
  const bool is_small_float = element.bytes == 1 && (element.kind == 'V' || element.kind == 'f');
  throw FileError(reader.path(),
                  is_small_float ? "holds a one-byte type, such as float8, that the format has no "
                                   "name for; save it as float16 or float32"
                                 : fmt::format("holds {}, not real numbers", element.name()));
}

/// Neither 16-bit type holds the other, so a mixture takes f32.
Type widest_type(const std::list<NpyReader>& readers, const InputFiles::Fixed& fixed) {
  std::vector<Element> elements;
  std::size_t number = 0;
  for (const NpyReader& reader : readers) {
    if (!fixed(number++)) elements.push_back(reader.element());
  }
  for (const Type type : {Type::F16, Type::BF16}) {
    if (!elements.empty() && elements == std::vector(elements.size(), Element::of(type)))
      return type;
  }
  return Type::F32;
}

void require_held(const NpyReader& reader, Type type, bool may_round_integers) {
  const Rounding& rounding = reader.rounding();
  if (rounding.overflowed) {
    throw FileError(reader.path(), fmt::format("holds {:.7g}, which does not fit {}",
                                               *rounding.overflowed, range_of(type)));
  }
  if (!rounding.inexact) return;
  if (rounding.vanished == rounding.nonzero) {
    throw FileError(reader.path(),
                    fmt::format("holds only values as small as {:.7g}, which are all 0 in {}",
                                *rounding.inexact, name_of(type)));
  }
  if (!reader.element().is_float() && !may_round_integers) {
    throw FileError(reader.path(),
                    fmt::format("holds the integer {:.0f}, which {} cannot hold exactly; give "
                                "--dtype to have it rounded",
                                *rounding.inexact, name_of(type)));
  }
}

std::optional<std::string> narrowing_of(const NpyReader& reader, Type type) {
  const Element& element = reader.element();
  const Rounding& rounding = reader.rounding();
  // Exact inputs do not make the arithmetic as wide as the file.
  const bool is_wider = element.is_float() && element.bytes > Element::of(type).bytes;
  if (!is_wider && !rounding.inexact) return std::nullopt;
  std::string text = fmt::format("{} was rounded from {} to {}", reader.path().string(),
                                 element.name(), name_of(type));
  if (rounding.vanished != 0) text += fmt::format(", {} of its values to 0", rounding.vanished);
  return text;
}

}  // namespace

InputFiles::InputFiles(const std::vector<std::string>& paths, std::optional<Type> given,
                       const Fixed& fixed) {
  std::list<NpyReader> readers;
  for (const std::string& path : paths) require_real(readers.emplace_back(path));
  type = given.value_or(widest_type(readers, fixed));
  first_element = readers.front().element();
  for (NpyReader& reader : readers) {
    const Type own = fixed(arrays.size()).value_or(type);
    arrays.push_back(reader.read(Element::of(own)));
    shapes.push_back({reader.path(), arrays.back().shape, reader.element().is_float()});
    require_held(reader, own, given.has_value());
    if (const auto narrowing = narrowing_of(reader, own)) narrowings.push_back(*narrowing);
  }
}

std::string range_of(Type type) {
  return fmt::format("{}, which ends at {}", name_of(type), type == Type::F16 ? "65504" : "3.4e38");
}

}  // namespace ptxgen::tools

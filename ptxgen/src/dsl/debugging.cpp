// printf and assertions, as calls of the two functions that the driver provides.
#include <algorithm>
#include <filesystem>
#include <ptxgen/dsl/builder.hpp>

#include "dsl/emitter.hpp"

namespace ptxgen {
namespace {

using detail::Emitter;
using detail::Value;
using ir::Atom;
using isa::Mod;
using isa::Op;

/// CUDA's limit.
constexpr std::size_t kMostPrinted = 32;

Atom generic_address(Emitter& emitter, const Atom& symbol, Mod space, Site site) {
  const Value address = emitter.compute(Type::U64, site, Op::Mov, {Mod::U64}, std::array{symbol});
  const std::array source{emitter.atom({address, site})};
  return emitter.atom(
      {emitter.compute(Type::U64, site, Op::Cvta, {space, Mod::U64}, source), site});
}

Atom address_of(Emitter& emitter, std::string_view text, Site site) {
  return generic_address(emitter, emitter.string(text), Mod::Global, site);
}

/// Declares a function whose formals are like these registers, and calls it.
void call(Emitter& emitter, std::string name, const std::vector<Atom>& results,
          const std::vector<Atom>& arguments, Site site) {
  ir::Function prototype{.name = std::move(name), .linkage = ir::Linkage::Extern};
  const auto list_of = [&](const std::vector<Atom>& actuals, std::vector<Atom>& formals) {
    for (const Atom& actual : actuals) {
      const auto index = static_cast<u32>(prototype.variables.size());
      formals.push_back({Atom::Kind::LocalSymbol, false, index});
      prototype.variables.push_back({.name = fmt::format("{}_{}", prototype.name, index),
                                     .space = Space::Param,
                                     .type = emitter.function().type_of(actual)});
    }
    ir::Operand list = ir::Operand::vector(actuals);
    list.shape = ir::Operand::Shape::List;
    return list;
  };
  std::vector<ir::Operand> operands;
  if (!results.empty()) operands.push_back(list_of(results, prototype.results));
  const ir::Operand passed = list_of(arguments, prototype.parameters);
  operands.insert(operands.end(), {emitter.external(std::move(prototype)), passed});
  emitter.emit(site, Op::Call, {}, std::move(operands));
}

/// The format with each conversion made to suit the width of its value.
std::string fitted(const Emitter& emitter, const detail::Text& format,
                   const std::vector<Value>& values) {
  const std::string_view text = format.text;
  std::string result;
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    result += text[at];
    if (text[at] == '\0') emitter.fail(format.site, "a format cannot hold a null character");
    if (text[at] != '%') continue;
    const std::size_t length = text.find_first_not_of("-+ #0123456789.", at + 1);
    const std::size_t letter = text.find_first_not_of("hl", length);
    if (letter == std::string_view::npos) emitter.fail(format.site, "the format ends within a %");
    result += text.substr(at + 1, length - at - 1);
    at = letter;
    const bool wants_float = std::string_view("aAeEfgG").find(text[at]) != std::string_view::npos;
    if (!wants_float && std::string_view("%cdiouxX").find(text[at]) == std::string_view::npos)
      emitter.fail(format.site, "a kernel prints only numbers, so its format cannot have %{:.1}",
                   text.substr(at));
    char conversion = text[at];
    if (conversion != '%' && count++ < values.size()) {
      const Type type = values[count - 1].type;
      if (wants_float != is_float(type)) {
        emitter.fail(format.site, "value {} is {}, which %{} does not print; use %{}", count,
                     name_of(type), conversion, is_float(type) ? 'g' : 'd');
      }
      if (!wants_float && size_of(type) == 8) result += "ll";
      if ((conversion == 'd' || conversion == 'i') && !is_signed(type)) conversion = 'u';
    }
    result += conversion;
  }
  if (count != values.size())
    emitter.fail(format.site, "the format prints {} values, and is given {}", count, values.size());
  return result;
}

/// What C passes a value of that type as.
Type promoted(Type type) {
  if (is_float(type)) return Type::F64;
  return size_of(type) >= 4 ? type : is_signed(type) ? Type::S32 : Type::U32;
}

}  // namespace

void detail::print(Emitter& emitter, Text format, const std::vector<Value>& values) {
  const Site site = format.site;
  const Emitter::Blame blame(emitter, site);
  if (values.size() > kMostPrinted)
    emitter.fail(site, "printf takes up to {} values, not {}", kMostPrinted, values.size());
  const Atom text = address_of(emitter, fitted(emitter, format, values), site);
  const Atom printed = emitter.local("printed", 8 * std::max<u64>(values.size(), 1));
  s64 offset = 0;
  for (const Value& value : values) {
    const Type type = promoted(value.type);
    offset = round_up<s64>(offset, size_of(type));
    const Atom wide = emitter.register_for({convert(type, {value, site}), site});
    emitter.emit(site, Op::St, {Mod::Local, isa::modifier_for(type)},
                 {ir::Operand::address(printed, offset), wide});
    offset += size_of(type);
  }
  const Atom status = emitter.atom({emitter.temporary(Type::S32), site});
  call(emitter, "vprintf", {status}, {text, generic_address(emitter, printed, Mod::Local, site)},
       site);
}

void Builder::assert_(Arg<bool> condition, std::string_view message) {
  Emitter& emitter = *emitter_;
  const Site site = emitter.blamed(condition.site);
  const Emitter::Blame blame(emitter, site);
  const std::string file = std::filesystem::path(site.file != nullptr ? site.file : "").filename();
  if_(!Val<bool>(condition), [&] {
    call(emitter, "__assertfail", {},
         {address_of(emitter, message, site), address_of(emitter, file, site),
          emitter.register_for(Arg<u32>(site.line)),
          address_of(emitter, emitter.function().name, site),
          emitter.register_for(Arg<u64>(sizeof(char)))},
         site);
  });
}

}  // namespace ptxgen

#include "text/scopes.hpp"

#include <fmt/format.h>

#include <charconv>

namespace ptxgen::text {
namespace {

constexpr std::size_t kMaxNesting = 256;

/// Calls `visit(stem, number)` for each way to read `name` as a member of a range: `%v12` may be
/// 12 of `%v` or 2 of `%v1`.
template <class Visit>
void for_each_split(std::string_view name, Visit visit) {
  constexpr std::size_t kMaxDigits = 9;
  for (std::size_t digits = 1; digits < name.size() && digits <= kMaxDigits; ++digits) {
    const std::size_t start = name.size() - digits;
    if (name[start] < '0' || name[start] > '9') return;
    if (name[start] == '0' && digits > 1) continue;
    u32 number = 0;
    std::from_chars(name.data() + start, name.data() + name.size(), number);
    visit(name.substr(0, start), number);
  }
}

}  // namespace

void Scopes::open(const Token& brace) {
  if (scopes_.size() > kMaxNesting)
    lexer_.fail(brace, fmt::format("braces nest over {} deep", kMaxNesting));
  scopes_.emplace_back();
}

void Scopes::close() {
  const Scope closed = std::move(scopes_.back());
  scopes_.pop_back();
  for (const u32 index : closed.open_references) {
    Reference& reference = references_[index];
    const auto found = closed.names.find(reference.name.text);
    if (found != closed.names.end() && found->second.kind == ir::Atom::Kind::Label) {
      reference.label = found->second.index;
    } else if (scopes_.size() > 1) {
      scopes_.back().open_references.push_back(index);
    } else {
      lexer_.fail(reference.name, fmt::format("'{}' is not declared", reference.name.text));
    }
  }
}

void Scopes::finish(ir::Function& function) {
  for (ir::Instruction& instruction : function.instructions()) {
    ir::Instruction::for_each_atom(instruction, [&](ir::Atom& atom) {
      if (atom.kind == ir::Atom::Kind::Label) atom.index = references_[atom.index].label;
    });
  }
  references_.clear();
  names_.clear();
  range_counts_.clear();
  numbered_stems_.clear();
}

void Scopes::declare_global(std::string_view name, u32 item) {
  scopes_.front().names.emplace(name, ir::Atom{ir::Atom::Kind::ModuleSymbol, false, item});
}

bool Scopes::is_taken(const std::string& name, bool is_range) const {
  if (is_range) return range_counts_.contains(name) || numbered_stems_.contains(name);
  bool taken = names_.contains(name) || scopes_.front().names.contains(name);
  for_each_split(name, [&](std::string_view stem, u32 number) {
    const auto range = range_counts_.find(std::string(stem));
    taken |= range != range_counts_.end() && number < range->second;
  });
  return taken;
}

std::string Scopes::declare(const Token& name, ir::Atom meaning, std::optional<u32> count) {
  Scope& scope = scopes_.back();
  const bool is_new = count ? scope.ranges.emplace(name.text, Range{meaning.index, *count}).second
                            : scope.names.emplace(name.text, meaning).second;
  if (!is_new) lexer_.fail(name, fmt::format("'{}' is declared twice", name.text));

  std::string flat(name.text);
  while (is_taken(flat, count.has_value())) flat = fmt::format("{}_{}_", name.text, ++renamed_);
  if (count) {
    range_counts_.emplace(flat, *count);
  } else {
    names_.insert(flat);
    for_each_split(flat, [&](std::string_view stem, u32) { numbered_stems_.emplace(stem); });
  }
  return flat;
}

std::optional<ir::Atom> Scopes::find_in(const Scope& scope, std::string_view name) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
  std::optional<ir::Atom> member;
  for_each_split(name, [&](std::string_view stem, u32 number) {
    const auto range = scope.ranges.find(stem);
    if (range != scope.ranges.end() && number < range->second.count)
      member = ir::Atom::reg(range->second.index, number);
  });
  return member;
}

std::optional<ir::Atom> Scopes::find(std::string_view name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto atom = find_in(*scope, name)) return atom;
  }
  return std::nullopt;
}

ir::Atom Scopes::refer_to_label(const Token& name) {
  if (scopes_.size() == 1) lexer_.fail(name, fmt::format("'{}' is not declared", name.text));
  const auto index = static_cast<u32>(references_.size());
  references_.push_back({name});
  scopes_.back().open_references.push_back(index);
  return {ir::Atom::Kind::Label, false, index};
}

}  // namespace ptxgen::text

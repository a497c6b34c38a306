#include "text/scopes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace ptxgen::text {
namespace {

/// Calls `visit(stem, number)` for each way to read `name` as a member of a range: `%v12` may be
/// 12 of `%v` or 2 of `%v1`.
template <class Visit>
void for_each_split(std::string_view name, Visit visit) {
  constexpr std::size_t kMaxDigits = 9;
  for (std::size_t digits = 1; digits < name.size() && digits <= kMaxDigits; ++digits) {
    const std::size_t start = name.size() - digits;
    if (name[start] < '0' || name[start] > '9') return;
    u32 number = 0;
    std::from_chars(name.data() + start, name.data() + name.size(), number);
    visit(name.substr(0, start), number);
  }
}

}  // namespace

void Scopes::open(const Token& brace) {
  if (depth() == kNestingLimit.most) lexer_.refuse(kNestingLimit, brace.origin());
  scopes_.emplace_back();
}

void Scopes::close() {
  const Scope closed = std::move(scopes_.back());
  scopes_.pop_back();
  for (const u32 index : closed.open_references) {
    Reference& reference = references_[index];
    const auto found = closed.names.find(reference.name.text);
    if (found != closed.names.end() && found->second.atom.kind == ir::Atom::Kind::Label) {
      reference.label = found->second.atom.index;
    } else if (depth() > 0) {
      scopes_.back().open_references.push_back(index);
    }
  }
}

void Scopes::finish(ir::Function& function) {
  while (depth() > 0) close();
  bool is_whole = true;
  for (const Reference& reference : references_) {
    if (!reference.label && !reference.is_retracted) report_undeclared(reference.name);
    is_whole &= reference.label.has_value();
  }
  const auto is_dangling = [&](const ir::Atom& atom) {
    return atom.kind == ir::Atom::Kind::Label && !references_[atom.index].label;
  };
  const auto resolve = [&](ir::Atom& atom) {
    if (atom.kind == ir::Atom::Kind::Label) atom.index = references_[atom.index].label.value_or(0);
  };
  if (!is_whole) {
    function.is_damaged = true;
    std::erase_if(function.body, [&](const ir::Statement& statement) {
      bool dangles = false;
      if (const auto* instruction = std::get_if<ir::Instruction>(&statement))
        ir::Instruction::for_each_atom(*instruction,
                                       [&](const ir::Atom& atom) { dangles |= is_dangling(atom); });
      return dangles;
    });
    for (ir::TargetList& list : function.target_lists) std::erase_if(list.targets, is_dangling);
  }
  for (ir::Instruction& instruction : function.instructions())
    ir::Instruction::for_each_atom(instruction, resolve);
  for (ir::TargetList& list : function.target_lists)
    std::for_each(list.targets.begin(), list.targets.end(), resolve);

  references_.clear();
  // clear() would keep the buckets of the largest function, and go through them for each later one.
  reported_ = decltype(reported_)();
  names_ = decltype(names_)();
  range_counts_ = decltype(range_counts_)();
  numbered_stems_ = decltype(numbered_stems_)();
}

void Scopes::declare(const Token& name, Meaning meaning, std::optional<u32> count) {
  Scope& scope = scopes_.back();
  const bool is_new =
      count ? scope.ranges.emplace(name.text, Range{meaning, *count}).second
            : !find_in(scope, name.text) && scope.names.emplace(name.text, meaning).second;
  if (!is_new) lexer_.fail(name, fmt::format("'{}' is declared twice", name.text));
}

void Scopes::declare_global(std::string_view name, Meaning meaning) {
  scopes_.front().names[name] = meaning;
}

void Scopes::forget_global(std::string_view name) { scopes_.front().names.erase(name); }

bool Scopes::is_taken(const std::string& name, bool is_range) const {
  if (is_range) return range_counts_.contains(name) || numbered_stems_.contains(name);
  bool taken = names_.contains(name) || scopes_.front().names.contains(name);
  for_each_split(name, [&](std::string_view stem, u32 number) {
    const auto range = range_counts_.find(std::string(stem));
    taken |= range != range_counts_.end() && number < range->second;
  });
  return taken;
}

std::string Scopes::flatten(std::string_view name, std::optional<u32> count) {
  std::string flat(name);
  while (is_taken(flat, count.has_value())) flat = fmt::format("{}_{}_", name, ++renamed_);
  if (count) {
    range_counts_.emplace(flat, *count);
  } else {
    names_.insert(flat);
    for_each_split(flat, [&](std::string_view stem, u32) { numbered_stems_.emplace(stem); });
  }
  return flat;
}

Token Scopes::member_of(const Token& name, u64 number) {
  lexer_.require_within(kMemberLimit, members_.size() + 1);
  lexer_.require_within(kRepeatedTextLimit, name.text.size());
  Token member = name;
  member.text = members_.emplace_back(fmt::format("{}{}", name.text, number));
  return member;
}

void Scopes::excuse(std::string_view name) { excused_.insert(name); }

std::optional<Meaning> Scopes::find_in(const Scope& scope, std::string_view name) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
  std::optional<Meaning> member;
  if (scope.ranges.empty()) return member;
  for_each_split(name, [&](std::string_view stem, u32 number) {
    const auto range = scope.ranges.find(stem);
    if (range == scope.ranges.end() || number >= range->second.count) return;
    member =
        Meaning{ir::Atom::reg(range->second.first.atom.index, number), range->second.first.width};
  });
  return member;
}

std::optional<Meaning> Scopes::find(std::string_view name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto meaning = find_in(*scope, name)) return meaning;
  }
  return std::nullopt;
}

std::optional<Meaning> Scopes::find_global(std::string_view name) const {
  return find_in(scopes_.front(), name);
}

ir::Atom Scopes::refer_to_label(const Token& name) {
  const auto index = static_cast<u32>(references_.size());
  references_.push_back({name});
  scopes_.back().open_references.push_back(index);
  return {ir::Atom::Kind::Label, false, index};
}

void Scopes::retract_references(const Token& start) {
  for (auto each = references_.rbegin(); each != references_.rend(); ++each) {
    if (std::pair(each->name.line, each->name.column) < std::pair(start.line, start.column)) return;
    each->is_retracted = true;
  }
}

void Scopes::report_undeclared(const Token& name) {
  const std::string_view base = name.text.substr(0, name.text.find('.'));
  bool is_excused = excused_.contains(base);
  for_each_split(base, [&](std::string_view stem, u32) { is_excused |= excused_.contains(stem); });
  if (is_excused || !reported_.insert(name.text).second) return;
  lexer_.report(name.origin(), fmt::format("'{}' is not declared", name.text),
                Mistake::Kind::Undeclared);
}

void Scopes::fail_undeclared(const Token& name) {
  report_undeclared(name);
  throw Abandoned();
}

}  // namespace ptxgen::text

// Works out why an instruction fits no row of the table.
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "isa/faults.hpp"
#include "isa/table.hpp"

namespace ptxgen::isa {
namespace {

using Kind = Fault::Kind;
using Shape = ir::Operand::Shape;

// Misspellings.

/// The insertions, deletions, replacements and swaps between two words. Case costs nothing.
std::size_t distance(std::string_view a, std::string_view b) {
  const auto same = [](char x, char y) {
    return x == y || ((x | 0x20) == (y | 0x20) && (x | 0x20) >= 'a');
  };
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1)});
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

/// Keeps the closest of the corrections offered that are near enough.
class Corrections {
 public:
  explicit Corrections(std::string_view mnemonic) : mnemonic_(mnemonic) {}

  /// Offers `word` in the place of `part`, which lies within the mnemonic.
  void offer(std::string_view part, std::string_view word) {
    const std::size_t allowed = word.size() < 6 ? 1 : 2;
    if (part == word || part.size() > word.size() + allowed || word.size() > part.size() + allowed)
      return;
    const std::size_t edits = distance(part, word);
    if (edits > allowed || edits >= word.size()) return;
    std::string whole(mnemonic_);
    whole.replace(static_cast<std::size_t>(part.data() - mnemonic_.data()), part.size(), word);
    const std::optional<Mnemonic> words = read_mnemonic(whole);
    const bool is_valid = words && find_form(words->op, words->modifiers) != nullptr;
    const std::size_t cost = edits + (is_valid ? 0 : 3);
    if (best_.empty() || cost < cost_) std::tie(best_, cost_) = std::pair(std::move(whole), cost);
  }

  /// Offers an opcode in the place of as many words.
  void offer_opcode(std::string_view opcode) {
    std::size_t end = mnemonic_.find('.');
    for (const char c : opcode) {
      if (c == '.' && end != std::string_view::npos) end = mnemonic_.find('.', end + 1);
    }
    offer(mnemonic_.substr(0, end), opcode);
  }

  const std::string& best() const { return best_; }

 private:
  std::string_view mnemonic_;
  std::string best_;
  std::size_t cost_ = 0;
};

/// `unknown` is the first word that is no modifier, or empty if the opcode is itself unknown.
std::string correct(std::string_view mnemonic, Op op, std::string_view unknown) {
  Corrections corrections(mnemonic);
  const std::size_t known = op == Op::Unknown ? 0 : name_of(op).size();
  for (std::size_t i = 0; i < static_cast<std::size_t>(Op::Unknown); ++i) {
    const std::string_view opcode = name_of(static_cast<Op>(i));
    if (opcode.size() > known && opcode.starts_with(mnemonic.substr(0, known)))
      corrections.offer_opcode(opcode);
  }
  if (op == Op::Unknown) {
    for (const std::string_view opcode : opcodes_outside_table()) corrections.offer_opcode(opcode);
  } else {
    for (std::size_t i = 0; i < static_cast<std::size_t>(Mod::None); ++i)
      corrections.offer(unknown, name_of(static_cast<Mod>(i)));
  }
  return corrections.best();
}

// Modifiers that do not go together.

Modifiers edited(const Modifiers& modifiers, std::size_t place, bool replaces, Mod mod) {
  Modifiers result;
  const std::span<const Mod> all = modifiers.all();
  for (std::size_t i = 0; i <= all.size(); ++i) {
    if (i == place) result.add(mod);
    if (i < all.size() && !(replaces && i == place)) result.add(all[i]);
  }
  return result;
}

/// The modifiers that, put in one place, make an instruction of it: ".a, .b or .c".
std::string choices_at(Op op, const Modifiers& modifiers, std::size_t place, bool replaces) {
  constexpr std::size_t kMaxListed = 10;
  std::bitset<static_cast<std::size_t>(Mod::None)> used;
  for (const Form* form : forms_of(op)) {
    for (const Slot& slot : slots_of(*form)) used |= slot.choices;
  }
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i < used.size() && names.size() <= kMaxListed; ++i) {
    if (used[i] &&
        find_form(op, edited(modifiers, place, replaces, static_cast<Mod>(i))) != nullptr)
      names.push_back(name_of(static_cast<Mod>(i)));
  }
  if (names.empty()) return {};
  if (names.size() == 1) return fmt::format(".{}", names[0]);
  const std::string last =
      names.size() > kMaxListed ? "the like" : fmt::format(".{}", names.back());
  return fmt::format(".{} or {}", fmt::join(names.begin(), names.end() - 1, ", ."), last);
}

std::string suggest_modifiers(Op op, const Modifiers& modifiers) {
  const std::span<const Mod> all = modifiers.all();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (find_form(op, edited(modifiers, i, true, Mod::None)) != nullptr)
      return fmt::format("remove .{}", name_of(all[i]));
  }
  if (const std::string missing = choices_at(op, modifiers, all.size(), false); !missing.empty())
    return "add " + missing;
  for (std::size_t i = all.size(); i-- > 0;) {
    if (const std::string others = choices_at(op, modifiers, i, true); !others.empty())
      return fmt::format("replace .{} with {}", name_of(all[i]), others);
  }
  return {};
}

// Operands of the wrong number or shape.

std::string describe_shape(const Form& form, const Modifiers& modifiers, std::size_t index) {
  using Role = OperandRule::Role;
  const OperandRule& rule = form.operands[index];
  const int count = element_count(form, modifiers, index);
  if (rule.role == Role::Address || rule.role == Role::TensorAddress)
    return count == 0 ? "an address in brackets"
                      : fmt::format("a tensor map with {} coordinates", count);
  if (rule.role == Role::Results || rule.role == Role::Arguments) return "a list in parentheses";
  if (rule.needs_predicate) return "two results, as in 'd|p'";
  if (count == OperandRule::kParts) return "2 or 4 elements in braces";
  if (count > 1 || (count == 1 && rule.count != OperandRule::kPerModifier))
    return fmt::format("{} element{} in braces", count, count == 1 ? "" : "s");
  return "a single value";
}

std::string describe_misfit(const Mnemonic& words, const ir::Instruction& instruction,
                            const ir::Function& function) {
  const std::size_t given = instruction.operands.size();
  std::set<std::size_t> counts;
  const Form* closest = nullptr;
  std::size_t furthest = 0;
  for (const Form* form : forms_of(words.op)) {
    if (!modifiers_fit(slots_of(*form), words.modifiers)) continue;
    for (std::size_t count = 0; count <= form->operands.size(); ++count) {
      if (count < form->operands.size() && !form->operands[count].optional) continue;
      counts.insert(count);
      if (count != given) continue;
      const std::size_t misfit =
          first_misfit(*form, words.modifiers, instruction.operands, function);
      if (closest == nullptr || misfit > furthest)
        std::tie(closest, furthest) = std::pair(form, misfit);
    }
  }
  if (closest == nullptr) {
    return fmt::format("{} takes {} operand{}, not {}", instruction.spelling,
                       fmt::join(counts, " or "), *counts.rbegin() == 1 ? "" : "s", given);
  }
  if (furthest < given && instruction.operands[furthest].shape == Shape::Scalar &&
      instruction.operands[furthest].suffix[0] != 0)
    return fmt::format("{}: operand {} cannot have a selector", instruction.spelling, furthest + 1);
  return fmt::format("{}: operand {} must be {}", instruction.spelling, furthest + 1,
                     describe_shape(*closest, words.modifiers, std::min(furthest, given - 1)));
}

/// An `array[register]` or a `register+constant` that the parser could not write out.
bool is_computed(const ir::Operand& operand) {
  return operand.shape == Shape::Element || (operand.shape == Shape::Scalar && operand.offset != 0);
}

Fault unknown(std::string_view name) {
  return {Kind::Unknown,
          {},
          fmt::format("{} is not in the instruction table, and is not checked", name)};
}

Fault outside(std::string_view name, int sm, const ir::Module& module) {
  if (module.target.sm >= sm) return unknown(name);
  return {Kind::Unavailable,
          {},
          fmt::format("{} needs .target sm_{} or later, and this is {}", name, sm,
                      module.target.name())};
}

/// Whether a word is a modifier or part of an opcode, wherever it may belong.
bool is_known_word(std::string_view word) {
  for (std::size_t i = 0; i < static_cast<std::size_t>(Op::Unknown); ++i) {
    const std::vector<std::string_view> parts = split(name_of(static_cast<Op>(i)), '.');
    if (std::find(parts.begin(), parts.end(), word) != parts.end()) return true;
  }
  return modifier_named(word).has_value();
}

Fault diagnose_words(std::string_view name, const ir::Module& module) {
  const std::vector<std::string_view> words = split(name, '.');
  for (const std::string_view opcode :
       {words[0], name.substr(0, name.find('.', words[0].size() + 1))}) {
    if (const auto sm = first_target_of_opcode(opcode)) return outside(name, *sm, module);
  }
  const Op op = leading_opcode(name);
  std::string_view stranger;
  if (op != Op::Unknown) {
    for (const std::string_view word : split(name.substr(name_of(op).size() + 1), '.')) {
      if (const auto sm = first_target_of_modifier(word)) return outside(name, *sm, module);
      if (stranger.empty() && !modifier_named(word)) stranger = word;
    }
    if (stranger.empty())
      return {Kind::InvalidInstruction, {}, fmt::format("{} has too many modifiers", name)};
  }
  const std::string correction = correct(name, op, stranger);
  if (correction.empty() && !std::all_of(words.begin(), words.end(), is_known_word))
    return unknown(name);
  return {Kind::InvalidInstruction,
          {},
          op == Op::Unknown ? fmt::format("there is no instruction {}", name)
                            : fmt::format("{} has no modifier .{}", name_of(op), stranger),
          correction.empty() ? "" : fmt::format("did you mean '{}'?", correction)};
}

Fault diagnose_form(const Mnemonic& words, const ir::Instruction& instruction,
                    const ir::Function& function, const ir::Module& module) {
  const std::string& name = instruction.spelling;
  if (const auto sm = first_target_outside_table(words)) return outside(name, *sm, module);
  if (find_form(words.op, words.modifiers) == nullptr) {
    return {Kind::InvalidInstruction,
            {},
            fmt::format("there is no instruction {}", name),
            suggest_modifiers(words.op, words.modifiers)};
  }
  if (std::any_of(instruction.operands.begin(), instruction.operands.end(), is_computed))
    return unknown(name + " with a computed operand");
  return {Kind::InvalidOperand, {}, describe_misfit(words, instruction, function)};
}

}  // namespace

Fault diagnose(const ir::Instruction& opaque, const ir::Function& function,
               const ir::Module& module) {
  const std::optional<Mnemonic> words = read_mnemonic(opaque.spelling);
  Fault fault = words ? diagnose_form(*words, opaque, function, module)
                      : diagnose_words(opaque.spelling, module);
  if (module.version <= kNewestKnownVersion || fault.kind == Kind::Unavailable) return fault;
  Fault note = unknown(opaque.spelling);
  note.suggestion = std::move(fault.suggestion);
  return note;
}

}  // namespace ptxgen::isa

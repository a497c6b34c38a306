#include "ordering/split_updates.hpp"

#include <map>
#include <tuple>

#include "isa/table.hpp"
#include "ordering/effects.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;

/// How far a load's value is followed, which keeps the search linear.
constexpr std::size_t kMostStatements = 128;

auto key_of(const ir::Atom& atom) { return std::tuple(atom.kind, atom.index, atom.value); }
auto place_of(const ir::Operand& address) {
  return std::pair(key_of(address.atom), address.offset);
}

using Key = decltype(key_of({}));
using Place = decltype(place_of({}));

bool is_strong(const ir::Instruction& instruction, Op op) {
  return instruction.op() == op && memory_effects_of(instruction).scope != Scope::None;
}

bool stores_to(Place place, std::span<const ir::Statement> statements) {
  return std::any_of(statements.begin(), statements.end(), [&](const ir::Statement& statement) {
    const auto* store = std::get_if<ir::Instruction>(&statement);
    return store != nullptr && store->op() == Op::St && place_of(store->operands[0]) == place;
  });
}

/// Follows the value of one load down the text.
class Follower {
 public:
  explicit Follower(const ir::Instruction& load) : place_(place_of(load.operands[1])) {
    for (const ir::Atom& result : load.operands[0].atoms()) derived_.insert(key_of(result));
  }

  Place place() const { return place_; }
  /// Whether a branch or a guard so far has depended on the value.
  bool steers() const { return steers_; }

  /// Takes the next instruction, and says whether it is the store that completes the update.
  bool is_completed_by(const ir::Instruction& instruction) {
    steers_ |= instruction.guard && derived_.contains(key_of(instruction.guard));
    if (is_strong(instruction, Op::St) && place_of(instruction.operands[0]) == place_) {
      const ir::Operand& stored = instruction.operands[1];
      return has_any(derived_, stored) || (steers_ && has_any(rivals_, stored));
    }
    propagate(instruction);
    return false;
  }

 private:
  static bool has_any(const std::set<Key>& keys, const ir::Operand& operand) {
    const std::span<const ir::Atom> atoms = operand.atoms();
    return std::any_of(atoms.begin(), atoms.end(),
                       [&](const ir::Atom& atom) { return keys.contains(key_of(atom)); });
  }

  void propagate(const ir::Instruction& instruction) {
    if (instruction.form == nullptr || instruction.operands.empty() ||
        !instruction.form->operands[0].is_written())
      return;
    const auto sources = std::span(instruction.operands).subspan(1);
    const bool derives = std::any_of(sources.begin(), sources.end(), [&](const ir::Operand& each) {
      return each.shape != ir::Operand::Shape::Address && has_any(derived_, each);
    });
    const bool compares_order =
        instruction.op() == Op::Setp &&
        instruction.modifiers.pick({isa::Mod::Eq, isa::Mod::Ne}) == isa::Mod::None;
    for (const ir::Operand& source : sources) {
      if (derives && compares_order && source.atom.is_register())
        rivals_.insert(key_of(source.atom));
    }
    for (const ir::Atom& result : instruction.operands[0].atoms()) {
      if (derives) {
        derived_.insert(key_of(result));
      } else if (!instruction.guard) {
        derived_.erase(key_of(result));
      }
    }
  }

  Place place_;
  std::set<Key> derived_;
  std::set<Key> rivals_;  ///< what it has been found larger or smaller than
  bool steers_ = false;
};

}  // namespace

std::set<const ir::Instruction*> find_split_updates(const ir::Function& function) {
  const std::span<const ir::Statement> body = function.body;
  std::map<const ir::Instruction*, Place> stores;
  std::set<Place> polled;
  std::vector<std::size_t> labels_above;  // their places
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (std::holds_alternative<ir::Label>(body[i])) labels_above.push_back(i);
    const auto* load = std::get_if<ir::Instruction>(&body[i]);
    if (load == nullptr || !is_strong(*load, Op::Ld)) continue;
    Follower follower(*load);
    for (std::size_t j = i + 1; j < std::min(body.size(), i + kMostStatements); ++j) {
      const auto* next = std::get_if<ir::Instruction>(&body[j]);
      if (next == nullptr) continue;
      if (follower.is_completed_by(*next)) {
        stores.emplace(next, follower.place());
        break;
      }
      const u32 label = next->op() == Op::Bra ? next->operands[0].atom.index : UINT32_MAX;
      if (label >= labels_above.size() || !follower.steers()) continue;
      const std::size_t top = std::max(labels_above[label], i - std::min(i, kMostStatements));
      if (!stores_to(follower.place(), body.subspan(top, j - top))) polled.insert(follower.place());
    }
  }
  std::set<const ir::Instruction*> updates;
  for (const auto& [store, place] : stores) {
    if (!polled.contains(place)) updates.insert(store);
  }
  return updates;
}

}  // namespace ptxgen::validator

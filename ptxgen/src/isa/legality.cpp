// Holds each instruction against the table, and against the module around it.
#include <fmt/format.h>

#include <algorithm>

#include "isa/faults.hpp"
#include "isa/table.hpp"

namespace ptxgen::isa {
namespace {

using ir::Atom;
using Kind = Fault::Kind;
using Role = OperandRule::Role;
using Complaint = std::optional<std::string>;

/// Formals are numbered in the order written.
bool is_among(const Atom& symbol, const std::vector<Atom>& formals) {
  const auto is_alike = [&](const Atom& formal) { return formal.kind == symbol.kind; };
  const auto first = std::find_if(formals.begin(), formals.end(), is_alike);
  return first != formals.end() && first->index <= symbol.index &&
         symbol.index <= std::find_if(formals.rbegin(), formals.rend(), is_alike)->index;
}

class Checker {
 public:
  Checker(const ir::Module& module, const ir::Function& function)
      : module_(module), function_(function) {}

  std::optional<Fault> check(const ir::Instruction& instruction) const {
    if (instruction.form == nullptr) return diagnose(instruction, function_, module_);
    const auto fault = [&](Kind kind, const std::string& complaint) {
      return Fault{kind, {}, fmt::format("{}: {}", instruction.mnemonic(), complaint)};
    };
    if (const Complaint complaint = find_modifier_fault(instruction.op(), instruction.modifiers))
      return fault(Kind::InvalidInstruction, *complaint);
    if (const Complaint complaint = find_refused_operand(instruction, function_))
      return fault(Kind::InvalidOperand, *complaint);
    if (instruction.op() == Op::Call) {
      if (std::optional<Fault> found = find_call_fault(instruction, function_, module_))
        return found;
    } else if (const Complaint complaint = find_reference_fault(instruction)) {
      return fault(Kind::InvalidOperand, *complaint);
    }
    // This comes last, since an instruction that is only unavailable goes on to be analysed.
    const Complaint lack = needs_of(instruction).find_lack(module_.version, module_.target);
    if (!lack) return std::nullopt;
    return Fault{Kind::Unavailable,
                 {},
                 fmt::format("{} {}, and this is .version {} for {}", instruction.mnemonic(), *lack,
                             module_.version.text(), module_.target.name())};
  }

 private:
  /// Of what the operands name.
  Complaint find_reference_fault(const ir::Instruction& instruction) const {
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      if (instruction.form->operands[i].role != Role::Address) continue;
      if (Complaint complaint = find_address_fault(instruction, i)) return complaint;
    }
    if (instruction.op() == Op::BrxIdx) {
      const Atom& list = instruction.operands[1].atom;
      if (list.kind != Atom::Kind::Targets ||
          function_.target_lists[list.index].kind != ir::TargetList::Kind::Branches)
        return "operand 2 must name a .branchtargets list";
    }
    if ((instruction.op() == Op::MbarrierArrive || instruction.op() == Op::MbarrierArriveDrop) &&
        is_cluster_address(instruction, 1) && instruction.operands[0].atom.kind != Atom::Kind::Sink)
      return "with .shared::cluster, the result must be '_'";
    if (instruction.op() == Op::Cvta) {
      if (instruction.modifiers.has(Mod::U32) && has_only_wide_addresses()) return wide_addresses();
      const Atom& source = instruction.operands[1].atom;
      if (source.is_symbol() && instruction.modifiers.has(Mod::To))
        return "operand 2 must be a register";
      if (source.is_symbol()) return find_space_fault(source, instruction.modifiers.space());
    }
    return std::nullopt;
  }

  bool has_only_wide_addresses() const { return module_.target.sm >= 90; }
  static std::string wide_addresses() {
    return "a global or generic address has 64 bits on sm_90 and later";
  }

  Complaint find_space_fault(const Atom& symbol, Space space) const {
    const ir::Variable* variable = module_.variable(function_, symbol);
    if (variable == nullptr)
      return space == Space::Generic || space == Space::Global ? Complaint()
                                                               : "a function is not a variable";
    if (variable->space == space || (space == Space::Generic && variable->space != Space::Param))
      return std::nullopt;
    // A function's own parameters can also be reached as local memory.
    if (variable->space == Space::Param && !function_.is_entry &&
        (space == Space::Local || space == Space::Generic))
      return std::nullopt;
    return fmt::format("'{}' is .{}, not {}{}", variable->name, name_of(variable->space),
                       space == Space::Generic ? "" : ".", name_of(space));
  }

  Complaint find_address_fault(const ir::Instruction& instruction, std::size_t operand) const {
    const Atom& base = instruction.operands[operand].atom;
    const Space space = operand_space(instruction, operand);
    if (base.kind == Atom::Kind::Special) return std::nullopt;
    if (base.is_literal())
      return space == Space::Local ? Complaint() : "only a .local address can be a constant";
    if (base.is_register()) {
      const bool is_narrow = (space == Space::Global || space == Space::Generic) &&
                             size_of(function_.type_of(base)) == 4;
      const bool is_plain = instruction.op() == Op::Ld || instruction.op() == Op::St;
      return is_narrow && is_plain && has_only_wide_addresses() ? wide_addresses() : Complaint();
    }
    if (instruction.form->operands[operand].purpose == Purpose::TensorMap) return std::nullopt;
    if (space == Space::Param && instruction.op() == Op::St && is_among(base, function_.parameters))
      return "a function cannot write to its own parameter";
    if (space == Space::Param && instruction.op() == Op::Ld && is_among(base, function_.results))
      return "a function cannot read its own result";
    return find_space_fault(base, space);
  }

  const ir::Module& module_;
  const ir::Function& function_;
};

/// A function's `tcgen05` instructions are all for one block, or all for a pair. `first` is the
/// group of those so far.
std::optional<Fault> check_group(const ir::Instruction& instruction, Mod& first) {
  const Mod own = instruction.modifiers.pick({Mod::CtaGroup1, Mod::CtaGroup2});
  if (!is_tcgen05(instruction.op()) || own == Mod::None) return std::nullopt;
  if (first == Mod::None) first = own;
  if (own == first) return std::nullopt;
  return Fault{.kind = Kind::InvalidInstruction,
               .message = fmt::format("{}: a kernel cannot mix .{} with .{}",
                                      instruction.mnemonic(), name_of(own), name_of(first))};
}

}  // namespace

std::vector<Fault> find_faults(const ir::Module& module) {
  std::vector<Fault> faults;
  find_declaration_faults(module, faults);
  for (const ir::Item& item : module.items) {
    const auto* function = std::get_if<ir::Function>(&item);
    if (function == nullptr) continue;
    const Checker checker(module, *function);
    std::size_t invalid = 0;
    Mod group = Mod::None;
    for (const ir::Instruction& instruction : function->instructions()) {
      std::optional<Fault> fault = checker.check(instruction);
      if (!fault) fault = check_group(instruction, group);
      if (!fault) continue;
      fault->origin = instruction.origin;
      fault->function = function;
      invalid += fault->kind != Kind::Unknown && fault->kind != Kind::Unavailable ? 1U : 0U;
      faults.push_back(std::move(*fault));
      if (invalid == kMaxInvalidInstructions) break;
    }
  }
  std::stable_sort(faults.begin(), faults.end(),
                   [](const Fault& a, const Fault& b) { return a.origin.line < b.origin.line; });
  return faults;
}

}  // namespace ptxgen::isa

// Holds a call against the signature of what it calls.
#include <fmt/format.h>

#include "isa/faults.hpp"
#include "isa/table.hpp"

namespace ptxgen::isa {
namespace {

using ir::Atom;
using Complaint = std::optional<std::string>;

/// A formal or an actual as a variable. A register has the space Generic.
ir::Variable as_variable(const Atom& atom, const ir::Function& function, const ir::Module& module) {
  if (atom.is_register())
    return {.name = {}, .space = Space::Generic, .type = function.type_of(atom)};
  const ir::Variable* variable = module.variable(function, atom);
  if (variable == nullptr) return {.name = {}, .space = Space::Generic, .type = Type::B64};
  return {.name = {},
          .space = variable->space,
          .type = variable->type,
          .align = variable->align,
          .count = variable->count};
}

std::string describe(const ir::Variable& value) {
  if (!value.count) return fmt::format(".{}", ptxgen::name_of(value.type));
  return fmt::format(".align {} .{}[{}]", value.alignment(), ptxgen::name_of(value.type),
                     *value.count);
}

class CallChecker {
 public:
  CallChecker(const ir::Instruction& call, const ir::Function& caller, const ir::Module& module)
      : call_(parts_of_call(call)), caller_(caller), module_(module) {}

  Complaint find_callee_fault() const {
    if (call_.callee.is_register()) {
      const bool has_targets = call_.targets.kind == Atom::Kind::Targets
                                   ? list().kind != ir::TargetList::Kind::Branches
                                   : call_.targets.is_symbol();
      return has_targets ? Complaint()
                         : "an indirect call needs a .callprototype or a list of functions";
    }
    const ir::Function* callee = module_.function(call_.callee);
    if (callee == nullptr || callee->is_entry) return "only a .func or a register can be called";
    return call_.targets ? "a direct call takes no prototype or list" : Complaint();
  }

  Complaint find_signature_fault() const {
    if (const ir::Function* callee = module_.function(call_.callee)) return against(*callee);
    if (call_.targets.kind != Atom::Kind::Targets) return std::nullopt;
    if (list().kind == ir::TargetList::Kind::Prototype)
      return against(list().name, list().results, list().parameters);
    for (const Atom& target : list().targets) {
      if (Complaint complaint = against(*module_.function(target))) return complaint;
    }
    return std::nullopt;
  }

 private:
  const ir::TargetList& list() const { return caller_.target_lists[call_.targets.index]; }

  Complaint against(const ir::Function& callee) const {
    if (callee.is_damaged) return std::nullopt;
    const auto variables = [&](const std::vector<Atom>& formals) {
      std::vector<ir::Variable> all;
      all.reserve(formals.size());
      for (const Atom& formal : formals) all.push_back(as_variable(formal, callee, module_));
      return all;
    };
    return against(callee.name, variables(callee.results), variables(callee.parameters));
  }

  Complaint against(std::string_view name, std::span<const ir::Variable> results,
                    std::span<const ir::Variable> parameters) const {
    // An array of no size comes last, and may be left out.
    if (parameters.size() == call_.arguments.size() + 1 && parameters.back().count == 0)
      parameters = parameters.first(call_.arguments.size());
    if (Complaint complaint = compare(name, "result", call_.results, results)) return complaint;
    return compare(name, "argument", call_.arguments, parameters);
  }

  Complaint compare(std::string_view name, std::string_view what, std::span<const Atom> actuals,
                    std::span<const ir::Variable> formals) const {
    if (actuals.size() != formals.size()) {
      return fmt::format("'{}' has {} {}{}, and the call has {}", name, formals.size(), what,
                         formals.size() == 1 ? "" : "s", actuals.size());
    }
    for (std::size_t i = 0; i < actuals.size(); ++i) {
      if (!fits(actuals[i], formals[i]))
        return fmt::format("{} {} of '{}' must be {}", what, i + 1, name, describe(formals[i]));
    }
    return std::nullopt;
  }

  bool fits(const Atom& atom, const ir::Variable& formal) const {
    if (atom.kind == Atom::Kind::Sink) return true;
    if (atom.is_literal())
      return is_untyped(formal.type) || is_float(formal.type) == (atom.kind != Atom::Kind::Integer);
    const ir::Variable actual = as_variable(atom, caller_, module_);
    if (actual.space != Space::Generic && actual.space != Space::Param) return true;
    if (!formal.count && !actual.count) return register_fits(actual.type, formal.type);
    return formal.count == 0 || (formal.count && actual.bytes() == formal.bytes() &&
                                 actual.alignment() == formal.alignment());
  }

  Call call_;
  const ir::Function& caller_;
  const ir::Module& module_;
};

}  // namespace

std::optional<Fault> find_call_fault(const ir::Instruction& call, const ir::Function& caller,
                                     const ir::Module& module) {
  const CallChecker checker(call, caller, module);
  if (const Complaint complaint = checker.find_callee_fault())
    return Fault{Fault::Kind::InvalidOperand, {}, *complaint};
  if (const Complaint complaint = checker.find_signature_fault())
    return Fault{Fault::Kind::InvalidDeclaration, {}, *complaint};
  return std::nullopt;
}

}  // namespace ptxgen::isa

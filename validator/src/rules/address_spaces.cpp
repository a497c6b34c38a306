// Addresses that are used in a state space that they do not belong to.
#include <fmt/format.h>

#include "rules/checks.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;

Space first_of(u8 spaces) { return static_cast<Space>(std::countr_zero(spaces)); }

std::string describe(const Provenance& origin) {
  if (origin.offsets != 0)
    return fmt::format("an offset into .{} memory", isa::name_of(first_of(origin.offsets)));
  if (origin.generics == 0) return "a pointer parameter";
  const Space space = first_of(origin.generics);
  return space == Space::Global
             ? "a global address"
             : fmt::format("a generic address of .{} memory", isa::name_of(space));
}

/// Whether none of the things that an address may be belongs in a space.
bool is_foreign_to(Space space, const Provenance& origin) {
  if (!origin.is_address()) return false;
  // Where a loaded value or a parameter is mixed in, that may be the true pointer.
  const bool may_be_pointer = origin.is_parameter || origin.is_unknown;
  if (space == Space::Generic) return origin.generics == 0 && !may_be_pointer;
  if (space == Space::Global) return !origin.may_point_into(space) && !may_be_pointer;
  return (origin.offsets & Provenance::bit_of(space)) == 0;
}

std::string remedy_for(Space space, const Provenance& origin) {
  if (space == Space::Generic)
    return fmt::format("convert it with cvta.{0}, or add .{0} to the instruction",
                       isa::name_of(first_of(origin.offsets)));
  if ((origin.generics & Provenance::bit_of(space)) != 0 || !origin.is_address())
    return fmt::format("convert it with cvta.to.{0}, or drop .{0} from the instruction",
                       isa::name_of(space));
  return fmt::format("access it as .{}", isa::name_of(first_of(origin.offsets | origin.generics)));
}

class Checker {
 public:
  Checker(const Facts& facts, Findings& out) : facts_(facts), out_(out) {}

  void check(const Step& step) {
    for (const Address& address : step.addresses) check_access(step, address);
    if (step.op() != Op::Cvta) return;
    const Space space =
        step.has(isa::Mod::To) ? Space::Generic : step.instruction->modifiers.space();
    if (const Provenance& origin = facts_.provenance(step.in[0]); is_foreign_to(space, origin)) {
      report(step, step.in[0], rule::kWrongAddressSpace, Severity::Error,
             fmt::format("{} is given {}", step.instruction->mnemonic(), describe(origin)),
             "cvta makes a generic address of an offset, and cvta.to does the reverse");
    }
  }

 private:
  void check_access(const Step& step, const Address& address) {
    const Register& base = facts_.program.registers[address.base.reg];
    // A variable's name may stand in any access; the assembler converts or refuses it.
    if (base.kind != Register::Kind::Variable) return;
    if (step.op() == Op::Tcgen05Commit && !step.has(isa::Mod::SharedCluster)) return;
    const Provenance& origin = facts_.provenance(address.base);
    const bool is_wide_shared = address.space == Space::Shared && size_of(base.type) == 8 &&
                                facts_.module.address_size == 64;
    const bool is_bare_parameter =
        origin.is_parameter && !origin.is_address() && !origin.is_unknown;
    if (is_foreign_to(address.space, origin) || (is_wide_shared && is_bare_parameter)) {
      const bool is_generic = origin.offsets == 0;
      report(
          step, address.base,
          is_wide_shared && is_generic ? rule::kSharedU64Address : rule::kWrongAddressSpace,
          Severity::Error,
          fmt::format("this {} access is given {}", isa::name_of(address.space), describe(origin)),
          remedy_for(address.space, origin));
    } else if (is_wide_shared) {
      report(step, address.base, rule::kSharedU64Address, Severity::Warning,
             fmt::format("this shared access is addressed through the 64-bit {}", base.name()),
             "an offset into shared memory fits a 32-bit register");
    }
  }

  /// The step that gave an address its kind, if one did.
  const Step* maker_of(u32 node) const {
    constexpr std::size_t kLongestChain = 256;
    std::set<u32> seen;
    const Step* maker = nullptr;
    while (seen.insert(node).second) {
      if (seen.size() > kLongestChain) return nullptr;
      if (const Step* step = facts_.graph.step(node)) maker = step;
      if (maker != nullptr && (maker->op() == Op::Cvta || maker->op() == Op::Ld)) break;
      const bool is_address = facts_.provenances[node].is_address();
      for (const u32 input : facts_.graph.inputs(node)) {
        const Provenance& origin = facts_.provenances[input];
        if (is_address ? origin.is_address() : origin.is_parameter) node = input;
      }
    }
    return maker;
  }

  void report(const Step& step, const Operand& operand, std::string_view rule, Severity severity,
              const std::string& message, const std::string& remedy) {
    Draft draft{rule, severity, step.instruction->origin, message};
    if (const Step* maker = severity == Severity::Error ? maker_of(operand.node) : nullptr)
      draft.notes.push_back({"the address comes from here", maker->instruction->origin});
    draft.notes.push_back({remedy});
    out_.add_sparingly(draft, *facts_.program.function);
  }

  const Facts& facts_;
  Findings& out_;
};

}  // namespace

void check_address_spaces(const Facts& facts, Findings& out) {
  Checker checker(facts, out);
  for (const Step& step : facts.program.steps) checker.check(step);
}

void check_local_memory(const Facts& facts, Findings& out) {
  for (const Object& object : facts.program.objects) {
    if (object.space() != Space::Local) continue;
    return out.add({rule::kLocalMemory, Severity::Note, object.variable->origin,
                    fmt::format("{} keeps {} bytes for each thread in local memory",
                                facts.program.function->name, facts.program.local_bytes)});
  }
}

}  // namespace ptxgen::validator

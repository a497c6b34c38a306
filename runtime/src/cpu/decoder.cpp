#include "cpu/decoder.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

#include "cpu/slots.hpp"
#include "cpu/specials.hpp"
#include "cpu/steps/steps.hpp"
#include "isa/table.hpp"
#include "launch/limits.hpp"

namespace ptxgen::cpu {
namespace {

using ir::Atom;
using isa::Op;
using Role = isa::OperandRule::Role;

constexpr u64 kMaxLocalBytes = u64{512} * 1024;
constexpr u64 kMaxParameterBytes = 32764;
/// Triton declares less, but its swizzles rely on this.
constexpr u64 kDynamicSharedAlignment = 1024;

class Decoder {
 public:
  Decoder(const Module& module, const ir::Function& function, const ModuleData& data,
          const Simd& simd)
      : module_(module),
        function_(function),
        data_(data),
        simd_(simd),
        parameters_(ir::parameter_layout(function)),
        shared_(ir::frame_layout(module.ir(), function, Space::Shared)),
        local_(ir::frame_layout(module.ir(), function, Space::Local)) {}

  Code decode() && {
    check_sizes();
    for (const ir::Instruction& instruction : function_.instructions()) check(instruction);
    code_.static_shared_bytes = shared_.bytes;
    code_.local_bytes = round_up<u64>(local_.bytes, 16);

    Slots slots(function_, code_);
    std::vector<u32> label_steps(function_.labels.size());
    for (const ir::Statement& statement : function_.body) {
      if (const auto* label = std::get_if<ir::Label>(&statement)) {
        label_steps[label->index] = static_cast<u32>(code_.steps.size());
      } else if (const auto* instruction = std::get_if<ir::Instruction>(&statement)) {
        code_.steps.push_back(decode(*instruction, slots));
      }
    }
    code_.steps.emplace_back().flow = Step::Flow::Exit;
    for (Step& step : code_.steps) {
      if (step.flow == Step::Flow::Branch) step.number = label_steps[step.number];
    }
    return std::move(code_);
  }

 private:
  std::string located(const ir::Instruction& instruction, std::string_view reason) const {
    return fmt::format("{}:{}:{}: {}", module_.name(), instruction.origin.line,
                       instruction.origin.column, reason);
  }
  [[noreturn]] void reject(std::string log) const {
    throw JitError(fmt::format("cpu cannot load {}", module_.name()), std::move(log));
  }
  [[noreturn]] void lack(const ir::Instruction& instruction, std::string_view what) const {
    throw Unsupported(
        located(instruction, fmt::format("the interpreter does not support {}", what)));
  }

  void check_sizes() const {
    const auto check = [&](u64 bytes, u64 limit, std::string_view what) {
      if (bytes > limit)
        reject(fmt::format("{} has {} bytes of {}, and the limit is {}", function_.name, bytes,
                           what, limit));
    };
    check(parameters_.bytes, kMaxParameterBytes, "parameters");
    check(local_.bytes, kMaxLocalBytes, "local memory");
    const Target target = module_.target();
    check(shared_.bytes,
          target.reach == Target::Reach::Exact ? target.shared_bytes_per_block()
                                               : kMaxStaticSharedBytes,
          "static shared memory");
  }

  void check(const ir::Instruction& instruction) const {
    if (instruction.form == nullptr) {
      lack(instruction,
           fmt::format("{} with {} operands", instruction.mnemonic(), instruction.operands.size()));
    }
    if (const auto fault = isa::find_operand_fault(instruction, function_)) {
      reject(located(instruction, fmt::format("{}: {}", instruction.mnemonic(), *fault)));
    }
    const isa::Needs needs = isa::needs_of(instruction);
    if (needs.sm > module_.target().sm)
      reject(located(instruction,
                     fmt::format("{} needs .target sm_{}", instruction.mnemonic(), needs.sm)));
    if (needs.ptx > module_.version())
      reject(located(instruction, fmt::format("{} needs .version {}", instruction.mnemonic(),
                                              needs.ptx.text())));
  }

  /// A symbol's address in its own space.
  u64 address_of(const ir::Instruction& instruction, const Atom& symbol) {
    const ir::Variable* variable = module_.ir().variable(function_, symbol);
    if (variable == nullptr) lack(instruction, "the address of a function");
    if (variable->is_dynamic_shared()) {
      code_.static_shared_bytes = round_up(shared_.bytes, kDynamicSharedAlignment);
      return code_.static_shared_bytes + symbol.value;
    }
    for (const ir::Layout* layout : {&parameters_, &shared_, &local_}) {
      if (const auto found = layout->offsets.find(variable); found != layout->offsets.end())
        return found->second + symbol.value;
    }
    if (const std::optional<u64> address = data_.address_of(*variable))
      return *address + symbol.value;
    lack(instruction,
         fmt::format(
             "'{}', which is external, a call's parameter, or a function's own .global or .const",
             variable->name));
  }

  Slot slot_of(const ir::Instruction& instruction, const Atom& atom, Type type, Slots& slots) {
    if (atom.is_register()) return slots.of_register(atom);
    if (atom.kind == Atom::Kind::Sink) return slots.sink(type);
    if (atom.kind == Atom::Kind::Special) {
      const auto special = static_cast<isa::Special>(atom.index);
      if (!is_implemented(special) || type == Type::Pred)
        lack(instruction, isa::info_of(special).name);
      return slots.of_special(special, atom.value);
    }
    const u64 bits =
        atom.is_literal() ? isa::literal_bits(atom, type) : address_of(instruction, atom);
    return slots.of_constant(bits, type, instruction.op() == Op::Mma);
  }

  Address decode_address(const ir::Instruction& instruction, const ir::Operand& operand,
                         Space space, Slots& slots) {
    Address address{slot_of(instruction, operand.atom, Type::U64, slots), space,
                    static_cast<u64>(operand.offset)};
    if (operand.atom.is_symbol()) {
      const ir::Variable& variable = *module_.ir().variable(function_, operand.atom);
      if (space != Space::Generic && space != variable.space) {
        reject(
            located(instruction, fmt::format("'{}' is .{}, not .{}", variable.name,
                                             isa::name_of(variable.space), isa::name_of(space))));
      }
      address.space = variable.space;
    }
    return address;
  }

  Step decode(const ir::Instruction& instruction, Slots& slots) {
    Step step;
    step.instruction = &instruction;
    step.operation = {instruction.op(), instruction.modifiers};
    if (instruction.guard) step.guard = slots.of_register(instruction.guard);
    std::size_t addresses = 0;
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
      const ir::Operand& operand = instruction.operands[i];
      const Role role = instruction.form->operands[i].role;
      if (role == Role::Address) {
        const Space space = instruction.modifiers.space(static_cast<int>(addresses));
        step.addresses.at(addresses++) = decode_address(instruction, operand, space, slots);
      } else if (role == Role::Label) {
        step.number = operand.atoms()[0].index;
      } else if (role == Role::Literal && instruction.form->effects != isa::Effect::None) {
        step.number = static_cast<u32>(operand.atoms()[0].value);
      } else {
        std::vector<Slot>& list = role == Role::Out ? step.out : step.in;
        for (const Atom& atom : operand.atoms())
          list.push_back(slot_of(instruction, atom, isa::operand_type(instruction, i), slots));
        if (operand.second) list.push_back(slot_of(instruction, operand.second, Type::Pred, slots));
      }
    }
    if (instruction.op() == Op::Cvta) rewrite_as_addition(step, slots);
    slots.finish(instruction);
    implement(step, simd_);
    return step;
  }

  static void rewrite_as_addition(Step& step, Slots& slots) {
    const u64 window = window_of(step.instruction->modifiers.space());
    step.in.push_back(
        slots.of_constant(step.operation.variant == isa::Mod::To ? 0 - window : window, Type::U64));
    step.operation = {Op::Add, {isa::Mod::U64}};
  }

  const Module& module_;
  const ir::Function& function_;
  const ModuleData& data_;
  const Simd& simd_;
  ir::Layout parameters_;
  ir::Layout shared_;
  ir::Layout local_;
  Code code_;
};

}  // namespace

std::vector<Code> decode(const Module& module, const ModuleData& data, const Simd& simd) {
  if (module.ir().address_size != 64)
    throw Unsupported(fmt::format("{}: the interpreter needs .address_size 64", module.name()));
  if (const Version first = module.target().first_version(); module.version() < first) {
    throw JitError(fmt::format("cpu cannot load {}", module.name()),
                   fmt::format("{} needs .version {}", module.target().name(), first.text()));
  }
  std::vector<Code> entries;
  for (const ir::Item& item : module.ir().items) {
    const auto* function = std::get_if<ir::Function>(&item);
    if (function != nullptr && function->is_entry && function->has_body)
      entries.push_back(Decoder(module, *function, data, simd).decode());
  }
  return entries;
}

}  // namespace ptxgen::cpu

#include "flow/program.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <unordered_map>

#include "launch/addresses.hpp"

namespace ptxgen::validator {
namespace {

using ir::Atom;
using isa::Effect;
using isa::Op;
using Role = isa::OperandRule::Role;

/// Past either, a call stays a call.
constexpr std::size_t kMaxInlinedSize = 200'000;
constexpr std::size_t kMaxCallDepth = 32;

/// What inlining a function costs, which is something even if it is empty.
std::size_t cost_of(const ir::Function& function) {
  return 1 + function.body.size() + function.variables.size() + function.parameters.size();
}

/// One inlined copy of a function.
struct Frame {
  const ir::Function& function;
  const Frame* caller = nullptr;
  std::size_t depth = 0;
  bool has_called = false;
  std::unordered_map<u64, u32> registers{};
  std::unordered_map<const ir::Variable*, u32> locals{};
  /// A `.param` variable of a call is split into registers, one for each offset that is stored to.
  /// A formal shares those of its argument.
  std::unordered_map<const ir::Variable*, std::shared_ptr<std::map<u64, u32>>> pieces{};

  std::map<u64, u32>& pieces_of(const ir::Variable* variable) {
    auto& shared = pieces[variable];
    if (!shared) shared = std::make_shared<std::map<u64, u32>>();
    return *shared;
  }
};

class Flattener {
 public:
  Flattener(const ir::Module& module, const FunctionSet& unsound, Program& program)
      : module_(module), unsound_(unsound), program_(program) {}

  void flatten() {
    const ir::Function& root = *program_.function;
    program_.steps.reserve(root.body.size() + 2);
    Frame frame{root};
    static const ir::Instruction kBoundary{};
    // The first step stands for whoever gave the function its `.reg` parameters.
    Step& entry = add(kBoundary, Op::Unknown);
    for (const Atom& formal : root.parameters) {
      if (formal.is_register()) entry.out.push_back(operand_of(formal, Type::B32, frame).reg);
      if (formal.is_symbol()) root_formals_.insert(variable_of(formal, frame));
    }
    add_body(frame);
    add(kBoundary, Op::Exit).effects = Effect::ControlFlow;
    place_shared_objects();
  }

 private:
  u32 next_step() const { return static_cast<u32>(program_.steps.size()); }

  Step& add(const ir::Instruction& instruction, Op op, Type type = Type::B64) {
    Step& step = program_.steps.emplace_back();
    step.instruction = &instruction;
    step.operation.op = op;
    step.operation.type = step.operation.source = type;
    return step;
  }

  u32 add_register(const Register& reg) {
    program_.registers.push_back(reg);
    return static_cast<u32>(program_.registers.size() - 1);
  }

  Operand fixed(Register::Kind kind, u32 index, u64 value) {
    const auto [place, is_new] = fixed_.try_emplace({kind, index, value});
    if (is_new) place->second = add_register({kind, Type::B64, index, value});
    return {place->second};
  }
  Operand constant(u64 bits) { return fixed(Register::Kind::Constant, 0, bits); }

  u32 object_of(const ir::Variable& variable, Frame& frame) {
    const bool is_local = variable.space == Space::Local;
    const auto [place, is_new] =
        (is_local ? frame.locals : objects_).try_emplace(&variable, program_.objects.size());
    if (!is_new) return place->second;
    Object& object = program_.objects.emplace_back(Object{&variable});
    object.is_passed = variable.space == Space::Param && !frame.function.is_entry;
    if (is_local) {
      object.offset = round_up(local_top_, variable.alignment());
      local_top_ = object.offset + variable.bytes();
      program_.local_bytes = std::max(program_.local_bytes, local_top_);
    }
    return place->second;
  }

  Operand operand_of(const Atom& atom, Type type, Frame& frame) {
    Operand operand;
    if (atom.is_register()) {
      const auto [place, is_new] = frame.registers.try_emplace(u64{atom.index} << 32 | atom.value);
      const ir::Registers& declared = frame.function.registers[atom.index];
      if (is_new)
        place->second =
            add_register({Register::Kind::Variable, declared.type, 0, atom.value, &declared});
      operand.reg = place->second;
    } else if (atom.kind == Atom::Kind::Sink) {
      operand.reg = add_register({});
    } else if (atom.kind == Atom::Kind::Special) {
      operand = fixed(Register::Kind::Special, atom.index, atom.value);
    } else if (const ir::Variable* variable = variable_of(atom, frame)) {
      operand = fixed(Register::Kind::Symbol, object_of(*variable, frame), atom.value);
    } else {
      // The address of a function only has to differ from null.
      operand = constant(atom.is_literal() ? isa::literal_bits(atom, type) : u64{atom.index} + 1);
    }
    // The sign on an operand of vmad is a part of its operation.
    operand.negated = atom.negated && type == Type::Pred;
    return operand;
  }

  const ir::Variable* variable_of(const Atom& atom, const Frame& frame) const {
    return atom.is_symbol() ? module_.variable(frame.function, atom) : nullptr;
  }

  void add_body(Frame& frame) {
    // Until the end, targets are labels; the one past the last stands for the return.
    std::vector<u32> places(frame.function.labels.size() + 1);
    std::vector<u32> branches;
    for (const ir::Statement& statement : frame.function.body) {
      if (const auto* label = std::get_if<ir::Label>(&statement))
        places[label->index] = next_step();
      const auto* instruction = std::get_if<ir::Instruction>(&statement);
      if (instruction == nullptr) continue;
      if (instruction->form == nullptr) {
        add_opaque(*instruction, frame);
      } else if (instruction->op() == Op::Call) {
        add_call(*instruction, frame);
      } else if (!add_parameter_access(*instruction, frame)) {
        if (!add_plain(*instruction, frame).targets.empty()) branches.push_back(next_step() - 1);
      }
    }
    places.back() = next_step();
    for (const u32 branch : branches) {
      for (u32& target : program_.steps[branch].targets) target = places[target];
    }
  }

  Step& add_guarded(const ir::Instruction& instruction, Op op, Frame& frame) {
    Step& step = add(instruction, op);
    if (instruction.guard) step.guard = operand_of(instruction.guard, Type::Pred, frame);
    return step;
  }

  Step& add_plain(const ir::Instruction& instruction, Frame& frame) {
    Step& step = add_guarded(instruction, instruction.op(), frame);
    step.operation = {instruction.op(), instruction.modifiers, instruction.operands};
    step.effects = instruction.form->effects;
    step.memory = memory_effects_of(instruction);
    for (std::size_t i = 0; i < instruction.operands.size(); ++i) add_operand(step, i, frame);
    const bool reads_carry = includes(step.effects, Effect::ReadsCarry);
    const bool writes_carry = includes(step.effects, Effect::WritesCarry);
    if ((reads_carry || writes_carry) && !carry_) carry_ = {add_register({.type = Type::Pred})};
    if (reads_carry) step.in.push_back(carry_);
    if (writes_carry) step.out.push_back(carry_.reg);
    if (step.op() == Op::Ret) {
      step.operation.op = Op::Bra;
      step.targets.push_back(static_cast<u32>(frame.function.labels.size()));
    }
    return step;
  }

  void add_operand(Step& step, std::size_t i, Frame& frame) {
    const ir::Instruction& instruction = *step.instruction;
    const ir::Operand& operand = instruction.operands[i];
    const isa::OperandRule& rule = instruction.form->operands[i];
    const auto source = [&](const Atom& atom, Type type) {
      Operand result = operand_of(atom, type, frame);
      result.purpose = rule.purpose;
      return result;
    };
    if (rule.role == Role::Address) {
      // Triton gives a commit's generic address only the offset, which is all that a GPU reads.
      const bool commits = instruction.op() == Op::Tcgen05Commit;
      const Space space = commits ? Space::Shared : isa::operand_space(instruction, i);
      step.addresses.push_back(
          {source(operand.atom, Type::U64), static_cast<u64>(operand.offset), space,
           commits || space == Space::Generic || isa::is_cluster_address(instruction, i)});
      for (const Atom& atom : operand.elements) step.in.push_back(source(atom, Type::S32));
    } else if (rule.role == Role::Label) {
      step.targets.push_back(operand.atom.index);
    } else if (rule.role == Role::Targets) {
      for (const Atom& label : frame.function.target_lists[operand.atom.index].targets)
        step.targets.push_back(label.index);
    } else {
      const Type type = isa::operand_type(instruction, i);
      for (const Atom& atom : operand.atoms()) {
        if (rule.is_read()) step.in.push_back(source(atom, type));
        if (rule.is_written()) step.out.push_back(source(atom, type).reg);
      }
      if (operand.second) step.out.push_back(source(operand.second, Type::Pred).reg);
    }
  }

  /// By PTX's convention, only the first operand is written, and then not if it is an address.
  void add_opaque(const ir::Instruction& instruction, Frame& frame) {
    Step& step = add_guarded(instruction, Op::Unknown, frame);
    if (instruction.operands.empty()) return;
    const ir::Operand& first = instruction.operands.front();
    if (first.shape == ir::Operand::Shape::Address) return;
    add_results(step, first.atoms(), frame);
    add_results(step, {&first.second, 1}, frame);
  }

  void add_results(Step& step, std::span<const Atom> atoms, Frame& frame) {
    for (const Atom& atom : atoms) {
      if (atom.is_register()) step.out.push_back(operand_of(atom, Type::B32, frame).reg);
    }
  }

  // Calls.

  /// Turns `ld.param` and `st.param` into moves, unless they are of the root's own parameters.
  bool add_parameter_access(const ir::Instruction& instruction, Frame& frame) {
    const bool loads = instruction.op() == Op::Ld;
    if ((!loads && instruction.op() != Op::St) || instruction.modifiers.space() != Space::Param)
      return false;
    const ir::Operand& address = instruction.operands[loads ? 1 : 0];
    const ir::Variable* variable = variable_of(address.atom, frame);
    if (variable == nullptr || root_formals_.contains(variable)) return false;

    const Type type = instruction.modifiers.type().value();
    auto offset = static_cast<u64>(address.offset);
    for (const Atom& atom : instruction.operands[loads ? 0 : 1].atoms()) {
      const Operand value = operand_of(atom, type, frame);
      Step& move = add_guarded(instruction, Op::Mov, frame);
      move.operation.type = move.operation.source = type;
      loads ? read_piece(move, value.reg, frame.pieces_of(variable), offset)
            : write_piece(move, value, frame.pieces_of(variable), offset);
      offset += static_cast<u64>(size_of(type));
    }
    return true;
  }

  void write_piece(Step& move, Operand value, std::map<u64, u32>& pieces, u64 offset) {
    const auto [place, is_new] = pieces.try_emplace(offset);
    if (is_new) place->second = add_register({.type = move.operation.type});
    move.in.push_back(value);
    move.out.push_back(place->second);
  }

  /// A piece that was stored in another way gives an unknown value.
  void read_piece(Step& move, u32 result, const std::map<u64, u32>& pieces, u64 offset) {
    move.out.push_back(result);
    const auto piece = pieces.find(offset);
    if (piece != pieces.end() &&
        size_of(program_.registers[piece->second].type) >= size_of(move.operation.type)) {
      move.in.push_back({piece->second});
    } else {
      move.operation.op = Op::Unknown;
    }
  }

  bool can_inline(const ir::Function* callee, const isa::Call& call, const Frame& frame) const {
    if (callee == nullptr || !callee->has_body || callee->is_damaged || unsound_.contains(callee) ||
        callee->parameters.size() != call.arguments.size() ||
        callee->results.size() != call.results.size() || frame.depth >= kMaxCallDepth ||
        inlined_size_ + cost_of(*callee) > kMaxInlinedSize)
      return false;
    for (const Frame* active = &frame; active != nullptr; active = active->caller) {
      if (&active->function == callee) return false;
    }
    return true;
  }

  void add_call(const ir::Instruction& instruction, Frame& frame) {
    const isa::Call call = isa::parts_of_call(instruction);
    const ir::Function* callee = module_.function(call.callee);
    if (!can_inline(callee, call, frame)) {
      const bool fails = callee != nullptr && callee->name == "__assertfail";
      Step& step = add_guarded(instruction, fails ? Op::Trap : Op::Call, frame);
      step.effects = Effect::ControlFlow;
      return add_results(step, call.results, frame);
    }
    program_.inlined.push_back(callee);
    inlined_size_ += cost_of(*callee);
    const u32 bypass = next_step();
    if (instruction.guard) {
      Step& branch = add_guarded(instruction, Op::Bra, frame);
      branch.effects = Effect::ControlFlow;
      branch.guard.negated = !branch.guard.negated;
    }
    // The caller's own locals must all lie below the callee's.
    if (!std::exchange(frame.has_called, true)) {
      for (const ir::Variable& variable : frame.function.variables) {
        if (variable.space == Space::Local) object_of(variable, frame);
      }
    }
    const u64 local_top = local_top_;
    Frame inner{*callee, &frame, frame.depth + 1};
    for (std::size_t i = 0; i < call.results.size(); ++i)
      share_pieces(call.results[i], frame, callee->results[i], inner);
    for (std::size_t i = 0; i < call.arguments.size(); ++i) {
      share_pieces(call.arguments[i], frame, callee->parameters[i], inner);
      pass(instruction, call.arguments[i], frame, callee->parameters[i], inner);
    }
    add_body(inner);
    for (std::size_t i = 0; i < call.results.size(); ++i)
      pass(instruction, callee->results[i], inner, call.results[i], frame);
    local_top_ = local_top;
    if (instruction.guard) program_.steps[bypass].targets.push_back(next_step());
  }

  void share_pieces(const Atom& actual, Frame& outer, const Atom& formal, Frame& inner) const {
    const ir::Variable* from = variable_of(actual, outer);
    const ir::Variable* to = variable_of(formal, inner);
    if (from == nullptr || to == nullptr) return;
    outer.pieces_of(from);
    inner.pieces[to] = outer.pieces[from];
  }

  /// Moves an argument or a result, unless both sides are variables.
  void pass(const ir::Instruction& call, const Atom& from, Frame& source, const Atom& to,
            Frame& destination) {
    const ir::Variable* read = variable_of(from, source);
    const ir::Variable* written = variable_of(to, destination);
    if ((read != nullptr && written != nullptr) || (written == nullptr && !to.is_register()))
      return;
    const Type type = written != nullptr ? written->type : destination.function.type_of(to);
    Step& move = add(call, Op::Mov, type);
    if (written != nullptr)
      return write_piece(move, operand_of(from, type, source), destination.pieces_of(written), 0);
    const u32 result = operand_of(to, type, destination).reg;
    if (read != nullptr) return read_piece(move, result, source.pieces_of(read), 0);
    move.in.push_back(operand_of(from, type, source));
    move.out.push_back(result);
  }

  void place_shared_objects() {
    u64 end = 0;
    for (Object& object : program_.objects) {
      const ir::Variable& variable = *object.variable;
      if (variable.space != Space::Shared || variable.is_dynamic_shared()) continue;
      object.offset = round_up(end, std::max(variable.alignment(), Program::kSharedAlignment));
      end = object.offset + variable.bytes();
    }
    program_.dynamic_shared_offset = round_up(end, kDynamicSharedAlignment);
    for (Object& object : program_.objects) {
      if (object.variable->is_dynamic_shared()) object.offset = program_.dynamic_shared_offset;
    }
  }

  const ir::Module& module_;
  const FunctionSet& unsound_;
  Program& program_;
  std::map<std::tuple<Register::Kind, u32, u64>, u32> fixed_;
  std::unordered_map<const ir::Variable*, u32> objects_;
  std::set<const ir::Variable*> root_formals_;
  std::size_t inlined_size_ = 0;
  u64 local_top_ = 0;
  Operand carry_;
};

}  // namespace

std::string Register::name() const {
  return declaration != nullptr ? declaration->name_of(value) : "the carry flag";
}

bool Step::is_arithmetic() const {
  const Effect carries = Effect::ReadsCarry | Effect::WritesCarry;
  return op() != Op::Unknown && op() != Op::Cvta && (effects | carries) == carries;
}

bool Step::leaves() const {
  return !guard && (op() == Op::Bra || op() == Op::BrxIdx || op() == Op::Exit || op() == Op::Trap);
}

const Operand* Step::operand(isa::Purpose purpose) const {
  const auto found = std::find_if(in.begin(), in.end(),
                                  [&](const Operand& each) { return each.purpose == purpose; });
  return found != in.end() ? &*found : nullptr;
}

const Address* Step::address(isa::Purpose purpose) const {
  const auto found = std::find_if(addresses.begin(), addresses.end(), [&](const Address& each) {
    return each.base.purpose == purpose;
  });
  return found != addresses.end() ? &*found : nullptr;
}

Program::Program(const ir::Module& module, const ir::Function& root, const FunctionSet& unsound)
    : function(&root) {
  Flattener(module, unsound, *this).flatten();
}

bool Program::contains(Op op) const {
  return std::any_of(steps.begin(), steps.end(),
                     [op](const Step& step) { return step.op() == op; });
}

std::optional<Dim3> Program::tuning(ir::Tuning::Kind kind) const {
  for (const ir::Tuning& directive : function->tuning) {
    if (directive.kind != kind) continue;
    std::vector<u32> values = directive.values;
    values.resize(3, 1);
    return Dim3{values[0], values[1], values[2]};
  }
  return std::nullopt;
}

}  // namespace ptxgen::validator

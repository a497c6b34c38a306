// A hook is recorded as the instructions that its function emits into a builder of its own, with a
// note of each read between them. Calling it emits them again, on other registers.
#include <ptxgen/tile/hook.hpp>

#include "dsl/emitter.hpp"
#include "isa/table.hpp"

namespace ptxgen {
namespace detail {

using ir::Atom;

struct Recording {
  struct Read {
    std::size_t place;  ///< the statements before it
    std::size_t tensor;
    std::vector<Value> indices;
    Value result;
    Site site;
  };

  std::vector<HookInput> inputs;
  std::vector<Value> parameters;
  std::vector<Read> reads;
  ir::Function code;
  Value result;
  std::string identity;
  /// Only while the function runs.
  Emitter* emitter = nullptr;
  Site site;
};

namespace {

std::string identity_of(const Recording& recording) {
  std::string text;
  const auto add = [&](auto... numbers) { ((text += fmt::format("{} ", s64(numbers))), ...); };
  const auto add_value = [&](const Value& value) {
    add(value.kind, value.type, value.registers, value.bits);
  };
  for (const HookInput& input : recording.inputs) add(input.type, input.rank);
  for (const Recording::Read& read : recording.reads) {
    text += "\nread ";
    add(read.place, read.tensor);
    for (const Value& index : read.indices) add_value(index);
  }
  for (const ir::Instruction& instruction : recording.code.instructions()) {
    text += fmt::format("\n{} ", instruction.mnemonic());
    ir::Instruction::for_each_atom(
        instruction, [&](const Atom& atom) { add(atom.kind, atom.index, atom.value); });
  }
  text += '\n';
  add_value(recording.result);
  return text;
}

/// One call of a recording: which of the kernel's values stands for each of its registers.
class Inliner {
 public:
  Inliner(const Recording& recording, Emitter& emitter) : code_(recording.code), emitter_(emitter) {
    for (const ir::Registers& registers : code_.registers)
      values_.emplace_back(registers.count.value_or(1));
  }

  void bind(const Value& recorded, const Value& value) {
    values_[recorded.registers][recorded.bits] = value;
  }
  Value find(const Value& recorded) const {
    Value value = recorded.is_constant() ? recorded : values_[recorded.registers][recorded.bits];
    value.type = recorded.type;
    return value;
  }

  /// What does not change from call to call is emitted only once.
  void emit(const ir::Instruction& instruction) {
    const Site site = instruction.origin.site;
    std::vector<ir::Operand> operands = instruction.operands;
    bool is_scalar = operands.size() <= 1 + Computation().sources.size();
    for (ir::Operand& operand : operands) {
      is_scalar &= operand.elements.empty();
      if (&operand == operands.data()) continue;
      for (Atom& atom : atoms_in(operand)) {
        if (atom.is_register()) atom = emitter_.register_for({value_in(atom), site});
      }
    }
    if (is_scalar) {
      Computation computation{instruction.op(), instruction.modifiers};
      for (std::size_t i = 1; i < operands.size(); ++i)
        computation.sources.at(i - 1) = operands[i].atom;
      const Atom& result = operands[0].atom;
      value_in(result) = emitter_.compute_once(code_.type_of(result), site, computation);
      return;
    }
    for (Atom& atom : atoms_in(operands[0])) {
      value_in(atom) = emitter_.temporary(code_.type_of(atom));
      atom = emitter_.atom({value_in(atom), site});
    }
    emitter_.emit(site, instruction.op(), instruction.modifiers, std::move(operands));
  }

 private:
  static std::span<Atom> atoms_in(ir::Operand& operand) {
    return operand.elements.empty() ? std::span(&operand.atom, 1) : operand.elements;
  }
  Value& value_in(const Atom& reg) { return values_[reg.index][reg.value]; }

  const ir::Function& code_;
  Emitter& emitter_;
  std::vector<std::vector<Value>> values_;
};

}  // namespace

UntypedHook::UntypedHook(const Body& body, const std::vector<Type>& parameters,
                         std::vector<HookInput> inputs, Target target, Site site) {
  Builder k({"hook", site}, target, {1});
  Emitter& emitter = Emitter::of(k);
  auto recording = std::make_shared<Recording>();
  recording->inputs = std::move(inputs);
  recording->emitter = &emitter;
  recording->site = site;
  for (const Type type : parameters) recording->parameters.push_back(emitter.temporary(type));
  HookTensors tensors;
  for (std::size_t i = 0; i < recording->inputs.size(); ++i) tensors.push_back({*recording, i});

  recording->result = snapshot({body(recording->parameters, tensors), site});
  emitter.atom({recording->result, site});
  recording->emitter = nullptr;
  recording->code = emitter.function();
  for (const ir::Instruction& instruction : recording->code.instructions()) {
    if (instruction.form->effects == isa::Effect::None) continue;
    emitter.fail(instruction.origin.site, "a hook does only arithmetic, so it cannot have {}",
                 instruction.mnemonic());
  }
  recording->identity = identity_of(*recording);
  recording_ = std::move(recording);
}

const std::vector<HookInput>& UntypedHook::inputs() const {
  static const std::vector<HookInput> none;
  return recording_ ? recording_->inputs : none;
}

std::strong_ordering UntypedHook::operator<=>(const UntypedHook& other) const {
  if (!recording_ || !other.recording_)
    return static_cast<bool>(*this) <=> static_cast<bool>(other);
  return recording_->identity <=> other.recording_->identity;
}

Value UntypedHook::emit(HookReader& reader, const std::vector<Use>& arguments) const {
  if (!recording_) throw ArgumentError("this hook is empty");
  const Recording& recording = *recording_;
  Inliner inliner(recording, Emitter::of(reader.builder()));
  for (std::size_t i = 0; i < arguments.size(); ++i)
    inliner.bind(recording.parameters[i], snapshot(arguments[i]));

  auto read = recording.reads.begin();
  for (std::size_t place = 0; place <= recording.code.body.size(); ++place) {
    for (; read != recording.reads.end() && read->place == place; ++read) {
      std::vector<Value> indices;
      for (const Value& index : read->indices) indices.push_back(inliner.find(index));
      inliner.bind(read->result,
                   reader.read(read->tensor, recording.inputs[read->tensor], indices, read->site));
    }
    if (place < recording.code.body.size())
      inliner.emit(std::get<ir::Instruction>(recording.code.body[place]));
  }
  return inliner.find(recording.result);
}

}  // namespace detail

detail::Value HookTensor::read(Type as, const std::vector<detail::Use>& indices) const {
  const Site site = recording_->site;
  if (recording_->emitter == nullptr) throw BuildError(site, "this tensor's hook has returned");
  detail::Emitter& emitter = *recording_->emitter;
  const HookInput& input = recording_->inputs[number_];
  if (std::ssize(indices) != input.rank)
    emitter.fail(site, "input {} takes {} indices, not {}", number_, input.rank, indices.size());
  detail::Recording::Read read{emitter.function().body.size(),
                               number_,
                               {},
                               emitter.temporary(input.type),
                               emitter.blamed(site)};
  for (const detail::Use& index : indices) {
    emitter.atom({index.value, site});
    read.indices.push_back(index.value);
  }
  return detail::convert(as, {recording_->reads.emplace_back(std::move(read)).result, site});
}

}  // namespace ptxgen

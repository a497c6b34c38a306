#include "ir/ir.hpp"

#include <algorithm>

#include "isa/table.hpp"

namespace ptxgen::ir {
namespace {

template <class Element, class Body>
std::vector<std::reference_wrapper<Element>> instructions_of(Body& body) {
  std::vector<std::reference_wrapper<Element>> instructions;
  instructions.reserve(body.size());
  for (auto& statement : body) {
    if (auto* instruction = std::get_if<Instruction>(&statement))
      instructions.emplace_back(*instruction);
  }
  return instructions;
}

}  // namespace

Operand Operand::address(Atom base, s64 offset) {
  Operand operand(base);
  operand.shape = Shape::Address;
  operand.offset = offset;
  return operand;
}

Operand Operand::vector(std::vector<Atom> elements) {
  Operand operand;
  operand.shape = Shape::Vector;
  operand.elements = std::move(elements);
  return operand;
}

std::string_view Operand::suffix_text() const {
  const std::string_view padded(suffix.data(), suffix.size());
  return padded.substr(0, padded.find('\0'));
}

std::span<const Atom> Operand::atoms() const {
  if (shape == Shape::Vector || shape == Shape::List) return elements;
  return {&atom, 1};
}

isa::Op Instruction::op() const { return form != nullptr ? form->op : isa::Op::Unknown; }

std::string Instruction::mnemonic() const {
  std::string text = spelling;
  if (form != nullptr) isa::append_mnemonic(text, form->op, modifiers);
  return text;
}

Comment Comment::from(std::string_view text) {
  Comment comment;
  comment.text.reserve(text.size());
  for (const char c : text) {
    const bool is_space = c == '\t' || c == '\n' || c == '\r';
    // ptxas joins a line that ends in a backslash to the next.
    const bool is_safe = c >= ' ' && c <= '~' && c != '\\';
    comment.text += is_space ? ' ' : is_safe ? c : '?';
  }
  comment.text.erase(comment.text.find_last_not_of(' ') + 1);
  return comment;
}

Tuning Tuning::named(std::string_view name, std::vector<u32> values) {
  constexpr std::string_view kNames[] = {
      ".reqntid",         ".maxntid",        ".minnctapersm",      ".maxnreg", ".reqnctapercluster",
      ".explicitcluster", ".maxclusterrank", ".blocksareclusters", ".noreturn"};
  static_assert(std::size(kNames) == static_cast<std::size_t>(Kind::Other));
  const auto kind =
      static_cast<Kind>(std::find(std::begin(kNames), std::end(kNames), name) - kNames);
  return {kind, std::string(name), std::move(values)};
}

std::vector<std::reference_wrapper<Instruction>> Function::instructions() {
  return instructions_of<Instruction>(body);
}

std::vector<std::reference_wrapper<const Instruction>> Function::instructions() const {
  return instructions_of<const Instruction>(body);
}

const Variable* Module::variable(const Function& scope, const Atom& symbol) const {
  if (symbol.kind == Atom::Kind::LocalSymbol) return &scope.variables[symbol.index];
  return std::get_if<Variable>(&items[symbol.index]);
}

const Function* Module::function(const Atom& symbol) const {
  if (symbol.kind != Atom::Kind::ModuleSymbol && symbol.kind != Atom::Kind::GenericAddress)
    return nullptr;
  const auto* named = std::get_if<Function>(&items[symbol.index]);
  if (named == nullptr || !named->definition) return named;
  return &std::get<Function>(items[*named->definition]);
}

}  // namespace ptxgen::ir

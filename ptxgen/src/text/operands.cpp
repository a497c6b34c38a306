// The grammar of instructions and their operands.
#include <fmt/format.h>

#include <algorithm>

#include "isa/table.hpp"
#include "text/constants.hpp"
#include "text/grammar.hpp"

namespace ptxgen::text {
namespace {

using ir::Atom;
using ir::Operand;
using Shape = Operand::Shape;

constexpr u32 kSpecialWidth = 4;

/// The element of a vector that `x` or `r` and so on pick.
std::optional<u32> element_named(std::string_view suffix) {
  const std::size_t place = std::string_view("xyzwrgba").find(suffix);
  if (suffix.size() != 1 || place == std::string_view::npos) return std::nullopt;
  return static_cast<u32>(place % 4);
}

bool is_video_selector(std::string_view suffix) {
  return suffix.size() >= 2 && suffix.size() <= 5 && (suffix[0] == 'b' || suffix[0] == 'h') &&
         suffix.find_first_not_of("01234567", 1) == std::string_view::npos;
}

void set_suffix(Operand& operand, std::string_view suffix) {
  suffix.copy(operand.suffix.data(), operand.suffix.size());
}

/// A special register that has no axes.
bool is_whole_special(const Atom& atom) {
  return atom.kind == Atom::Kind::Special &&
         !isa::info_of(static_cast<isa::Special>(atom.index)).has_axes;
}

class OperandParser {
 public:
  explicit OperandParser(Reader& reader) : reader_(reader), lexer_(reader.lexer) {}

  Atom atom() {
    const Token start = lexer_.peek();
    const Operand operand = value();
    if (operand.shape != Shape::Scalar || operand.offset != 0 || operand.suffix[0] != 0)
      lexer_.fail(start, "only a constant or a scalar's name can stand here");
    return operand.atom;
  }

  Operand operand(isa::Op op, const ir::Function& function) {
    if (lexer_.accept("[")) return address();
    if (lexer_.at("(") && (op == isa::Op::Call || !at_constant(lexer_))) return list();
    const std::string_view name = lexer_.peek().text;
    Operand operand = lexer_.at("{") ? Operand::vector(elements()) : value();
    if (operand.atom.is_symbol() && lexer_.at("["))
      return element(op, function, name, operand.atom);
    // Whoever reads the instruction goes through the whole list.
    if (operand.atom.kind == Atom::Kind::Targets)
      lexer_.spend(lexer_.values, function.target_lists[operand.atom.index].targets.size());
    if (lexer_.accept("|")) operand.second = atom();
    return operand;
  }

  /// Of the operand that has just been read.
  std::optional<Computed> computed(const Operand& operand, std::size_t place) const {
    if (operand.shape == Shape::Element) return Computed{place, stride_};
    if (operand.shape != Shape::Scalar || has_sum_ == is_function(operand.atom)) return {};
    return Computed{place};
  }

 private:
  /// The function that is being parsed has no item yet.
  bool is_function(const Atom& atom) const {
    const std::vector<ir::Item>& items = reader_.module.items;
    return atom.kind == Atom::Kind::ModuleSymbol &&
           (atom.index >= items.size() || std::holds_alternative<ir::Function>(items[atom.index]));
  }

  /// A constant, or a name with all that can modify it.
  Operand value() {
    lexer_.spend(lexer_.values);
    if (at_constant(lexer_)) return parse_constant(lexer_);
    const bool negated = lexer_.accept("!") || lexer_.accept("-");
    Operand operand = named(lexer_.expect(Token::Kind::Word, "an operand"));
    if (operand.shape != Shape::Scalar) return operand;
    operand.atom.negated = negated;
    has_sum_ = lexer_.at("+");
    if (operand.atom.is_symbol()) operand.atom.value = parse_offset(lexer_);
    if (operand.atom.is_register() || is_whole_special(operand.atom))
      operand.offset = static_cast<s64>(parse_offset(lexer_));
    return operand;
  }

  std::optional<Meaning> meaning_of(std::string_view name) const {
    if (name == "_") return Meaning{{Atom::Kind::Sink}};
    if (const std::optional<Meaning> declared = reader_.scopes.find(name)) return declared;
    const std::optional<isa::SpecialName> found = isa::special_named(name);
    if (!found) return std::nullopt;
    return Meaning{{Atom::Kind::Special, false, static_cast<u32>(found->special),
                    static_cast<u64>(found->detail)},
                   isa::info_of(found->special).has_axes ? kSpecialWidth : 1};
  }

  static Atom element_of(Atom vector, u32 element) {
    if (vector.is_register()) return Atom::reg(vector.index + element, vector.value);
    // There are three axes, and the fourth element is 0.
    return element == 3 ? Atom::integer(0) : Atom{vector.kind, false, vector.index, element};
  }

  Operand named(const Token& name) {
    const std::size_t dot = name.text.find('.');
    const std::optional<Meaning> meaning = meaning_of(name.text.substr(0, dot));
    // A label of an outer scope may yet be hidden by one further down this scope.
    if (!meaning || meaning->atom.kind == Atom::Kind::Label) return label(name);
    std::string_view suffix = dot == std::string_view::npos ? "" : name.text.substr(dot + 1);
    if (suffix.empty() && lexer_.at(Token::Kind::Directive) && !lexer_.at_new_line())
      suffix = lexer_.take().text.substr(1);

    const bool is_vector = meaning->width > 1 && !meaning->atom.is_symbol();
    if (is_vector && suffix.empty()) {
      std::vector<Atom> all(meaning->width);
      for (u32 i = 0; i < meaning->width; ++i) all[i] = element_of(meaning->atom, i);
      return Operand::vector(std::move(all));
    }
    Operand operand = meaning->atom;
    if (suffix.empty()) return operand;
    if (const auto picked = element_named(suffix); is_vector && picked && *picked < meaning->width)
      return element_of(meaning->atom, *picked);
    if (is_vector || !operand.atom.is_register() || !is_video_selector(suffix))
      lexer_.fail(name, fmt::format("'{}' has no part '.{}'", name.text.substr(0, dot), suffix));
    set_suffix(operand, suffix);
    return operand;
  }

  Atom label(const Token& name) {
    if (reader_.scopes.depth() == 0 || lexer_.at("+") || lexer_.at("["))
      reader_.scopes.fail_undeclared(name);
    return reader_.scopes.refer_to_label(name);
  }

  std::vector<Atom> elements() {
    std::vector<Atom> all;
    lexer_.expect("{");
    do {
      all.push_back(atom());
    } while (lexer_.accept(","));
    lexer_.expect("}");
    return all;
  }

  /// A vector register counts as its elements, here and among the callee's formals.
  Operand list() {
    Operand list;
    list.shape = Shape::List;
    lexer_.expect("(");
    if (lexer_.accept(")")) return list;
    do {
      const Operand next = value();
      list.elements.insert(list.elements.end(), next.atoms().begin(), next.atoms().end());
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return list;
  }

  Operand address() {
    const Token start = lexer_.peek();
    Operand address = value();
    if (address.shape != Shape::Scalar || address.suffix[0] != 0)
      lexer_.fail(start, "an address must be a scalar");
    address.shape = Shape::Address;
    if (address.atom.is_symbol())
      address.offset = static_cast<s64>(std::exchange(address.atom.value, 0));
    if (lexer_.accept(",")) coordinates(address);
    lexer_.expect("]");
    if (lexer_.at(".unified")) set_suffix(address, lexer_.take().text.substr(1));
    return address;
  }

  /// What follows a texture, a surface or a tensor map: perhaps a sampler, then coordinates.
  void coordinates(Operand& address) {
    if (lexer_.at(Token::Kind::Word) && lexer_.beyond().starts_with(',')) {
      address.second = atom();
      lexer_.expect(",");
    }
    const Operand all = lexer_.at("{") ? Operand::vector(elements()) : value();
    address.elements.assign(all.atoms().begin(), all.atoms().end());
  }

  /// `array[index]`, which is an element's address for `mov`, and the element for the rest.
  Operand element(isa::Op op, const ir::Function& function, std::string_view name, Atom array) {
    const Token bracket = lexer_.take();
    const Operand index = value();
    lexer_.expect("]");
    const ir::Variable* variable =
        is_function(array) ? nullptr : reader_.module.variable(function, array);
    if (variable == nullptr || array.negated ||
        !(index.atom.is_register() || index.atom.kind == Atom::Kind::Integer))
      lexer_.fail(bracket, "only an array can be indexed, by a register or an integer");
    stride_ = u64{reader_.scopes.find(name).value_or(Meaning{}).width} *
              static_cast<u64>(size_of(variable->type));
    Operand operand = array;
    if (index.atom.is_register()) {
      operand.shape = Shape::Element;
      operand.second = index.atom;
      operand.offset = index.offset;
    } else if (op == isa::Op::Mov || op == isa::Op::Cvta) {
      operand.atom.value += index.atom.value * stride_;
    } else {
      operand = Operand::address(array, static_cast<s64>(index.atom.value * stride_));
    }
    return operand;
  }

  Reader& reader_;
  Lexer& lexer_;
  bool has_sum_ = false;
  u64 stride_ = 0;
};

/// Whether no operand is next: a semicolon is, or the next line is where none is wanted.
bool at_end_of_instruction(const Lexer& lexer, isa::Op op) {
  if (lexer.at(";") || lexer.at("}")) return true;
  if (!lexer.at_new_line() || op == isa::Op::Unknown) return false;
  const auto forms = isa::forms_of(op);
  return std::all_of(forms.begin(), forms.end(),
                     [](const isa::Form* form) { return form->operands.empty(); });
}

}  // namespace

Atom parse_atom(Reader& reader) { return OperandParser(reader).atom(); }

ir::Instruction parse_instruction(Reader& reader, ir::Function& function, Atom guard) {
  Lexer& lexer = reader.lexer;
  const Token word =
      lexer.expect(Token::Kind::Word, guard ? "an instruction" : "an instruction or '}'");
  // Blanks may stand between modifiers.
  std::string joined;
  while (lexer.at(Token::Kind::Directive) &&
         (!lexer.at_new_line() ||
          (!at_declaration(lexer) && isa::modifier_named(lexer.peek().text.substr(1)))))
    joined.append(joined.empty() ? word.text : "").append(lexer.take().text);
  const std::string_view mnemonic = joined.empty() ? word.text : joined;
  lexer.require_within(kMnemonicLimit, mnemonic.size());
  const std::optional<isa::Mnemonic> words = isa::read_mnemonic(mnemonic);
  const isa::Op op = words ? words->op : isa::Op::Unknown;

  ir::Instruction instruction{.guard = guard, .origin = word.origin()};
  std::vector<Computed> computed;
  if (!at_end_of_instruction(lexer, op)) {
    instruction.operands.reserve(4);
    do {
      OperandParser parser(reader);
      const Operand& operand = instruction.operands.emplace_back(parser.operand(op, function));
      if (const auto found = parser.computed(operand, instruction.operands.size() - 1))
        computed.push_back(*found);
      lexer.require_within(kOperandLimit, instruction.operands.size());
    } while (lexer.accept(","));
  }
  lexer.expect_semicolon();

  if (words && !computed.empty()) write_out(reader, function, *words, instruction, computed);
  if (words)
    instruction.form = isa::find_form(op, words->modifiers, instruction.operands, function);
  if (words && instruction.form != nullptr) {
    instruction.modifiers = words->modifiers;
  } else {
    instruction.spelling = mnemonic;
  }
  return instruction;
}

}  // namespace ptxgen::text

#include "text/printer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "isa/table.hpp"
#include "text/buffer.hpp"

namespace ptxgen::text {
namespace {

using ir::Atom;
using ir::Operand;

constexpr std::string_view kIndent = "  ";

class Printer {
 public:
  explicit Printer(const ir::Module& module) : module_(module) {
    for (const ir::Comment& comment : module.header) write(comment);
    if (!module.header.empty()) write("\n");
    write(".version ", module.version.text(), "\n.target ", module.target.name());
    for (const std::string& option : module.target_options) write(", ", option);
    write("\n.address_size ", module.address_size, "\n");
    for (const ir::Item& item : module.items) {
      write("\n");
      std::visit([this](const auto& alternative) { write_item(alternative); }, item);
    }
  }

  Buffer text;
  /// Where each function's name and each instruction's mnemonic start in the text, in order.
  std::vector<std::size_t> starts;

 private:
  template <class... Parts>
  requires(sizeof...(Parts) > 1) void write(const Parts&... parts) { (write(parts), ...); }

  void write(std::string_view words) { text.append(words); }

  template <std::size_t N>
  void write(const char (&literal)[N]) {
    text.append(literal);
  }

  template <std::integral T>
  void write(T number) {
    text.append_number(number);
  }

  template <class List>
  void write_list(const List& list) {
    for (const auto& element : list) {
      if (&element != list.data()) write(", ");
      write(element);
    }
  }

  void write(const ir::Comment& comment) {
    write(comment.text.empty() ? "//" : "// ", comment.text, "\n");
  }
  void write(Type type) { write(".", ptxgen::name_of(type)); }
  void write(ir::Linkage linkage) {
    if (linkage != ir::Linkage::Internal) write(name_of(linkage), " ");
  }

  void write_hex(std::string_view prefix, u64 bits, int digits) {
    write(prefix);
    while (digits-- > 0)
      write(std::string_view("0123456789ABCDEF").substr(bits >> 4 * digits & 15, 1));
  }

  void write_offset(s64 offset) {
    if (offset != 0) write("+", offset);
  }

  const std::string& item_name(u32 index) const {
    const ir::Item& item = module_.items[index];
    const auto* variable = std::get_if<ir::Variable>(&item);
    return variable != nullptr ? variable->name : std::get<ir::Function>(item).name;
  }

  void write(const Atom& atom) {
    if (atom.negated)
      write(atom.is_register() && function_->type_of(atom) != Type::Pred ? "-" : "!");
    const auto value = static_cast<s64>(atom.value);
    switch (atom.kind) {
      case Atom::Kind::Register: {
        const ir::Registers& registers = function_->registers[atom.index];
        write(registers.name);
        if (registers.count) write(atom.value);
        return;
      }
      case Atom::Kind::Integer: return write(value);
      case Atom::Kind::Float32: return write_hex("0f", atom.value, 8);
      case Atom::Kind::Float64: return write_hex("0d", atom.value, 16);
      case Atom::Kind::Special:
        return write_special(static_cast<isa::Special>(atom.index), atom.value);
      case Atom::Kind::Label: return write(function_->labels[atom.index]);
      case Atom::Kind::LocalSymbol: write(function_->variables[atom.index].name); break;
      case Atom::Kind::ModuleSymbol: write(item_name(atom.index)); break;
      case Atom::Kind::GenericAddress: write("generic(", item_name(atom.index), ")"); break;
      case Atom::Kind::Targets: return write(function_->target_lists[atom.index].name);
      case Atom::Kind::Sink: return write("_");
      case Atom::Kind::None: return;
    }
    write_offset(value);
  }

  void write_special(isa::Special special, u64 detail) {
    const isa::SpecialInfo& info = isa::info_of(special);
    write(info.name);
    if (info.has_axes) write(".", std::string_view("xyz").substr(detail, 1));
    if (info.count != 0) write(detail, info.suffix);
  }

  template <class Element>
  void write_elements(std::string_view opener, const std::vector<Element>& elements,
                      std::string_view closer) {
    write(opener);
    write_list(elements);
    write(closer);
  }

  /// `mov.v4` takes a whole special register, but not a list of its axes.
  void write_vector(const std::vector<Atom>& elements) {
    const auto axis = [&](u64 number) {
      return Atom{Atom::Kind::Special, false, elements[0].index, number};
    };
    const auto info = [&] { return isa::info_of(static_cast<isa::Special>(elements[0].index)); };
    const bool is_whole_special = elements.size() == 4 && elements[0] == axis(0) &&
                                  elements[1] == axis(1) && elements[2] == axis(2) &&
                                  elements[3] == Atom::integer(0) && info().has_axes;
    if (!is_whole_special) return write_elements("{", elements, "}");
    write(info().name);
  }

  void write_suffix(const Operand& operand) {
    if (operand.suffix[0] != 0) write(".", operand.suffix_text());
  }

  void write(const Operand& operand) {
    switch (operand.shape) {
      case Operand::Shape::Scalar:
        write(operand.atom);
        write_suffix(operand);
        write_offset(operand.offset);
        break;
      case Operand::Shape::Vector: write_vector(operand.elements); break;
      case Operand::Shape::List: return write_elements("(", operand.elements, ")");
      case Operand::Shape::Element:
        write(operand.atom, "[", operand.second);
        write_offset(operand.offset);
        return write("]");
      case Operand::Shape::Address:
        write("[", operand.atom);
        write_offset(operand.offset);
        if (operand.second) write(", ", operand.second);
        if (!operand.elements.empty()) write_elements(", {", operand.elements, "}");
        write("]");
        return write_suffix(operand);
    }
    if (operand.second) write("|", operand.second);
  }

  /// Spells out the constants that PTX wants in hexadecimal.
  void write_float_values(const ir::Instruction& instruction) {
    std::string_view separator = "  // ";
    for (const Operand& operand : instruction.operands) {
      const Atom& atom = operand.atom;
      if (atom.value == 0) continue;
      if (atom.kind == Atom::Kind::Float32) {
        write(std::exchange(separator, ", "),
              fmt::to_string(std::bit_cast<f32>(static_cast<u32>(atom.value))));
      } else if (atom.kind == Atom::Kind::Float64) {
        write(std::exchange(separator, ", "), fmt::to_string(std::bit_cast<f64>(atom.value)));
      }
    }
  }

  void write_statement(const ir::Instruction& instruction) {
    write(kIndent);
    if (instruction.guard) write("@", instruction.guard, " ");
    starts.push_back(text.view().size());
    if (instruction.form != nullptr) {
      write(isa::name_of(instruction.op()));
      for (const isa::Mod mod : instruction.modifiers.all()) write(".", isa::name_of(mod));
    } else {
      write(instruction.spelling);
    }
    if (!instruction.operands.empty()) write(" ");
    write_list(instruction.operands);
    write(";");
    write_float_values(instruction);
    write("\n");
  }

  void write_statement(const ir::Label& label) { write(function_->labels[label.index], ":\n"); }
  void write_statement(const ir::Comment& comment) {
    write(text.view().ends_with("\n\n") ? "" : "\n", kIndent, comment);
  }
  void write_statement(const ir::Directive& directive) { write(kIndent, directive.text, "\n"); }

  void write(const ir::Variable& variable) {
    write(variable.linkage, ".",
          variable.space == Space::Generic ? "reg" : isa::name_of(variable.space), " ");
    const std::string attributes = variable.attributes.empty() ? "" : variable.attributes + " ";
    const bool is_parameter = variable.space == Space::Param;
    if (!is_parameter) write(attributes);
    if (variable.align != 0) write(".align ", variable.align, " ");
    if (variable.handle == ir::Handle::None) {
      write(variable.type);
    } else {
      write(name_of(variable.handle));
    }
    write(" ", is_parameter ? attributes : "", variable.name);
    if (variable.count)
      write("[", *variable.count == 0 ? "" : fmt::to_string(*variable.count), "]");
    if (!variable.handle_fields.empty()) write(" = ", variable.handle_fields);
    if (!variable.initializer.empty()) write_initializer(variable);
  }

  void write_initializer(const ir::Variable& variable) {
    write(variable.count ? " = {" : " = ");
    for (std::size_t i = 0; i < variable.initializer.size(); ++i) {
      if (i != 0) write(", ");
      if (const auto byte = variable.address_bytes.find(i); byte != variable.address_bytes.end()) {
        write_hex("0xFF", 0, 2 * byte->second);
        write("(", variable.initializer[i], ")");
      } else {
        write(variable.initializer[i]);
      }
    }
    if (variable.count) write("}");
  }

  void write_tuning(const std::vector<ir::Tuning>& all, std::string_view before_each) {
    for (const ir::Tuning& tuning : all) {
      write(before_each, tuning.name, tuning.values.empty() ? "" : " ");
      write_list(tuning.values);
    }
  }

  void write(const ir::TargetList& list) {
    write(list.name, ": ", name_of(list.kind), " ");
    if (list.kind != ir::TargetList::Kind::Prototype) return write_list(list.targets);
    if (!list.results.empty()) write_elements("(", list.results, ") ");
    write_elements("_ (", list.parameters, ")");
    write_tuning(list.tuning, " ");
  }

  void write(const ir::Registers& registers) {
    write(".reg ", registers.type, " ", registers.name);
    if (registers.count) write("<", *registers.count, ">");
  }

  void write_formals(const std::vector<Atom>& formals, std::string_view before_each) {
    write("(");
    std::string_view separator;
    for (const Atom& formal : formals) {
      write(std::exchange(separator, ","), before_each);
      if (formal.is_register()) {
        write(function_->registers[formal.index]);
        ++formal_registers_;
      } else {
        write(function_->variables[formal.index]);
        ++formal_variables_;
      }
    }
    write(")");
  }

  /// Formals come first among a function's registers and variables; these are the rest.
  template <class Declaration>
  void write_declarations(const std::vector<Declaration>& declarations, std::size_t formals) {
    for (std::size_t i = formals; i < declarations.size(); ++i)
      write(kIndent, declarations[i], ";\n");
  }

  void write_item(const ir::Variable& variable) { write(variable, ";\n"); }
  void write_item(const ir::Directive& directive) { write(directive.text, "\n"); }

  void write_item(const ir::Function& function) {
    function_ = &function;
    formal_registers_ = formal_variables_ = 0;
    text.room_for(64 * function.body.size());
    write(function.linkage, function.is_entry ? ".entry " : ".func ");
    if (!function.attributes.empty()) write(function.attributes, " ");
    if (!function.results.empty()) {
      write_formals(function.results, "");
      write(" ");
    }
    starts.push_back(text.view().size());
    write(function.name);
    write_formals(function.parameters, "\n    ");
    write_tuning(function.tuning, "\n");
    if (!function.has_body) return write(";\n");
    write("\n{\n");
    write_declarations(function.registers, formal_registers_);
    write_declarations(function.variables, formal_variables_);
    write_declarations(function.target_lists, 0);
    write("\n");
    for (const ir::Statement& statement : function.body) {
      std::visit([this](const auto& alternative) { write_statement(alternative); }, statement);
    }
    write("}\n");
  }

  const ir::Module& module_;
  const ir::Function* function_ = nullptr;
  std::size_t formal_registers_ = 0;
  std::size_t formal_variables_ = 0;
};

}  // namespace

std::string print(const ir::Module& module) { return Printer(module).text.release(); }

std::string print_and_locate(ir::Module& module) {
  Printer printer(module);
  std::string text = std::move(printer.text).release();
  auto start = printer.starts.begin();
  int line = 1;
  std::size_t line_start = 0;
  const auto locate_next = [&](ir::Origin& origin) {
    for (std::size_t end = 0; (end = text.find('\n', line_start)) < *start; ++line)
      line_start = end + 1;
    origin.line = line;
    origin.column = static_cast<int>(*start++ - line_start) + 1;
  };
  for (ir::Item& item : module.items) {
    auto* function = std::get_if<ir::Function>(&item);
    if (function == nullptr) continue;
    locate_next(function->origin);
    for (ir::Instruction& instruction : function->instructions()) locate_next(instruction.origin);
  }
  return text;
}

std::string_view name_of(ir::Linkage linkage) {
  constexpr std::string_view kNames[] = {"", ".visible", ".extern", ".weak", ".common"};
  return kNames[static_cast<std::size_t>(linkage)];
}

std::string_view name_of(ir::Handle handle) {
  constexpr std::string_view kNames[] = {"", ".texref", ".samplerref", ".surfref"};
  return kNames[static_cast<std::size_t>(handle)];
}

std::string_view name_of(ir::TargetList::Kind kind) {
  constexpr std::string_view kNames[] = {".branchtargets", ".calltargets", ".callprototype"};
  return kNames[static_cast<std::size_t>(kind)];
}

}  // namespace ptxgen::text

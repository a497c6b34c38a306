#include <fmt/format.h>

#include <ptxgen/module.hpp>
#include <set>

#include "ir/uses.hpp"
#include "text/parser.hpp"
#include "text/printer.hpp"

namespace ptxgen {
namespace {

Dim3 to_dim3(std::vector<u32> values) {
  values.resize(3, 1);
  return {values[0], values[1], values[2]};
}

Entry describe(const ir::Uses& uses, const ir::Function& function) {
  Entry entry;
  entry.name = function.name;
  const ir::Layout layout = ir::parameter_layout(function);
  for (const ir::Atom& formal : function.parameters) {
    const ir::Variable& variable = function.variables[formal.index];
    entry.parameters.push_back({variable.name, variable.type, variable.bytes(),
                                layout.offsets.at(&variable), variable.count.has_value()});
  }
  for (const ir::Tuning& tuning : function.tuning) {
    if (tuning.kind == ir::Tuning::Kind::RequiredBlock)
      entry.required_block = to_dim3(tuning.values);
    if (tuning.kind == ir::Tuning::Kind::MaxBlock)
      entry.max_threads = to_dim3(tuning.values).volume();
    if (tuning.kind == ir::Tuning::Kind::RequiredCluster)
      entry.required_cluster = to_dim3(tuning.values);
    if (tuning.kind == ir::Tuning::Kind::ExplicitCluster) entry.needs_cluster = true;
    if (tuning.kind == ir::Tuning::Kind::MaxClusterRank)
      entry.max_cluster_blocks = to_dim3(tuning.values).x;
  }
  entry.static_shared_bytes = uses.shared_layout(function).bytes;
  return entry;
}

}  // namespace

struct Module::Contents {
  ir::Module ir;
  std::string text;
  std::string name;
  std::vector<Entry> entries;
};

Module Module::parse(std::string text, std::string name) {
  // The driver refuses the wrapping.
  if (const std::string_view bare = text::without_wrapping(text); bare.size() != text.size())
    text = std::string(bare);
  ir::Module ir = text::parse(text, name);
  return {std::move(ir), std::move(text), std::move(name)};
}

Module Module::link(const std::vector<Module>& parts) {
  if (parts.empty()) throw ArgumentError("there are no modules to link");
  ir::Module whole{.target = parts.front().target()};
  std::set<std::string> names;
  for (const Module& part : parts) {
    if (part.target() != whole.target)
      throw ArgumentError("modules for different targets cannot be linked");
    whole.version = std::max(whole.version, part.version());
    if (!whole.header.empty()) whole.header.emplace_back();
    whole.header.insert(whole.header.end(), part.ir().header.begin(), part.ir().header.end());
    const auto first_item = static_cast<u32>(whole.items.size());
    const auto renumber = [first_item](ir::Atom& atom) {
      if (atom.kind == ir::Atom::Kind::ModuleSymbol || atom.kind == ir::Atom::Kind::GenericAddress)
        atom.index += first_item;
    };
    const auto claim = [&](const std::string& name) {
      if (!names.insert(name).second)
        throw ArgumentError(fmt::format("the modules to link declare '{}' twice", name));
    };
    for (const ir::Item& original : part.ir().items) {
      ir::Item& item = whole.items.emplace_back(original);
      if (auto* variable = std::get_if<ir::Variable>(&item)) {
        claim(variable->name);
        for (ir::Atom& atom : variable->initializer) renumber(atom);
      } else if (auto* function = std::get_if<ir::Function>(&item)) {
        if (function->linkage != ir::Linkage::Extern) claim(function->name);
        for (ir::Instruction& instruction : function->instructions())
          ir::Instruction::for_each_atom(instruction, renumber);
        for (ir::Variable& own : function->variables) {
          for (ir::Atom& atom : own.initializer) renumber(atom);
        }
        for (ir::TargetList& list : function->target_lists) {
          for (ir::Atom& atom : list.targets) renumber(atom);
        }
        if (function->definition) *function->definition += first_item;
      }
    }
  }
  std::string text = text::print_and_locate(whole);
  return {std::move(whole), std::move(text), parts.front().name()};
}

Module::Module(ir::Module&& ir, std::string text, std::string name) {
  auto contents =
      std::make_shared<Contents>(Contents{std::move(ir), std::move(text), std::move(name), {}});
  const ir::Uses uses(contents->ir);
  for (const ir::Item& item : contents->ir.items) {
    const auto* function = std::get_if<ir::Function>(&item);
    if (function != nullptr && function->is_entry && function->has_body) {
      contents->entries.push_back(describe(uses, *function));
    }
  }
  contents_ = std::move(contents);
}

const ir::Module& Module::ir() const { return contents_->ir; }
const std::string& Module::text() const { return contents_->text; }
std::string Module::print() const { return text::print(ir()); }
const std::string& Module::name() const { return contents_->name; }
Version Module::version() const { return ir().version; }
Target Module::target() const { return ir().target; }
const std::vector<Entry>& Module::entries() const { return contents_->entries; }
bool Module::operator==(const Module& other) const { return ir() == other.ir(); }

const Entry& Module::entry(std::string_view name) const {
  if (name.empty() && entries().size() == 1) return entries().front();
  for (const Entry& entry : entries()) {
    if (entry.name == name) return entry;
  }
  if (entries().empty()) throw ArgumentError(fmt::format("{} has no .entry", this->name()));
  constexpr std::size_t kMostNamed = 20;
  std::string names;
  for (const Entry& entry : std::span(entries()).first(std::min(entries().size(), kMostNamed)))
    names += (names.empty() ? "" : ", ") + entry.name;
  if (entries().size() > kMostNamed)
    names += fmt::format(" and {} more", entries().size() - kMostNamed);
  throw ArgumentError(
      name.empty() ? fmt::format("{} has several entries; name one of {}", this->name(), names)
                   : fmt::format("{} has no entry '{}'; it has {}", this->name(), name, names));
}

}  // namespace ptxgen

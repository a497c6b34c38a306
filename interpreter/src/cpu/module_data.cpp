#include "cpu/module_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <ptxgen/runtime/errors.hpp>

#include "cpu/code.hpp"
#include "cpu/host.hpp"

namespace ptxgen::cpu {
namespace {

constexpr u64 kMaxConstantBytes = u64{64} * 1024;
/// The heap asks whether the host has room for each large variable, but many small ones add up.
constexpr u64 kWorthAsking = u64{16} << 20;

std::vector<const ir::Variable*> defined_variables(const ir::Module& module, Space space) {
  std::vector<const ir::Variable*> variables;
  const auto consider = [&](const ir::Variable& variable) {
    if (variable.space == space && variable.linkage != ir::Linkage::Extern &&
        variable.handle == ir::Handle::None)
      variables.push_back(&variable);
  };
  for (const ir::Item& item : module.items) {
    if (const auto* variable = std::get_if<ir::Variable>(&item)) consider(*variable);
    if (const auto* function = std::get_if<ir::Function>(&item))
      std::for_each(function->variables.begin(), function->variables.end(), consider);
  }
  return variables;
}

}  // namespace

ModuleData::ModuleData(const Module& module, std::shared_ptr<Heap> heap)
    : heap_(std::move(heap)), uses_(module.ir()) {
  for (const ir::Variable* variable : defined_variables(module.ir(), Space::Const))
    constant_layout_.place(*variable);
  if (constant_layout_.bytes > kMaxConstantBytes) {
    throw JitError(fmt::format("cpu cannot load {}", module.name()),
                   fmt::format("its .const variables take {} bytes, and the limit is {}",
                               constant_layout_.bytes, kMaxConstantBytes));
  }
  constant_bytes_.resize(constant_layout_.bytes);
  constants_ = {0, constant_bytes_.size(), constant_bytes_.data()};
  const std::vector<const ir::Variable*> globals = defined_variables(module.ir(), Space::Global);
  u64 global_bytes = 0;
  for (const ir::Variable* variable : globals) global_bytes += variable->bytes();
  if (global_bytes > kWorthAsking && global_bytes > host_memory().free)
    throw OutOfMemory("cpu", global_bytes, host_memory().free);
  try {
    for (const ir::Variable* variable : globals) {
      const Region& region = globals_[variable] =
          heap_->allocate(variable->bytes(), std::max<u64>(variable->alignment(), 256));
      std::memset(region.host, 0, region.bytes);
      heap_->note_written(region.address, region.bytes);
    }
    for (const auto& [variable, region] : globals_) initialize(module, *variable, region.host);
    for (const auto& [variable, offset] : constant_layout_.offsets)
      initialize(module, *variable, constants_.host + offset);
  } catch (...) {
    release();
    throw;
  }
}

ModuleData::~ModuleData() { release(); }

void ModuleData::release() noexcept {
  for (const auto& [variable, region] : globals_) heap_->release(region.address);
}

std::optional<u64> ModuleData::address_of(const ir::Variable& variable) const {
  if (const auto global = globals_.find(&variable); global != globals_.end())
    return global->second.address;
  const auto constant = constant_layout_.offsets.find(&variable);
  return constant != constant_layout_.offsets.end() ? std::optional(constant->second)
                                                    : std::nullopt;
}

u64 ModuleData::value_of(const Module& module, const ir::Variable& variable,
                         const ir::Atom& atom) const {
  if (atom.is_literal()) return isa::literal_bits(atom, variable.type);
  if (atom.kind == ir::Atom::Kind::ModuleSymbol || atom.kind == ir::Atom::Kind::GenericAddress) {
    const auto* named = std::get_if<ir::Variable>(&module.ir().items[atom.index]);
    if (named == nullptr) return function_address(module.ir(), *module.ir().function(atom));
    if (const std::optional<u64> address = address_of(*named)) {
      return *address + atom.value +
             (atom.kind == ir::Atom::Kind::GenericAddress ? window_of(named->space) : 0);
    }
  }
  throw Unsupported(
      fmt::format("{}:{}: for '{}', the interpreter can take only the addresses of functions and "
                  "of the module's .global and .const variables",
                  module.name(), variable.origin.line, variable.name));
}

void ModuleData::initialize(const Module& module, const ir::Variable& variable,
                            std::byte* place) const {
  const auto size = static_cast<std::size_t>(size_of(variable.type));
  const std::size_t count = std::min(variable.initializer.size(), variable.count.value_or(1));
  for (std::size_t i = 0; i < count; ++i) {
    u64 bits = value_of(module, variable, variable.initializer[i]);
    if (const auto byte = variable.address_bytes.find(i); byte != variable.address_bytes.end())
      bits = bits >> 8 * byte->second & 0xff;
    std::memcpy(place + i * size, &bits, std::min(size, sizeof bits));
  }
}

u64 function_address(const ir::Module& module, const ir::Function& function) {
  return (u64{0xffff'ff80} << 32) + u64{16} * ir::index_of(module, function);
}

}  // namespace ptxgen::cpu

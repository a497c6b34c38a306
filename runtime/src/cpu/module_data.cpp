#include "cpu/module_data.hpp"

#include <fmt/format.h>

#include <cstring>
#include <ptxgen/runtime/errors.hpp>

#include "cpu/code.hpp"

namespace ptxgen::cpu {
namespace {

constexpr u64 kMaxConstantBytes = u64{64} * 1024;

std::vector<const ir::Variable*> defined_variables(const ir::Module& module, Space space) {
  std::vector<const ir::Variable*> variables;
  for (const ir::Item& item : module.items) {
    const auto* variable = std::get_if<ir::Variable>(&item);
    if (variable != nullptr && variable->space == space && variable->linkage != ir::Linkage::Extern)
      variables.push_back(variable);
  }
  return variables;
}

}  // namespace

ModuleData::ModuleData(const Module& module, std::shared_ptr<Heap> heap) : heap_(std::move(heap)) {
  for (const ir::Variable* variable : defined_variables(module.ir(), Space::Const))
    constant_layout_.place(*variable);
  if (constant_layout_.bytes > kMaxConstantBytes) {
    throw JitError(fmt::format("cpu cannot load {}", module.name()),
                   fmt::format("its .const variables take {} bytes, and the limit is {}",
                               constant_layout_.bytes, kMaxConstantBytes));
  }
  constant_bytes_.resize(constant_layout_.bytes);
  constants_ = {0, constant_bytes_.size(), constant_bytes_.data()};
  try {
    for (const ir::Variable* variable : defined_variables(module.ir(), Space::Global)) {
      const Region& region = globals_[variable] =
          heap_->allocate(variable->bytes(), std::max<u64>(variable->alignment(), 256));
      std::memset(region.host, 0, region.bytes);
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

void ModuleData::initialize(const Module& module, const ir::Variable& variable,
                            std::byte* place) const {
  const auto size = static_cast<std::size_t>(size_of(variable.type));
  for (const ir::Atom& atom : variable.initializer) {
    u64 bits = 0;
    if (atom.is_literal()) {
      bits = isa::literal_bits(atom, variable.type);
    } else {
      const auto* named = std::get_if<ir::Variable>(&module.ir().items[atom.index]);
      const std::optional<u64> address = named != nullptr ? address_of(*named) : std::nullopt;
      if (!address) {
        throw Unsupported(
            fmt::format("{}:{}: the interpreter can take only the addresses of .global and .const "
                        "variables for '{}'",
                        module.name(), variable.origin.line, variable.name));
      }
      bits = *address + atom.value +
             (atom.kind == ir::Atom::Kind::GenericAddress ? window_of(named->space) : 0);
    }
    std::memcpy(place, &bits, std::min(size, sizeof bits));
    place += size;
  }
}

}  // namespace ptxgen::cpu

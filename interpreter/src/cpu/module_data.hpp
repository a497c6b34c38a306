#pragma once

#include <memory>
#include <ptxgen/module.hpp>

#include "cpu/heap.hpp"
#include "ir/uses.hpp"

namespace ptxgen::cpu {

/// The memory of a loaded module's `.global` and `.const` variables, initialised.
class ModuleData {
 public:
  ModuleData(const Module& module, std::shared_ptr<Heap> heap);
  ~ModuleData();
  ModuleData(const ModuleData&) = delete;
  ModuleData& operator=(const ModuleData&) = delete;

  /// The variable's address in its own space, if this holds it.
  std::optional<u64> address_of(const ir::Variable& variable) const;
  const Region& constants() const { return constants_; }
  const ir::Uses& uses() const { return uses_; }

 private:
  u64 value_of(const Module& module, const ir::Variable& variable, const ir::Atom& atom) const;
  void initialize(const Module& module, const ir::Variable& variable, std::byte* place) const;
  void release() noexcept;

  std::shared_ptr<Heap> heap_;
  ir::Uses uses_;
  std::unordered_map<const ir::Variable*, Region> globals_;
  ir::Layout constant_layout_;
  std::vector<std::byte> constant_bytes_;
  Region constants_;
};

/// What a pointer to one of a module's functions holds. No memory is there.
u64 function_address(const ir::Module& module, const ir::Function& function);

}  // namespace ptxgen::cpu

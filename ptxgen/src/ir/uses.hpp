#pragma once

#include <vector>

#include "ir/layout.hpp"

namespace ptxgen::ir {

/// The place of one of a module's functions among its items.
u32 index_of(const Module& module, const Function& function);

/// Which functions and variables each item of a module names. Each body is read once, however many
/// entries call it. The module must outlive this.
class Uses {
 public:
  explicit Uses(const Module& module);

  /// The static shared memory of an entry and of all that it may call. A function whose address it
  /// can get counts as called.
  Layout shared_layout(const Function& entry) const;
  /// How many uses shared_layout() goes through.
  u64 count_from(const Function& entry) const;

 private:
  struct OfItem {
    std::vector<u32> items;  ///< each once, in the order in which they are first named
    std::vector<const Variable*> shared;
  };

  /// The entry's own item, and then all that it leads to.
  std::vector<u32> reached_from(const Function& entry) const;

  const Module& module_;
  std::vector<OfItem> uses_;
};

}  // namespace ptxgen::ir

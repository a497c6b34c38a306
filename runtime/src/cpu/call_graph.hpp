#pragma once

#include <vector>

#include "ir/ir.hpp"

namespace ptxgen::cpu {

struct Callee {
  const ir::Function* function = nullptr;
  bool is_recursive = false;
};

/// The functions that an entry may come to call, each before those that call it as far as
/// recursion allows. An indirect call may reach any whose address the module takes, since a
/// pointer can come from another kernel.
std::vector<Callee> callees_of(const ir::Module& module, const ir::Function& entry);

}  // namespace ptxgen::cpu

#pragma once

#include <ptxgen/module.hpp>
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
struct Reach {
  const ir::Function* entry = nullptr;
  std::vector<Callee> callees;
};

/// Each entry is decoded with a copy of all that it reaches, which can be far more than the text.
/// Throws Unsupported if it is too much.
std::vector<Reach> reach_of_entries(const Module& module);

}  // namespace ptxgen::cpu

#include "dsl/shared_memory.hpp"

#include <algorithm>

#include "launch/limits.hpp"

namespace ptxgen::detail {

void SharedMemory::add(std::string name, u64 bytes, u64 alignment, std::size_t statement) {
  overlaps_ |= top_ < peak_;
  top_ = end_with(bytes, alignment);
  peak_ = std::max(peak_, top_);
  const ir::Variable variable{.name = std::move(name),
                              .space = Space::Shared,
                              .align = static_cast<u32>(alignment),
                              .count = bytes};
  arrays_.push_back({variable, top_ - bytes, statement});
}

std::size_t SharedMemory::declare(ir::Module& module, ir::Function& function) const {
  using Kind = ir::Atom::Kind;
  const auto address_of = [&](const Array& array) -> ir::Atom& {
    return std::get<ir::Instruction>(function.body[array.statement]).operands[1].atom;
  };
  if (!overlaps_ && peak_ <= kMaxStaticSharedBytes) {
    for (const Array& array : arrays_) {
      address_of(array) = {Kind::LocalSymbol, false, static_cast<u32>(function.variables.size())};
      function.variables.push_back(array.variable);
    }
    return 0;
  }
  // No name of the user's has a '$' in it.
  ir::Variable pool{.name = function.name + "$shared",
                    .space = Space::Shared,
                    .linkage = ir::Linkage::Extern,
                    .count = 0};
  for (const Array& array : arrays_) {
    address_of(array) = {Kind::ModuleSymbol, false, static_cast<u32>(module.items.size()),
                         array.offset};
    pool.align = std::max(pool.align, array.variable.align);
  }
  module.items.emplace_back(std::move(pool));
  return peak_;
}

}  // namespace ptxgen::detail

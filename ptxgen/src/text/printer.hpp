#pragma once

#include <string>
#include <string_view>

#include "ir/ir.hpp"

namespace ptxgen::text {

/// PTX for a module. The text depends on the module alone, and not on the locale.
std::string print(const ir::Module& module);

/// As print(), and sets each function's and instruction's origin to its line and column in the
/// result.
std::string print_and_locate(ir::Module& module);

/// ".visible" and the like; empty for internal linkage.
std::string_view name_of(ir::Linkage linkage);
std::string_view name_of(ir::Handle handle);
std::string_view name_of(ir::TargetList::Kind kind);

}  // namespace ptxgen::text

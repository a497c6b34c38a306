// What the parser takes at most, so that time and memory stay in proportion to the text.
// docs/limits.md gives the same figures.
#pragma once

#include <ptxgen/type.hpp>
#include <string_view>

namespace ptxgen::text {

struct Limit {
  u64 most;
  std::string_view what;
};

constexpr Limit kTextLimit{u64{256} << 20, "bytes of text"};
constexpr Limit kTokenLimit{65'536, "characters in a name or a string"};
constexpr Limit kMnemonicLimit{256, "characters in a mnemonic"};
constexpr Limit kRepeatedTextLimit{1024, "characters in attributes, or in a name with a count"};
constexpr Limit kNestingLimit{256, "levels of braces"};
constexpr Limit kExpressionLimit{256, "levels of an expression"};
constexpr Limit kOperandLimit{256, "operands of an instruction"};
constexpr Limit kFormalLimit{32'768, "parameters of a function"};
constexpr Limit kRankLimit{16, "dimensions of an array"};
constexpr Limit kVariableLimit{u64{1} << 40, "bytes in a variable"};

// Over a whole module.
constexpr Limit kStatementLimit{4'000'000, "statements and comments"};
constexpr Limit kDeclarationLimit{1'000'000, "declarations"};
constexpr Limit kValueLimit{32'000'000, "operands and initial values"};
constexpr Limit kMemberLimit{100'000, "variables and labels named by name<count>"};
constexpr Limit kUseLimit{10'000'000,
                          "uses of functions and variables, counted for each entry that has them"};

/// How much of a limit is used up.
struct Quota {
  const Limit& limit;
  u64 used = 0;
};

}  // namespace ptxgen::text

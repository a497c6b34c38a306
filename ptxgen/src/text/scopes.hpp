#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/ir.hpp"
#include "text/lexer.hpp"

namespace ptxgen::text {

/// The names that are visible while a module is parsed: the module's, then those of each open
/// brace.
///
/// The IR has one scope per function, so a name that repeats there is given a suffix.
class Scopes {
 public:
  explicit Scopes(const Lexer& lexer) : lexer_(lexer), scopes_(1) {}

  void open(const Token& brace);
  void close();
  /// Points the function's branches at their labels, and forgets its names.
  void finish(ir::Function& function);

  /// A module-level name may be declared twice; the first declaration stands for both.
  void declare_global(std::string_view name, u32 item);
  /// Declares a name, or a range of `count` registers. Returns what the IR should call it.
  std::string declare(const Token& name, ir::Atom meaning, std::optional<u32> count = {});

  std::optional<ir::Atom> find(std::string_view name) const;
  /// Stands for a label, which may not have been seen yet, until finish().
  ir::Atom refer_to_label(const Token& name);

 private:
  struct Range {
    u32 index;
    u32 count;
  };
  struct Scope {
    std::unordered_map<std::string_view, ir::Atom> names;
    std::unordered_map<std::string_view, Range> ranges;
    std::vector<u32> open_references;
  };
  struct Reference {
    Token name;
    u32 label = 0;
  };

  static std::optional<ir::Atom> find_in(const Scope& scope, std::string_view name);
  bool is_taken(const std::string& name, bool is_range) const;

  const Lexer& lexer_;
  std::vector<Scope> scopes_;
  std::vector<Reference> references_;
  /// Of the function's flattened names: each one, each range's stem, and each stem of a number.
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string, u32> range_counts_;
  std::unordered_set<std::string> numbered_stems_;
  u32 renamed_ = 0;
};

}  // namespace ptxgen::text

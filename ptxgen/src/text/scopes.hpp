#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/ir.hpp"
#include "text/lexer.hpp"

namespace ptxgen::text {

/// What a name stands for.
struct Meaning {
  ir::Atom atom;
  /// Of a vector. A register's elements are the Function::registers from `atom.index` on.
  u32 width = 1;
};

/// The names that are visible while a module is parsed: the module's, then those of each open
/// brace.
///
/// The IR has one scope per function, so a name that repeats there is given a suffix.
class Scopes {
 public:
  explicit Scopes(Lexer& lexer) : lexer_(lexer), scopes_(1) {}

  void open(const Token& brace);
  void close();
  /// How many scopes are open within the module's.
  std::size_t depth() const { return scopes_.size() - 1; }
  /// Closes the function's scopes, points its branches at their labels, drops each instruction
  /// that uses an undeclared name, and forgets its names.
  void finish(ir::Function& function);

  /// Declares a name, or a range of `count` registers, in the innermost scope.
  void declare(const Token& name, Meaning meaning, std::optional<u32> count = {});
  /// A module-level name may be declared again, which changes its meaning.
  void declare_global(std::string_view name, Meaning meaning);
  void forget_global(std::string_view name);
  /// What the IR should call something of the function's, so that no two have one name.
  std::string flatten(std::string_view name, std::optional<u32> count = {});
  /// The token for one member of `name<count>`.
  Token member_of(const Token& name, u64 number);

  /// Says that a name was in a declaration with a mistake, so that its uses are no further ones.
  void excuse(std::string_view name);

  std::optional<Meaning> find(std::string_view name) const;
  std::optional<Meaning> find_global(std::string_view name) const;
  /// Stands for a label, which may not have been seen yet, until finish().
  ir::Atom refer_to_label(const Token& name);
  /// Withdraws the references of a statement that is left out, given its first token.
  void retract_references(const Token& start);
  [[noreturn]] void fail_undeclared(const Token& name);

 private:
  struct Range {
    Meaning first;
    u32 count;
  };
  struct Scope {
    std::unordered_map<std::string_view, Meaning> names;
    std::unordered_map<std::string_view, Range> ranges;
    std::vector<u32> open_references;
  };
  struct Reference {
    Token name;
    std::optional<u32> label{};
    bool is_retracted = false;
  };

  static std::optional<Meaning> find_in(const Scope& scope, std::string_view name);
  bool is_taken(const std::string& name, bool is_range) const;
  void report_undeclared(const Token& name);

  Lexer& lexer_;
  std::vector<Scope> scopes_;
  std::vector<Reference> references_;
  std::deque<std::string> members_;
  std::unordered_set<std::string_view> excused_;
  std::unordered_set<std::string_view> reported_;
  /// Of the function's flattened names: each one, each range's stem, and each stem of a number.
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string, u32> range_counts_;
  std::unordered_set<std::string> numbered_stems_;
  u32 renamed_ = 0;
};

}  // namespace ptxgen::text

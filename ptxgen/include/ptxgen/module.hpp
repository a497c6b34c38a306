#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <ptxgen/target.hpp>
#include <ptxgen/type.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ptxgen {

namespace ir {
struct Module;
}

/// One formal parameter of an entry.
struct Parameter {
  std::string name;
  Type type = Type::B8;  ///< as declared; for an array, its element
  std::size_t bytes = 0;
  std::size_t offset = 0;  ///< within the entry's parameter block
  bool is_array = false;   ///< a struct passed by value
};

/// What a caller must know of one `.entry`.
struct Entry {
  std::string name;
  std::vector<Parameter> parameters;
  std::optional<Dim3> required_block;     ///< `.reqntid`
  std::optional<u64> max_threads;         ///< `.maxntid`
  std::size_t static_shared_bytes = 0;    ///< with that of the functions that it may call
  std::optional<Dim3> required_cluster;   ///< `.reqnctapercluster`
  bool needs_cluster = false;             ///< `.explicitcluster`
  std::optional<u32> max_cluster_blocks;  ///< `.maxclusterrank`

  std::size_t parameter_bytes() const {
    return parameters.empty() ? 0 : parameters.back().offset + parameters.back().bytes;
  }
};

/// A PTX module, built or parsed. It is immutable, cheap to copy and safe to share among threads.
class Module {
 public:
  /// Parses PTX, or throws ParseError. `name` is what messages call the text.
  static Module parse(std::string text, std::string name = "<ptx>");

  /// Joins built modules of one target, whose entries differ in name. Throws ArgumentError.
  static Module link(const std::vector<Module>& parts);

  /// For the library's own use: the IR is not a public interface.
  Module(ir::Module&& ir, std::string text, std::string name);
  const ir::Module& ir() const;

  /// What a GPU is given, and what line numbers refer to: the text that was parsed, or else
  /// print().
  const std::string& text() const;
  /// The module in the printer's own layout. Parsing the result gives an equal module.
  std::string print() const;

  const std::string& name() const;
  Version version() const;
  Target target() const;
  const std::vector<Entry>& entries() const;
  /// The entry of that name, or the only one if `name` is empty. Throws ArgumentError.
  const Entry& entry(std::string_view name = {}) const;

  /// Compares the programs, with their names and comments, but not their layout as text.
  bool operator==(const Module& other) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace ptxgen

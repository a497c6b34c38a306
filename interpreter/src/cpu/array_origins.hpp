#pragma once

#include <unordered_map>

#include "ir/ir.hpp"

namespace ptxgen::cpu {

/// Which static shared array each of a function's registers points into, where every path agrees.
class ArrayOrigins {
 public:
  /// Every instruction has a form.
  ArrayOrigins(const ir::Module& module, const ir::Function& function);

  /// Null unless the atom is surely an address worked out from one array.
  const ir::Variable* array_of(const ir::Atom& atom) const;

 private:
  struct Origin {
    enum class Kind : std::uint8_t { Unset, Number, Array, Mixed };

    Kind kind = Kind::Unset;
    const ir::Variable* array = nullptr;

    bool operator==(const Origin&) const = default;
  };

  static Origin either(Origin a, Origin b);
  static Origin sum(Origin a, Origin b);
  Origin origin_of(const ir::Atom& atom) const;
  Origin result_of(const ir::Instruction& instruction) const;

  const ir::Module& module_;
  const ir::Function& function_;
  std::unordered_map<u64, Origin> registers_;
};

}  // namespace ptxgen::cpu

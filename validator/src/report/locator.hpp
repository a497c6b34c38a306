#pragma once

#include <ptxgen/validator/finding.hpp>

#include "ir/ir.hpp"

namespace ptxgen::validator {

/// Turns origins in a module's IR into locations for findings. The arguments must outlive it.
class Locator {
 public:
  Locator(const ir::Module& module, std::string_view text, const std::string& name)
      : module_(module), text_(text), name_(name) {}

  Location locate(const ir::Origin& origin) const;
  /// Every line of the text, without its end.
  const std::vector<std::string_view>& lines() const;

 private:
  const ir::Module& module_;
  std::string_view text_;
  const std::string& name_;
  mutable std::vector<std::string_view> lines_;
};

}  // namespace ptxgen::validator

#include "cli/problem.hpp"

#include <fmt/core.h>

#include "cli/gemm_problem.hpp"

namespace ptxgen::tools {

s64 KernelOptions::size(std::string_view name, std::optional<s64> fallback) const {
  if (const auto found = sizes.find(name); found != sizes.end()) return found->second;
  if (!fallback) throw ArgumentError(fmt::format("{} needs --{}", kernel, name));
  return *fallback;
}

std::span<const Family> all_families() {
  static const Family families[] = {gemm_family()};
  return families;
}

const Family& family_named(std::string_view name) {
  std::string names;
  for (const Family& family : all_families()) {
    if (family.name == name) return family;
    names.append(names.empty() ? "" : ", ").append(family.name);
  }
  throw ArgumentError(fmt::format("there is no kernel '{}'; the kernels are: {}", name, names));
}

std::unique_ptr<Problem> problem_from(KernelOptions options) {
  options.dtype = options.dtype.value_or(Type::F32);
  return family_named(options.kernel).from_options(options);
}

}  // namespace ptxgen::tools

#include "cli/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "support/text.hpp"

namespace ptxgen::tools {

s64 KernelOptions::size(std::string_view name, std::optional<s64> fallback) const {
  if (const auto found = sizes.find(name); found != sizes.end()) return found->second;
  if (!fallback) throw ArgumentError(fmt::format("{} needs --{}", kernel, name));
  return *fallback;
}

void KernelOptions::want(const std::string& tensor, bool is_wanted) {
  tensors.erase(tensor);
  if (is_wanted) tensors.insert(tensor);
}

std::string flag_for(std::string_view option) {
  std::string flag = fmt::format("--{}", option);
  std::replace(flag.begin(), flag.end(), '_', '-');
  return flag;
}

std::size_t Problem::elements() const {
  std::size_t count = count_of(output().shape);
  for (const Operand& input : inputs()) count += count_of(input.shape);
  return count;
}

std::size_t Problem::bytes() const {
  std::size_t count = output_bytes();
  for (const Operand& input : inputs()) {
    count += input.stored ? count_of(input.stored->shape) * Element::of(input.stored->type).bytes
                          : count_of(input.shape) * Element::of(input.type.value_or(type())).bytes;
  }
  return count;
}

std::size_t TiledProblem::output_rows() const {
  const Shape shape = output().shape;
  return count_of(shape) == 0 ? 0 : count_of({shape.begin(), shape.end() - 1});
}

std::vector<double> TiledProblem::reference(const std::vector<Array>& inputs) const {
  std::vector<std::size_t> rows(output_rows());
  std::iota(rows.begin(), rows.end(), 0);
  return reference_rows(inputs, rows);
}

std::span<const Family> all_families() {
  static const std::vector<Family> families = [] {
    std::vector<Family> all = row_families();
    all.insert(all.begin(), {gemm_family(), attention_family()});
    for (const std::vector<Family>& more : {product_families(), token_families()})
      all.insert(all.end(), more.begin(), more.end());
    return all;
  }();
  return families;
}

const Family& family_for(const KernelOptions& options) {
  std::string names;
  for (const Family& family : all_families()) {
    names.append(names.empty() ? "" : ", ").append(family.name);
    if (family.name != options.kernel) continue;
    for (const std::string& option : options.given) {
      if (family.takes(option)) continue;
      throw ArgumentError(fmt::format("{} does not take {}; it takes {}and --dtype", family.name,
                                      option, family.options));
    }
    return family;
  }
  throw ArgumentError(
      fmt::format("there is no kernel '{}'; the kernels are: {}", options.kernel, names));
}

void require_files(const KernelOptions& options, const std::vector<FileShape>& files,
                   std::string_view names) {
  if (files.size() == split(names, ' ').size()) return;
  throw ArgumentError(
      fmt::format("{} takes the files {}, and was given {}", options.kernel, names, files.size()));
}

void refuse_shapes(const FileShape& one, const FileShape& other, std::string_view reason) {
  throw ShapeError(fmt::format("{} has shape {} and {} has shape {}: {}", one.path,
                               text_of(one.shape), other.path, text_of(other.shape), reason));
}

std::unique_ptr<Problem> problem_from(KernelOptions options) {
  options.dtype = options.dtype.value_or(Type::F32);
  return family_for(options).from_options(options);
}

}  // namespace ptxgen::tools

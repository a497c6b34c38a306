#include "checks.hpp"

#include <fmt/format.h>

#include <cmath>

namespace ptxgen::ops {

Checker::Checker(std::string_view op, std::string_view name, const Tensor& first, First kind)
    : op_(op), first_name_(name), first_(first) {
  if (kind == First::Float) any_float(name, first);
}

void Checker::same_device(std::string_view name, const Tensor& tensor) const {
  if (tensor.device() == first_.device()) return;
  throw ArgumentError(fmt::format("{}: {} is on {}, and {} on {}", op_, first_name_,
                                  first_.device().label(), name, tensor.device().label()));
}

void Checker::any_float(std::string_view name, const Tensor& tensor) const {
  same_device(name, tensor);
  const Type type = tensor.type();
  if (type == Type::F32 || type == Type::F16 || type == Type::BF16) return;
  throw ArgumentError(
      fmt::format("{}: {} must be f32, f16 or bf16, not {}", op_, name, name_of(type)));
}

void Checker::any_index(std::string_view name, const Tensor& tensor) const {
  same_device(name, tensor);
  if (tensor.type() == Type::S32 || tensor.type() == Type::S64) return;
  throw ArgumentError(
      fmt::format("{}: {} must be s32 or s64, not {}", op_, name, name_of(tensor.type())));
}

void Checker::alike(std::string_view name, const Tensor& tensor, std::optional<Type> type) const {
  same_device(name, tensor);
  if (tensor.type() == type.value_or(first_.type())) return;
  throw ArgumentError(type ? fmt::format("{}: {} must be {}, not {}", op_, name, name_of(*type),
                                         name_of(tensor.type()))
                           : fmt::format("{}: {} is {}, and {} is {}", op_, first_name_,
                                         name_of(first_.type()), name, name_of(tensor.type())));
}

void Checker::shaped(std::string_view name, const Tensor& tensor, const Shape& shape) const {
  if (tensor.shape() != shape)
    mismatch(name, tensor, fmt::format("{} must have shape {}", name, text_of(shape)));
}

void Checker::exactly(std::string_view name, const std::optional<Tensor>& tensor,
                      const Shape& shape, std::optional<Type> type) const {
  if (!tensor) return;
  alike(name, *tensor, type);
  shaped(name, *tensor, shape);
}

void Checker::alike_or_f32(std::string_view name, const std::optional<Tensor>& tensor,
                           const Shape& shape) const {
  const bool is_f32 = tensor && tensor->type() == Type::F32;
  exactly(name, tensor, shape, is_f32 ? std::optional(Type::F32) : std::nullopt);
}

void Checker::mismatch(std::string_view name, const Tensor& tensor, std::string_view reason) const {
  const std::string other =
      name == first_name_ ? "" : fmt::format(" and {} has shape {}", name, text_of(tensor.shape()));
  throw ShapeError(fmt::format("{}: {} has shape {}{}: {}", op_, first_name_,
                               text_of(first_.shape()), other, reason));
}

void check_indices(std::string_view op, std::string_view name, const Tensor& indices, s64 count,
                   std::string_view of) {
  const auto check = [&](const auto& all) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (all[i] >= 0 && all[i] < count) continue;
      throw ArgumentError(
          fmt::format("{}: {}[{}] is {}, and {} has {} rows", op, name, i, all[i], of, count));
    }
  };
  indices.type() == Type::S32 ? check(indices.read<s32>()) : check(indices.read<s64>());
}

void check_rope(const Checker& check, const Tensor& positions, const RopeOptions& options,
                s64 width) {
  if (!(options.base > 0) || std::isinf(options.base))
    throw ArgumentError(
        fmt::format("{}: the base must be finite and above 0, not {}", check.op(), options.base));
  const std::optional<Tensor>& frequencies = options.frequencies;
  check.any_index("positions", positions);
  check.shaped("positions", positions, {check.first().size(0)});
  const bool is_wide = frequencies && frequencies->type() == Type::F64;
  check.exactly("frequencies", frequencies, {width / 2}, is_wide ? Type::F64 : Type::F32);
}

std::optional<Shape> broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto size = result.end() - static_cast<std::ptrdiff_t>(shorter.size());
  for (const s64 other : shorter) {
    if (*size == 1) *size = other;
    if (other != 1 && other != *size) return std::nullopt;
    ++size;
  }
  return result;
}

}  // namespace ptxgen::ops

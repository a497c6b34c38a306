#include <fmt/format.h>

#include <ptxgen/error.hpp>
#include <ptxgen/kernel.hpp>

#include "launch/describe.hpp"

namespace ptxgen {
namespace {

/// Converts the argument to the input's type; false if it cannot stand for that input.
bool conform(Argument& argument, const Input& input) {
  if (input.is_buffer) {
    if (std::holds_alternative<WorkspacePointer>(argument.value)) return true;
    const auto* span = std::get_if<DeviceSpan>(&argument.value);
    return span != nullptr && span->element.value_or(input.type) == input.type;
  }
  auto* number = std::get_if<Number>(&argument.value);
  const std::optional<Number> converted =
      number != nullptr ? number->converted_to(input.type) : std::nullopt;
  if (converted) *number = *converted;
  return converted.has_value();
}

}  // namespace

Call::Call(std::string_view kernel, const std::vector<Input>& inputs, Arguments arguments)
    : kernel_(kernel), inputs_(&inputs), arguments_(std::move(arguments)) {
  if (arguments_.size() != inputs.size()) {
    std::string names;
    for (const Input& input : inputs) names += (names.empty() ? "" : ", ") + input.name;
    throw ArgumentError(fmt::format("{} takes {} arguments ({}), not {}", kernel, inputs.size(),
                                    names, arguments_.size()));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = inputs[i];
    if (!conform(arguments_[i], input)) {
      throw ArgumentError(fmt::format("{}: '{}' must be {} {}, not {}", kernel, input.name,
                                      input.is_buffer ? "a buffer of" : "a number that fits",
                                      name_of(input.type), describe(arguments_[i])));
    }
    const auto* span = std::get_if<DeviceSpan>(&arguments_[i].value);
    if (span != nullptr && span->address % static_cast<u64>(size_of(input.type)) != 0) {
      throw ArgumentError(fmt::format("{}: '{}' is not aligned to its {}-byte elements", kernel,
                                      input.name, size_of(input.type)));
    }
  }
}

std::size_t Call::position(std::string_view name, bool is_buffer) const {
  for (std::size_t i = 0; i < inputs_->size(); ++i) {
    const Input& input = (*inputs_)[i];
    // Planners ask for many names, most of which differ in their first or last letter.
    if (input.name.size() == name.size() && input.is_buffer == is_buffer && !name.empty() &&
        input.name.front() == name.front() && input.name.back() == name.back() &&
        input.name == name)
      return i;
  }
  throw ArgumentError(
      fmt::format("{} has no {} named '{}'", kernel_, is_buffer ? "buffer" : "scalar", name));
}

u64 Call::number(std::string_view name, Type type) const {
  const Argument& argument = arguments_[position(name, false)];
  if (const auto converted = std::get<Number>(argument.value).converted_to(type))
    return converted->bits;
  throw ArgumentError(fmt::format("{}: '{}' is {}, which does not fit {}", kernel_, name,
                                  describe(argument), name_of(type)));
}

DeviceSpan Call::buffer(std::string_view name) const {
  const Argument& argument = arguments_[position(name, true)];
  const auto* scratch = std::get_if<WorkspacePointer>(&argument.value);
  return scratch != nullptr ? DeviceSpan{WorkspacePointer::kAlignment + scratch->offset}
                            : std::get<DeviceSpan>(argument.value);
}

void Call::require_elements(std::string_view name, u64 count) const {
  const std::size_t i = position(name, true);
  const DeviceSpan span = buffer(name);
  if (span.address != 0 && !span.bytes) return;
  const u64 held = span.bytes.value_or(0) / static_cast<u64>(size_of((*inputs_)[i].type));
  if (held < count) {
    throw ShapeError(fmt::format("{}: this call reaches {} elements of '{}', which {}", kernel_,
                                 count, name,
                                 span.bytes ? fmt::format("has {}", held) : "is null"));
  }
}

void Plan::append(Plan later) {
  for (Launch& launch : later.launches) launches.push_back(std::move(launch));
  workspace_bytes = std::max(workspace_bytes, later.workspace_bytes);
}

Kernel::Kernel(Module module, std::vector<Input> inputs, Planner planner)
    : module_(std::move(module)), inputs_(std::move(inputs)), planner_(std::move(planner)) {}

Plan Kernel::plan(Arguments arguments) const {
  return planner_(Call(module_.name(), inputs_, std::move(arguments)));
}

}  // namespace ptxgen

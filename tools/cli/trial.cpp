#include "cli/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "support/reference.hpp"

namespace ptxgen::tools {

std::size_t host_bytes(const Problem& problem, bool with_reference) {
  // An element may be held at once in an array, on the CPU device, and twice as a double.
  const std::size_t size = Element::of(problem.type()).bytes;
  return problem.elements() * 2 * (size + (with_reference ? sizeof(double) : 0));
}

std::vector<Array> random_inputs(const Problem& problem, u64 seed) {
  std::vector<Array> inputs;
  for (const Problem::Operand& input : problem.inputs()) {
    const u64 own = seed * 16 + inputs.size();
    inputs.push_back(input.draw ? input.draw(own)
                                : Array::random(input.type.value_or(problem.type()), input.shape,
                                                own, input.deviation));
  }
  return inputs;
}

std::vector<Array> repeating_inputs(const Problem& problem, u64 seed) {
  // A prime, so that no two rows or tiles are alike.
  constexpr std::size_t kPeriod = 100'003;
  std::vector<Array> inputs;
  for (const Problem::Operand& input : problem.inputs()) {
    if (input.draw) {
      inputs.push_back(input.draw(seed * 16 + inputs.size()));
      continue;
    }
    const std::size_t count = count_of(input.shape);
    Array array = Array::random(input.type.value_or(problem.type()),
                                {static_cast<s64>(std::min(count, kPeriod))},
                                seed * 16 + inputs.size(), input.deviation);
    const std::size_t period = array.data.size();
    array.shape = input.shape;
    array.data.resize(count * array.element.bytes);
    for (std::size_t at = period; at < array.data.size(); at += period)
      std::memcpy(&array.data[at], array.data.data(), std::min(period, array.data.size() - at));
    inputs.push_back(std::move(array));
  }
  return inputs;
}

Allocation upload(const Device& device, const Array& array) {
  Allocation memory = device.allocate_bytes(array.data.size());
  memory.write(array.data);
  return memory;
}

Array download(const Allocation& memory, const Element& element, Shape shape) {
  Array array = Array::zeros(element, std::move(shape));
  memory.read(array.data);
  return array;
}

Trial::Trial(const Problem& problem, const Device& device, const Kernel& kernel,
             const std::vector<Array>& inputs)
    : problem_(&problem), program_(device.load(kernel)) {
  for (const Problem::Operand& operand : problem.inputs()) {
    const Array& input = inputs.at(inputs_.size());
    inputs_.push_back(operand.stored ? upload(device, operand.stored->from(input))
                                     : upload(device, input));
  }
  if (problem.updates_in_place()) {
    output_ = std::move(inputs_.back());
    inputs_.pop_back();
  } else {
    output_ = device.allocate_bytes(problem.output_bytes());
    output_.fill(std::byte{0xff});
  }
  arguments_ = problem.arguments({inputs_.begin(), inputs_.end()}, output_);
}

Array Trial::result() const {
  return download(output_, Element::of(problem_->output_type()), problem_->output().shape);
}

Verdict::Verdict(const Array& result, const std::vector<double>& wanted, Type type)
    : error(reference::relative_error(result.values(), wanted)),
      tolerance(reference::tolerance(type)) {}

std::string Verdict::text() const {
  return fmt::format("error {:.1e} of the largest value, limit {:.1e}", error, tolerance);
}

}  // namespace ptxgen::tools

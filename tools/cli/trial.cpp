#include "cli/trial.hpp"

#include <fmt/format.h>

#include "support/host_memory.hpp"
#include "support/reference.hpp"

namespace ptxgen::tools {

void require_host_memory(const Problem& problem) {
  // An element may be held at once in its own type, on the CPU device, and twice as a double.
  std::size_t elements = count_of(problem.output().shape);
  for (const Problem::Operand& input : problem.inputs()) elements += count_of(input.shape);
  const std::size_t bytes =
      elements * (2 * static_cast<std::size_t>(size_of(problem.type())) + 2 * sizeof(double));
  if (const std::size_t free = free_host_bytes(); bytes > free)
    throw OutOfMemory("the host", bytes, free);
}

std::vector<Array> random_inputs(const Problem& problem, u64 seed) {
  require_host_memory(problem);
  std::vector<Array> inputs;
  for (const Problem::Operand& input : problem.inputs()) {
    inputs.push_back(
        Array::random(problem.type(), input.shape, seed * 16 + inputs.size(), input.deviation));
  }
  return inputs;
}

Allocation upload(const Device& device, const Array& array) {
  Allocation memory = device.allocate_bytes(array.data.size());
  memory.write(array.data);
  return memory;
}

Array download(const Allocation& memory, Element element, Shape shape) {
  Array array{std::move(element), std::move(shape), std::vector<std::byte>(memory.bytes())};
  memory.read(array.data);
  return array;
}

Trial::Trial(const Problem& problem, const Device& device, const Kernel& kernel,
             const std::vector<Array>& inputs)
    : problem_(&problem), program_(device.load(kernel)) {
  for (const Array& input : inputs) inputs_.push_back(upload(device, input));
  if (problem.updates_in_place()) {
    output_ = std::move(inputs_.back());
    inputs_.pop_back();
  } else {
    output_ = device.allocate_bytes(count_of(problem.output().shape) *
                                    static_cast<std::size_t>(size_of(problem.type())));
    output_.fill(std::byte{0xff});
  }
  arguments_ = problem.arguments({inputs_.begin(), inputs_.end()}, output_);
}

Array Trial::result() const {
  return download(output_, Element::of(problem_->type()), problem_->output().shape);
}

Verdict::Verdict(const Array& result, const std::vector<double>& wanted, Type type)
    : error(reference::relative_error(result.values(), wanted)),
      tolerance(reference::tolerance(type)) {}

std::string Verdict::text() const {
  return fmt::format("error {:.1e} of the largest value, limit {:.1e}", error, tolerance);
}

}  // namespace ptxgen::tools

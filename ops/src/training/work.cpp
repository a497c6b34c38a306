#include "training/work.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "dispatch.hpp"

namespace ptxgen::ops {
namespace {

const Tensor& result_in(std::string_view op, const Into& into) {
  if (!into.out || !into.out->grad())
    throw ArgumentError(
        fmt::format("{}: into.out must be the forward call's result, with its gradient", op));
  return *into.out;
}

}  // namespace

Tensor Work::fill(const Tensor& tensor, f32 value) const {
  return map(
      {tensor.on(device_)}, [value](const Vals<f32>& /*unused*/) { return constant<f32>(value); },
      into(tensor));
}

Tensor Work::mapped(Type type, const Shape& shape, const std::vector<Tensor>& inputs,
                    const kernels::MapFunction& function) const {
  std::vector<Tensor> own = inputs;
  own.front() = own.front().on(device_);
  return map(own, function, into(scratch(type, shape)));
}

Tensor Work::as_type(const Tensor& tensor, Type type) const {
  return tensor.type() == type ? tensor.on(device_) : convert(tensor.on(device_), type, stream_);
}

/// Each run of axes is a product with ones, so that the GEMM's kernels fix the order of the terms.
Tensor Work::sum_to(const Tensor& tensor, const Shape& shape) const {
  if (tensor.count() == count_of(shape))
    return tensor.try_view(shape) ? tensor.view(shape) : as_dense(tensor, stream_).view(shape);
  if (tensor.count() == 0) return fill(scratch(Type::F32, shape), 0);
  Shape wanted = shape;
  wanted.insert(wanted.begin(), tensor.shape().size() - shape.size(), 1);
  Shape sizes = tensor.shape();
  auto end = sizes.end();
  const auto wanted_at = [&](Shape::iterator at) {
    return wanted[static_cast<std::size_t>(at - sizes.begin())];
  };
  while (*(end - 1) == wanted_at(end - 1)) --end;
  auto begin = end;
  while (begin != sizes.begin() && wanted_at(begin - 1) == 1) --begin;

  const s64 outer = count_of({sizes.begin(), begin});
  const s64 terms = count_of({begin, end});
  const s64 inner = count_of({end, sizes.end()});
  const Tensor ones = fill(scratch(tensor.type(), {terms}), 1);
  const Tensor stack = as_rows(tensor.on(device_), {outer, terms, inner}, stream_);
  const Tensor sums = scratch(Type::F32, {outer, inner});
  inner == 1 ? matmul(stack.select(2, 0), ones, {.into = into(sums.select(1, 0))})
             : matmul(ones, stack, {.into = into(sums)});
  std::fill(begin, end, 1);
  return sum_to(sums.view(sizes), shape);
}

void Work::launch(const kernels::TrainingSpec& spec, Arguments arguments) const {
  const auto generate = [&] {
    return std::visit([&](const auto& own) { return kernels::generate(own, device_.target()); },
                      spec);
  };
  const std::shared_ptr<const CompiledKernel> found = compiled(device_, spec, generate);
  PreparedPlan(found->program, found->kernel.plan(std::move(arguments)))
      .run(device_, stream_ ? *stream_ : device_.default_stream(), device_.options().inspection);
}

BackwardPass::BackwardPass(std::string_view op, const Tensor& first, const Into& into,
                           const Shape& shape, backward::Update update)
    : Work(first.device(), into.stream),
      op_(op),
      result_(result_in(op, into)),
      adds_(update == backward::Update::Add) {
  const Checker check(op, "its first input", first, Checker::First::Any);
  check.any_float("out", result_);
  check.shaped("out", result_, shape);
}

void BackwardPass::check_gradients(std::initializer_list<std::optional<Tensor>> inputs) const {
  for (const std::optional<Tensor>& input : inputs) {
    const std::optional<Tensor> gradient = gradient_of(input);
    if (!gradient) continue;
    require_distinct_elements(fmt::format("{}: a gradient", op_), *gradient);
    const auto is_apart = [&](const std::optional<Tensor>& read) {
      return !read || are_disjoint(*gradient, *read);
    };
    if (!is_apart(incoming()) || !std::all_of(inputs.begin(), inputs.end(), is_apart))
      throw ArgumentError(fmt::format(
          "{}: a gradient shares memory with an input, or with the result's gradient", op_));
  }
}

void BackwardPass::refuse_derivative(std::string_view of, bool is_asked) const {
  if (is_asked) throw ArgumentError(fmt::format("{}: there is no derivative for {}", op_, of));
}

void BackwardPass::give(const std::optional<Tensor>& gradient, const Tensor& value) const {
  if (!gradient) return;
  const Tensor sum = sum_to(value, gradient->shape()).on(device());
  if (!adds_) {
    copy(sum, into(*gradient));
  } else {
    map(
        {sum, *gradient}, [](const Vals<f32>& both) { return both[0] + both[1]; }, into(*gradient));
  }
}

void BackwardPass::give_product(const std::optional<Tensor>& gradient, const Tensor& a,
                                const Tensor& b, f32 alpha, bool adds) const {
  if (!gradient) return;
  // A GEMM writes rows, so a column-major gradient takes the transposed product.
  if (!has_rows(gradient) && has_rows(gradient->transpose()))
    return give_product(gradient->transpose(), b.transpose(), a.transpose(), alpha, adds);
  matmul(a.on(device()), b,
         {.alpha = alpha, .residual = adds ? gradient : std::nullopt, .into = into(*gradient)});
}

BackwardPass::Target::Target(const BackwardPass& pass, const Tensor& gradient, bool suits)
    : pass_(&pass),
      original_(suits ? std::nullopt : std::optional(gradient)),
      tensor_(suits ? gradient : pass.scratch(gradient.type(), gradient.shape())) {
  if (!suits && pass.adds()) copy(gradient.on(pass.device()), pass.into(tensor_));
}

void BackwardPass::Target::finish() const {
  if (original_) copy(tensor_, pass_->into(*original_));
}

bool are_aligned(std::initializer_list<std::optional<Tensor>> tensors) {
  return std::all_of(tensors.begin(), tensors.end(), [](const std::optional<Tensor>& tensor) {
    return !tensor || tensor->span().address % 16 == 0;
  });
}

}  // namespace ptxgen::ops

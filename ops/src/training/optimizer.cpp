// The gradients' norm and AdamW, each as one launch over a table of all the parameters.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "training/work.hpp"

namespace ptxgen::ops {
namespace {

using kernels::ParameterRow;

class Table {
 public:
  Table(std::string_view op, const Tensor& first, const std::optional<Stream>& stream)
      : check_(op, "the first parameter", first), work_(first.device(), stream) {}

  const Work& work() const { return work_; }
  s64 blocks() const { return blocks_; }

  /// `state` is the parameter's values and its three of f32, or nothing.
  void add(const Tensor& parameter, const std::vector<Tensor>& state) {
    const std::string name = fmt::format("parameter {}", count_++);
    check_.any_float(name, parameter);
    if (!parameter.grad())
      throw ArgumentError(fmt::format("{}: {} has no gradient", check_.op(), name));
    for (const Tensor& each : state) {
      check_.exactly("the state of " + name, each, parameter.shape(),
                     &each == state.data() ? parameter.type() : Type::F32);
      if (!each.is_contiguous())
        throw ShapeError(fmt::format("{}: {} and its state must be contiguous", check_.op(), name));
    }
    if (parameter.count() == 0) return;
    const Tensor& gradient =
        kept_.emplace_back(as_dense(parameter.grad()->on(work_.device()), work_.stream()));
    const auto address = [&](std::size_t which) {
      return which < state.size() ? state[which].span().address : 0;
    };
    const ParameterRow row{static_cast<u64>(blocks_),
                           static_cast<u64>(parameter.count()),
                           static_cast<u64>(parameter.type()),
                           gradient.span().address,
                           address(0),
                           address(1),
                           address(2),
                           address(3)};
    const auto words = std::bit_cast<std::array<u64, sizeof row / sizeof(u64)>>(row);
    words_.insert(words_.end(), words.begin(), words.end());
    is_aligned_ &=
        (row.gradient | row.values | row.master | row.mean | row.square | row.count * 4) % 16 == 0;
    blocks_ += ceil_div(parameter.count(), ParameterRow::kElementsInBlock);
    types_.insert(parameter.type());
  }

  void launch(bool is_adamw, bool clips, const Arguments& rest) const {
    if (words_.empty()) return;
    constexpr auto kWords = static_cast<s64>(kernels::WriteWordsSpec::kWords);
    const Tensor table = work_.scratch(Type::U64, {std::ssize(words_)});
    for (s64 first = 0; first < table.count(); first += kWords) {
      const Tensor part = table.slice(0, first, std::min(first + kWords, table.count()));
      Arguments arguments{part.span(), part.count()};
      for (s64 i = first; i < first + kWords; ++i)
        arguments.emplace_back(i < table.count() ? words_[static_cast<std::size_t>(i)] : 0);
      work_.launch(kernels::WriteWordsSpec{}, std::move(arguments));
    }
    Arguments arguments{kept_.size(), blocks_, table.span()};
    arguments.insert(arguments.end(), rest.begin(), rest.end());
    work_.launch(
        kernels::ParametersSpec{
            is_adamw, clips, {types_.begin(), types_.end()}, is_aligned_ ? 4 : 1},
        std::move(arguments));
  }

 private:
  Checker check_;
  Work work_;
  std::size_t count_ = 0;
  s64 blocks_ = 0;
  std::vector<u64> words_;
  std::vector<Tensor> kept_;
  std::set<Type> types_;
  bool is_aligned_ = true;
};

void check_options(const AdamWOptions& options) {
  const auto require = [](bool holds, const char* name, const char* range, auto value) {
    if (!holds)
      throw ArgumentError(fmt::format("adamw: {} must be {}, not {}", name, range, value));
  };
  require(options.step >= 1, "the step", "1 or more", options.step);
  require(options.learning_rate >= 0, "the learning rate", "0 or more", options.learning_rate);
  require(options.eps >= 0, "eps", "0 or more", options.eps);
  require(options.weight_decay >= 0, "the weight decay", "0 or more", options.weight_decay);
  require(options.max_norm >= 0, "max_norm", "0 or more", options.max_norm);
  for (const f64 beta : {options.beta1, options.beta2})
    require(beta >= 0 && beta < 1, "a beta", "from 0 to below 1", beta);
}

/// Two blocks must never update the same memory.
void require_distinct(const std::vector<AdamWState>& states) {
  std::vector<std::pair<u64, u64>> spans;
  for (const AdamWState& state : states) {
    const bool is_own_master = state.parameter.type() == Type::F32;
    if (is_own_master && state.master.span().address != state.parameter.span().address)
      throw ArgumentError("adamw: a parameter of f32 is its own master");
    for (const Tensor* each : {&state.parameter, &state.master, &state.mean, &state.square}) {
      if (each->count() != 0 && !(is_own_master && each == &state.master))
        spans.emplace_back(each->span().address, each->bytes());
    }
  }
  std::sort(spans.begin(), spans.end());
  const auto overlap = [](const auto& a, const auto& b) { return a.first + a.second > b.first; };
  if (std::adjacent_find(spans.begin(), spans.end(), overlap) != spans.end())
    throw ArgumentError(
        "adamw: two of the parameters and their states share memory; give a tied one once");
}

}  // namespace

Tensor gradient_norm(const std::vector<Tensor>& parameters, const Into& into) {
  if (parameters.empty()) throw ArgumentError("gradient_norm needs at least one parameter");
  Table table("gradient_norm", parameters.front(), into.stream);
  for (const Tensor& parameter : parameters) table.add(parameter, {});
  const Tensor squares = table.work().scratch(Type::F32, {table.blocks()});
  table.launch(false, false, {squares.span()});
  return map(
      {table.work().sum_to(squares, {})}, [](const Vals<f32>& sum) { return sqrt(sum[0]); }, into);
}

AdamWState AdamWState::of(const Tensor& parameter) {
  const auto zeros = [&] {
    return Tensor::zeros(parameter.device(), Type::F32, parameter.shape());
  };
  return {parameter, parameter.type() == Type::F32 ? parameter : convert(parameter, Type::F32),
          zeros(), zeros()};
}

void adamw(const std::vector<AdamWState>& states, const AdamWOptions& options) {
  check_options(options);
  if (states.empty()) return;
  const Tensor& first = states.front().parameter;
  if (first.device().is_capturing())
    throw ArgumentError("adamw cannot be captured, since each replay would be the same step");
  Table table("adamw", first, options.stream);
  for (const AdamWState& state : states)
    table.add(state.parameter, {state.parameter, state.master, state.mean, state.square});
  require_distinct(states);
  Checker("adamw", "the first parameter", first).exactly("norm", options.norm, {}, Type::F32);

  const auto correction = [&](f64 beta) {
    return 1 - std::pow(beta, static_cast<f64>(options.step));
  };
  Arguments rest{1 - options.learning_rate * options.weight_decay,
                 1 - options.beta1,
                 1 - options.beta2,
                 options.learning_rate / correction(options.beta1),
                 1 / std::sqrt(correction(options.beta2)),
                 options.eps};
  if (options.norm) rest.insert(rest.end(), {options.max_norm, options.norm->span()});
  table.launch(true, options.norm.has_value(), rest);
}

}  // namespace ptxgen::ops

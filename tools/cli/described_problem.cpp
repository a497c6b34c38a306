#include "cli/described_problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "support/gguf_reference.hpp"

namespace ptxgen::tools {
namespace {

class DescribedProblem final : public Problem {
 public:
  explicit DescribedProblem(Description description) : own_(std::move(description)) {}

  std::string name() const override { return own_.name; }
  Type type() const override { return own_.type; }
  std::vector<Operand> inputs() const override { return own_.inputs; }
  Operand output() const override { return own_.output; }
  double flops() const override { return own_.flops; }
  Type precision() const override { return own_.precision.value_or(output_type()); }

  Kernel generate(Target target, int processors) const override {
    // A device's own buffers are all aligned like these.
    return own_.generate(Spans(own_.inputs.size() + 1, DeviceSpan{256}), {target, processors});
  }
  Arguments arguments(const Spans& inputs, const DeviceSpan& output) const override {
    Spans all = inputs;
    all.push_back(output);
    return own_.arguments(all);
  }
  Values reference(const std::vector<Array>& inputs) const override {
    return own_.reference(inputs);
  }
  Peer peer(const Device& /*device*/, const std::vector<Array>& /*inputs*/) const override {
    throw Unsupported("the GPU kit times it beside PyTorch");
  }

 private:
  Description own_;
};

template <Scalar T>
Array array_of(const std::vector<T>& values, Shape shape) {
  const std::span bytes = std::as_bytes(std::span(values));
  return {Element::of(type_of<T>()), std::move(shape), {bytes.begin(), bytes.end()}};
}

/// Throws ArgumentError unless they are all from 0 to `most`.
template <class T>
std::vector<T> whole_numbers(std::string_view name, const Array& array, s64 most) {
  std::vector<T> numbers;
  for (const double value : array.values()) {
    if (!(value >= 0 && value <= static_cast<double>(most)) || value != std::floor(value))
      throw ArgumentError(
          fmt::format("{} holds {}, and must hold whole numbers from 0 to {}", name, value, most));
    numbers.push_back(static_cast<T>(value));
  }
  return numbers;
}

}  // namespace

std::unique_ptr<Problem> problem_of(Description description) {
  return std::make_unique<DescribedProblem>(std::move(description));
}

std::unique_ptr<Problem> problem_of(Description description, const std::vector<FileShape>& files) {
  std::string names;
  for (const Problem::Operand& input : description.inputs) names += ' ' + input.name;
  if (files.size() != description.inputs.size())
    throw ArgumentError(fmt::format("{} takes the files{}, and was given {}", description.name,
                                    names, files.size()));
  for (std::size_t i = 0; i < files.size(); ++i) {
    const Problem::Operand& input = description.inputs[i];
    if (files[i].shape != input.shape) {
      throw ShapeError(fmt::format("{} has shape {}, and as {} it must have shape {}",
                                   files[i].path, text_of(files[i].shape), input.name,
                                   text_of(input.shape)));
    }
  }
  return problem_of(std::move(description));
}

s64 size_in(const std::vector<FileShape>& files, std::size_t file, std::size_t rank,
            std::size_t axis) {
  if (file >= files.size())
    throw ArgumentError(fmt::format("this kernel takes at least {} files", file + 1));
  const auto& [path, shape, has_floats] = files[file];
  if (shape.size() != rank)
    throw ShapeError(
        fmt::format("{} has shape {}, and must have {} axes", path, text_of(shape), rank));
  return shape[axis];
}

Problem::Operand indices(std::string name, s64 count, s64 most, bool rise) {
  const auto draw = [=](u64 seed) {
    if (most < 0 && count != 0)
      throw ShapeError(fmt::format("there is nothing for {} to name", name));
    std::mt19937_64 engine(seed);
    std::vector<s64> values(static_cast<std::size_t>(count));
    for (s64& value : values) value = static_cast<s64>(engine() % static_cast<u64>(most + 1));
    if (rise) std::sort(values.begin(), values.end());
    return array_of(values, {count});
  };
  const auto narrow = [=](const Array& given) {
    const std::vector<s32> values = whole_numbers<s32>(name, given, std::min<s64>(most, INT32_MAX));
    if (rise && !std::is_sorted(values.begin(), values.end()))
      throw ArgumentError(name + " must not fall");
    return array_of(values, {count});
  };
  return {.name = std::move(name),
          .shape = {count},
          .draw = draw,
          .stored = {{Type::S32, {count}, narrow}}};
}

WeightMatrix::WeightMatrix(std::string_view format, s64 rows, s64 cols)
    : type_(format.empty() ? nullptr : &kernels::GgufType::named(format)),
      rows_(rows),
      cols_(cols) {
  if (type_ != nullptr && cols % type_->block_depth != 0)
    throw ShapeError(fmt::format("a row of {} has a multiple of {} weights, not {}", format,
                                 type_->block_depth, cols));
}

s64 WeightMatrix::cols_in(std::string_view format, s64 stored) {
  if (format.empty()) return stored;
  const kernels::GgufType& type = kernels::GgufType::named(format);
  return ceil_div<s64>(stored, type.block_bytes) * type.block_depth;
}

std::optional<kernels::WeightFormat> WeightMatrix::format() const {
  return type_ != nullptr ? std::optional(type_->format) : std::nullopt;
}

Problem::Operand WeightMatrix::operand(std::string name, double size) const {
  if (type_ == nullptr) return {std::move(name), {rows_, cols_}, size};
  const Shape of_blocks{rows_, cols_ / type_->block_depth * type_->block_bytes};
  const Shape of_strips{ceil_div<s64>(rows_, kernels::kStripRows),
                        kernels::strip_words(type_->format, cols_)};
  const auto draw = [*this, of_blocks, size](u64 seed) {
    return array_of(
        reference::random_blocks(type_->format.name, count_of({rows_, cols_}), size, seed),
        of_blocks);
  };
  const auto pack = [*this, of_strips, name](const Array& given) {
    const std::vector<u8> blocks = whole_numbers<u8>(name, given, UINT8_MAX);
    return array_of(
        kernels::pack_weights(type_->format, rows_, cols_, type_->reader(blocks.data(), cols_)),
        of_strips);
  };
  return {.name = std::move(name),
          .shape = of_blocks,
          .draw = draw,
          .stored = {{Type::U64, of_strips, pack}}};
}

Values WeightMatrix::values(const Array& given) const {
  if (type_ == nullptr) return given.values();
  return reference::dequantise(type_->format.name, whole_numbers<u8>("a block", given, UINT8_MAX));
}

}  // namespace ptxgen::tools

// The kernels that take an array and some vectors as long as its last axis, and give its like.
#include <fmt/format.h>

#include <cmath>
#include <ptxgen/kernels/elementwise.hpp>
#include <ptxgen/kernels/rows.hpp>

#include "cli/trial.hpp"
#include "support/reference.hpp"

namespace ptxgen::tools {
namespace {

using kernels::RowOperation;

struct Kind {
  std::string_view name;
  std::string_view summary;
  std::string (*flags)();
  std::string_view files;
  std::array<const char*, 2> vectors;
  std::optional<RowOperation> operation;  ///< none for bias-activation
};

constexpr Kind kKinds[] = {
    {"softmax",
     "over the last axis, of any length",
     flags_of<ops::declared::Softmax>,
     "X.npy",
     {},
     RowOperation::Softmax},
    {"layernorm",
     "over the last axis, with gamma and beta",
     flags_of<ops::declared::AnyNorm>,
     "X.npy GAMMA.npy BETA.npy",
     {"gamma", "beta"},
     RowOperation::LayerNorm},
    {"rmsnorm",
     "over the last axis, with gamma",
     flags_of<ops::declared::AnyNorm>,
     "X.npy GAMMA.npy",
     {"gamma"},
     RowOperation::RmsNorm},
    {"bias-activation",
     "activation(X + bias)",
     flags_of<ops::declared::BiasActivation>,
     "X.npy BIAS.npy",
     {"bias"},
     {}},
};

class RowProblem final : public Problem {
 public:
  RowProblem(const Kind& kind, const KernelOptions& options, Shape shape)
      : kind_(kind),
        type_(options.dtype.value()),
        activation_(options.bias_activation.activation),
        eps_(options.norm.eps),
        shape_(std::move(shape)),
        cols_(shape_.back()),
        rows_(static_cast<s64>(count_of({shape_.begin(), shape_.end() - 1}))) {}

  std::string name() const override {
    return fmt::format("{} {} {}x{}{}", kind_.name, name_of(type_), rows_, cols_,
                       kind_.operation ? "" : fmt::format(" {}", name_of(activation_)));
  }

  Type type() const override { return type_; }
  Operand output() const override { return {"y", shape_}; }

  std::vector<Operand> inputs() const override {
    std::vector<Operand> all{{"x", shape_, 3}};
    for (const char* vector : kind_.vectors) {
      if (vector != nullptr) all.push_back({vector, {cols_}});
    }
    return all;
  }

  Kernel generate(Target target, int /*processors*/) const override {
    return kind_.operation ? kernels::row_kernel(row_spec(target), target)
                           : kernels::bias_activation(map_spec(), activation_, target);
  }

  Arguments arguments(const std::vector<DeviceSpan>& inputs,
                      const DeviceSpan& output) const override {
    return kind_.operation ? kernels::arguments(row_spec(), row_call(inputs, output))
                           : kernels::arguments(map_spec(), map_call(inputs, output));
  }

  std::vector<double> reference(const std::vector<Array>& inputs) const override {
    std::vector<double> y = inputs[0].values();
    if (y.empty()) return y;
    const auto cols = static_cast<std::size_t>(cols_);
    const std::vector<double> first =
        inputs.size() > 1 ? inputs[1].values() : std::vector<double>(cols, 1);
    const std::vector<double> second =
        inputs.size() > 2 ? inputs[2].values() : std::vector<double>(cols);
    for (std::size_t start = 0; start < y.size(); start += cols) {
      const std::span row(&y[start], cols);
      if (kind_.operation == RowOperation::Softmax) {
        reference::softmax(row);
      } else if (kind_.operation) {
        reference::normalize(row, kind_.operation == RowOperation::LayerNorm, eps_);
      }
      for (std::size_t j = 0; j < cols; ++j)
        row[j] = kind_.operation ? row[j] * first[j] + second[j]
                                 : reference::activate(activation_, row[j] + first[j]);
    }
    return y;
  }

  Peer peer(const Device& device, const std::vector<Array>& inputs) const override {
    const auto buffers = std::make_shared<std::array<Allocation, 2>>(
        std::array{upload(device, inputs[0]), upload(device, inputs[0])});
    return {"a copy on the device", [buffers] { buffers->back().copy_from(buffers->front()); }, {}};
  }

 private:
  kernels::RowCall row_call(const std::vector<DeviceSpan>& inputs, const DeviceSpan& output) const {
    const auto input = [&](std::size_t i) { return i < inputs.size() ? inputs[i] : DeviceSpan{}; };
    return {{inputs[0]}, {output}, rows_, cols_, eps_, input(1), input(2)};
  }
  kernels::MapCall map_call(const std::vector<DeviceSpan>& inputs, const DeviceSpan& output) const {
    return {{rows_, cols_},
            {{inputs[0], type_, {cols_, 1}}, {inputs[1], type_, {0, 1}}},
            {output, type_, {cols_, 1}}};
  }

  // A device's own buffers are all aligned like this one.
  static constexpr DeviceSpan kAligned{256};
  kernels::RowSpec row_spec(Target target = {}) const {
    return kernels::fit({kind_.operation.value(), type_},
                        row_call(std::vector(inputs().size(), kAligned), kAligned), target);
  }
  kernels::MapSpec map_spec() const {
    return kernels::fit(map_call({kAligned, kAligned}, kAligned));
  }

  const Kind& kind_;
  Type type_;
  kernels::Activation activation_;
  f32 eps_;
  Shape shape_;
  s64 cols_;
  s64 rows_;
};

template <std::size_t Which>
std::unique_ptr<Problem> from_options(const KernelOptions& options) {
  return std::make_unique<RowProblem>(kKinds[Which], options,
                                      Shape{options.size("rows"), options.size("cols")});
}

template <std::size_t Which>
std::unique_ptr<Problem> from_files(const KernelOptions& options,
                                    const std::vector<FileShape>& files) {
  require_files(options, files, kKinds[Which].files);
  const FileShape& x = files.front();
  if (x.shape.empty())
    throw ShapeError(fmt::format("{} has shape (), and must have at least one axis", x.path));
  for (const FileShape& vector : std::span(files).subspan(1)) {
    if (vector.shape == Shape{x.shape.back()} || vector.shape == Shape{1, x.shape.back()}) continue;
    refuse_shapes(x, vector,
                  fmt::format("the second must have shape {}", text_of({x.shape.back()})));
  }
  return std::make_unique<RowProblem>(kKinds[Which], options, x.shape);
}

template <std::size_t Which>
Problems test_cases(Target /*target*/) {
  Problems cases;
  KernelOptions options;
  for (const Type type : {Type::F32, Type::F16, Type::BF16}) {
    options.dtype = type;
    // Part of a warp, a warp, a block and the fullest block for a row, then rows that are streamed
    // or take a cluster; at each alignment somewhere.
    for (const s64 cols : {1, 26, 504, 4100, 8191, 32760, 40008, 20001}) {
      options.bias_activation.activation =
          kernels::all_activations()[cases.size() % kernels::all_activations().size()];
      cases.push_back(
          std::make_unique<RowProblem>(kKinds[Which], options, Shape{cols < 1000 ? 133 : 3, cols}));
    }
  }
  return cases;
}

template <std::size_t Which>
Problems model_cases(const Card& /*card*/) {
  Problems cases;
  KernelOptions options;
  options.dtype = Type::BF16;
  options.bias_activation.activation = kernels::Activation::Gelu;
  // A head, hidden states, and vocabularies. Only the length of a row decides the kernel.
  for (const s64 cols : {128, 768, 2048, 4096, 5120, 32000, 50257, 128256})
    cases.push_back(std::make_unique<RowProblem>(kKinds[Which], options, Shape{2, cols}));
  return cases;
}

std::vector<KernelOptions> bench_cases(const KernelOptions& options, const Device& device) {
  KernelOptions one = options;
  one.dtype = options.dtype.value_or(Type::BF16);
  one.sizes = {{"rows", device.is_gpu() ? 16384 : 1024},
               {"cols", 4096}};  // on a GPU, well past its L2 cache
  return {one};
}

template <std::size_t Which>
Family family() {
  const Kind& kind = kKinds[Which];
  return {kind.name,           kind.summary,      "--rows --cols " + kind.flags(),
          from_options<Which>, from_files<Which>, test_cases<Which>,
          model_cases<Which>,  bench_cases};
}

}  // namespace

std::vector<Family> row_families() { return {family<0>(), family<1>(), family<2>(), family<3>()}; }

}  // namespace ptxgen::tools

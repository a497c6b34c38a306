// What the commands need to know of a kernel. A new kernel adds a Family, and gets them all.
#pragma once

#include <functional>
#include <memory>
#include <ptxgen/runtime.hpp>

#include "cli/options.hpp"
#include "support/array.hpp"

namespace ptxgen::tools {

/// An H100's. Where there is no device to ask, or all devices should run the same variants, this
/// steers the choice of tiles.
constexpr int kAssumedProcessors = 132;

/// All that the heuristics know of a GPU.
struct Card {
  Target target;
  int processors = 0;
};

/// Another library's version of a problem.
struct Peer {
  std::string name;
  /// Computes the result once, in order with the device's default stream.
  std::function<void()> run;
  /// Empty for a peer that only moves as many bytes.
  std::function<std::vector<double>()> result;
};

/// One kernel at one shape, with its options.
class Problem {
 public:
  struct Operand {
    std::string name;
    Shape shape;
    double deviation = 1;        ///< of random data that keeps the problem well conditioned
    std::optional<Type> type{};  ///< if it is not the problem's
    /// If set, it takes a seed and makes random data, for which a normal distribution will not do.
    std::function<Array(u64)> draw{};
    /// What the device holds, if that is not the array itself.
    struct Stored {
      Type type;
      Shape shape;
      std::function<Array(const Array&)> from;
    };
    std::optional<Stored> stored{};
  };

  virtual ~Problem() = default;

  /// Says what sets it apart: "gemm bf16 64x64x64 nt".
  virtual std::string name() const = 0;
  virtual Type type() const = 0;
  virtual std::vector<Operand> inputs() const = 0;
  virtual Operand output() const = 0;
  /// Of the inputs and the output together.
  std::size_t elements() const;
  /// The same on the device.
  std::size_t bytes() const;
  Type output_type() const { return output().type.value_or(type()); }
  std::size_t output_bytes() const {
    return count_of(output().shape) * Element::of(output_type()).bytes;
  }
  /// The type whose tolerance the result is held to.
  virtual Type precision() const { return output_type(); }
  /// Whether the last input is the output's starting value, and not a buffer of its own.
  virtual bool updates_in_place() const { return false; }
  /// Those of its matrix products.
  virtual double flops() const { return 0; }

  /// Takes the tiling that `tune` stored for it on a device, unless the options chose one.
  virtual void adopt_tuning(const Device& /*device*/) {}

  /// For buffers that are aligned as a device's own are.
  virtual Kernel generate(Target target, int processors) const = 0;
  virtual Arguments arguments(const std::vector<DeviceSpan>& inputs,
                              const DeviceSpan& output) const = 0;
  virtual std::vector<double> reference(const std::vector<Array>& inputs) const = 0;

  /// Throws Unsupported, saying why, if there is none.
  virtual Peer peer(const Device& device, const std::vector<Array>& inputs) const = 0;
};

/// A problem that has a choice of tilings, of which `tune` can store one.
class TiledProblem : public Problem {
 public:
  /// The heuristic's choice is first.
  virtual std::vector<std::string> tilings(Target target, int processors) const = 0;
  virtual std::string shape_class() const = 0;
  /// Has it take one of tilings(), perhaps with so few processors that each block has many tiles.
  void confine(std::string tiling, std::optional<int> processors = {}) {
    tiling_ = std::move(tiling);
    processors_ = processors;
  }

  /// A row runs along the output's last axis. An empty output has none.
  std::size_t output_rows() const;
  /// The reference for some rows, whose numbers ascend.
  virtual std::vector<double> reference_rows(const std::vector<Array>& inputs,
                                             std::span<const std::size_t> rows) const = 0;
  std::vector<double> reference(const std::vector<Array>& inputs) const final;

 protected:
  std::string tiling_;  ///< empty for the heuristic's
  std::optional<int> processors_;
};

using Problems = std::vector<std::unique_ptr<Problem>>;

struct FileShape {
  std::string path;
  Shape shape;
  bool has_floats;
};

struct Family {
  std::string_view name;
  std::string_view summary;
  /// Those that it takes, each followed by a space.
  std::string options;
  /// Each throws ArgumentError. The options' dtype is set.
  std::unique_ptr<Problem> (*from_options)(const KernelOptions& options);
  std::unique_ptr<Problem> (*from_files)(const KernelOptions& options,
                                         const std::vector<FileShape>& files);
  /// Small ragged problems that between them select every variant that the target has.
  Problems (*test_cases)(Target target);
  /// Small problems with the kernels that real models' shapes get on a card, and with launches of
  /// the same kinds. One may come more than once.
  Problems (*model_cases)(const Card& card);
  /// The shapes that `bench` times when it is given none.
  std::vector<KernelOptions> (*bench_cases)(const KernelOptions& options, const Device& device);
  /// Bit i is set if file i has indices or scales, which are read exactly, whatever the dtype.
  unsigned exact_files = 0;

  bool takes(const std::string& option) const {
    return options.find(option + ' ') != std::string_view::npos;
  }
};

Family gemm_family();
Family attention_family();
std::vector<Family> row_families();
std::vector<Family> product_families();
std::vector<Family> token_families();

std::span<const Family> all_families();
/// Throws ArgumentError if there is no such kernel, or it does not take one of the options given.
const Family& family_for(const KernelOptions& options);

/// Throws ArgumentError unless there are as many files as names, which are separated by spaces.
void require_files(const KernelOptions& options, const std::vector<FileShape>& files,
                   std::string_view names);
/// Throws a ShapeError with both files' shapes.
[[noreturn]] void refuse_shapes(const FileShape& one, const FileShape& other,
                                std::string_view reason);

/// The problem that the options describe, in f32 unless they say otherwise.
std::unique_ptr<Problem> problem_from(KernelOptions options);

}  // namespace ptxgen::tools

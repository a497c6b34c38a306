// What the commands need to know of a kernel. A new kernel adds a Family, and gets them all.
#pragma once

#include <functional>
#include <memory>
#include <ptxgen/runtime.hpp>

#include "cli/options.hpp"
#include "support/array.hpp"

namespace ptxgen::tools {

/// Another library's version of a problem.
struct Peer {
  std::string name;
  /// Computes the result once, in order with the device's default stream.
  std::function<void()> run;
  std::function<std::vector<double>()> result;
};

/// One kernel at one shape, with its options.
class Problem {
 public:
  struct Operand {
    std::string name;
    Shape shape;
    double deviation = 1;  ///< of random data that keeps the problem well conditioned
  };

  virtual ~Problem() = default;

  /// Says what sets it apart: "gemm bf16 64x64x64 nt".
  virtual std::string name() const = 0;
  virtual Type type() const = 0;
  virtual std::vector<Operand> inputs() const = 0;
  virtual Operand output() const = 0;
  /// Whether the last input is the output's starting value, and not a buffer of its own.
  virtual bool updates_in_place() const { return false; }
  virtual double flops() const = 0;

  /// For buffers that are aligned as a device's own are.
  virtual Kernel generate(Target target, int processors) const = 0;
  virtual Arguments arguments(const std::vector<DeviceSpan>& inputs,
                              const DeviceSpan& output) const = 0;
  virtual std::vector<double> reference(const std::vector<Array>& inputs) const = 0;

  /// Throws Unsupported, saying why, if there is none.
  virtual Peer peer(const Device& device, const std::vector<Array>& inputs) const = 0;
};

using Problems = std::vector<std::unique_ptr<Problem>>;

/// An input file, as far as shapes go.
struct InputFile {
  std::string path;
  Shape shape;
};

struct Family {
  std::string_view name;
  std::string_view summary;
  /// Each throws ArgumentError. The options' dtype is set.
  std::unique_ptr<Problem> (*from_options)(const KernelOptions& options);
  std::unique_ptr<Problem> (*from_files)(const KernelOptions& options,
                                         const std::vector<InputFile>& files);
  /// Small ragged problems that between them select every variant that the target has.
  Problems (*test_cases)(Target target);
  /// The shapes that `bench` times when it is given none.
  std::vector<KernelOptions> (*bench_cases)(const KernelOptions& options, const Device& device);
};

std::span<const Family> all_families();
/// Throws ArgumentError.
const Family& family_named(std::string_view name);

/// The problem that the options describe, in f32 unless they say otherwise.
std::unique_ptr<Problem> problem_from(KernelOptions options);

}  // namespace ptxgen::tools

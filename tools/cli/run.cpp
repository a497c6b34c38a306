#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/input_files.hpp"
#include "cli/progress.hpp"
#include "cli/tracing.hpp"
#include "cli/trial.hpp"
#include "support/host_memory.hpp"
#include "support/npy.hpp"

namespace ptxgen::tools {
namespace {

struct Job {
  std::unique_ptr<Problem> problem;
  std::vector<Array> inputs{};
  /// bf16 is saved as float32, since numpy.load gives only raw bytes for it.
  bool saves_f16 = false;
  std::vector<std::string> narrowings{};
};

Job job_from_shape(const Options& options) {
  Job job{problem_from(options.kernel)};
  require_host_memory(host_bytes(*job.problem, options.check));
  job.inputs = random_inputs(*job.problem, options.seed);
  job.saves_f16 = job.problem->type() == Type::F16;
  return job;
}

Job job_from_files(const Options& options) {
  const Family& family = family_for(options.kernel);
  if (!options.kernel.sizes.empty()) {
    throw ArgumentError(fmt::format("the files give the shape, so --{} cannot be given too",
                                    options.kernel.sizes.begin()->first));
  }
  InputFiles files(options.files, options.kernel.dtype, [&](std::size_t i) -> std::optional<Type> {
    if (i + 1 == options.files.size() && options.kernel.tensors.contains("sinks")) return Type::F32;
    return i < 8 && (family.exact_files >> i & 1) != 0 ? std::optional(Type::F64) : std::nullopt;
  });
  KernelOptions completed = options.kernel;
  completed.dtype = files.type;
  Job job{family.from_files(completed, files.shapes), std::move(files.arrays),
          files.type == Type::F16 && files.first_element == Element::of(Type::F16),
          std::move(files.narrowings)};
  std::size_t bytes_held = 0;
  for (const Array& input : job.inputs) bytes_held += input.data.size();
  require_host_memory(host_bytes(*job.problem, options.check) - bytes_held);
  return job;
}

/// Launches once, and says how long that took.
Array compute(const Job& job, const Options& options, Progress& progress) {
  Problem& problem = *job.problem;
  const Device device = options.open_device();
  problem.adopt_tuning(device);
  const Trial trial(problem, device, problem.generate(device.target(), device.processors()),
                    job.inputs);
  const Stream& stream = device.default_stream();
  const std::optional<Trace> trace = trace_if_asked(options, progress);
  const Event start = stream.record();
  trial.launch();
  const std::chrono::duration<double, std::milli> time = stream.record().since(start);
  progress.hide();
  fmt::print(stderr, "{} ran on {} as {} in {:.3f} ms{}{}\n", problem.name(), device.label(),
             device.target().name(), time.count(), job.narrowings.empty() ? "" : "; ",
             fmt::join(job.narrowings, "; "));
  options.print_profile();
  return trial.result();
}

/// Whether an element is not finite, although it would be in float64.
bool has_overflowed(const Job& job, const Array& result, bool will_be_checked) {
  if (result.is_finite()) return false;
  require_host_memory(job.problem->elements() * 2 * sizeof(double));
  const std::vector<double> got = result.values();
  const bool has_infinity =
      std::any_of(got.begin(), got.end(), [](double x) { return std::isinf(x); });
  // A NaN may be an element that the kernel missed, which is for the check to report.
  if (will_be_checked && !has_infinity) return false;
  // The usual case needs no reference, which takes long.
  if (has_infinity &&
      std::all_of(job.inputs.begin(), job.inputs.end(), std::mem_fn(&Array::is_finite)))
    return true;
  const std::vector<double> wanted = job.problem->reference(job.inputs);
  return !std::equal(got.begin(), got.end(), wanted.begin(), [](double ours, double exact) {
    return std::isfinite(ours) || !std::isfinite(exact);
  });
}

}  // namespace

Status run(const Options& options) {
  std::optional<OutputFile> file;
  if (options.output) file.emplace(*options.output);
  Progress progress(2 + std::size_t{options.check} + std::size_t{file.has_value()});
  progress.begin(options.files.empty() ? "making the data" : "reading");
  const Job job = options.files.empty() ? job_from_shape(options) : job_from_files(options);
  const Type type = job.problem->type();
  progress.begin("running");
  const Array result = compute(job, options, progress);

  if (has_overflowed(job, result, options.check)) {
    throw ArgumentError(fmt::format("the result, or a sum on the way to it, overflows {}; {}",
                                    range_of(type),
                                    type == Type::F16 ? "give --dtype f32" : "scale the inputs"));
  }
  if (options.check) {
    progress.begin("checking");
    const Verdict verdict(result, job.problem->reference(job.inputs), job.problem->precision());
    progress.hide();
    fmt::print("check {}: {}\n", verdict.is_right() ? "passed" : "FAILED", verdict.text());
    if (!verdict.is_right()) return Status::SubjectAtFault;
  }
  if (file) {
    progress.begin("writing");
    write_npy(*file, result,
              result.element.is_float() ? Element::of(job.saves_f16 ? Type::F16 : Type::F32)
                                        : result.element);
    file->commit();
  }
  return Status::Fine;
}

}  // namespace ptxgen::tools

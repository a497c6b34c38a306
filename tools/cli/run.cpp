#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/trial.hpp"
#include "support/npy.hpp"

namespace ptxgen::tools {
namespace {

struct Job {
  std::unique_ptr<Problem> problem;
  std::vector<Array> inputs;
  Element result_element;
};

bool is_finite(const Array& array) {
  const std::vector<double> values = array.values();
  return std::all_of(values.begin(), values.end(),
                     [](double value) { return std::isfinite(value); });
}

Job job_from_shape(const Options& options) {
  Job job{problem_from(options.kernel), {}, {}};
  job.inputs = random_inputs(*job.problem, options.seed);
  job.result_element =
      Element::of(job.problem->type() == Type::F16 ? Type::F16 : Type::F32);  // .npy has no bf16
  return job;
}

Job job_from_files(const Options& options) {
  const Family& family = family_for(options.kernel);
  if (!options.kernel.sizes.empty()) {
    throw ArgumentError(fmt::format("the files give the shape, so --{} cannot be given too",
                                    options.kernel.sizes.begin()->first));
  }
  Job job;
  std::vector<InputFile> files;
  for (const std::string& path : options.files) {
    const Array& array = job.inputs.emplace_back(read_npy(path));
    if (!array.element.is_real())
      throw FileError(path, fmt::format("holds {}, not real numbers", array.element.name()));
    files.push_back({path, array.shape});
  }
  const Element first = job.inputs.front().element;
  job.result_element = first.is_float() ? first : Element::of(Type::F32);
  KernelOptions completed = options.kernel;
  completed.dtype =
      completed.dtype.value_or(first == Element::of(Type::F16) ? Type::F16 : Type::F32);
  job.problem = family.from_files(completed, files);
  require_host_memory(*job.problem);
  for (Array& input : job.inputs) input = input.converted_to(Element::of(*completed.dtype));
  return job;
}

}  // namespace

Status run(const Options& options) {
  std::optional<OutputFile> file;
  if (options.output) file.emplace(*options.output);
  const Job job = options.files.empty() ? job_from_shape(options) : job_from_files(options);
  Problem& problem = *job.problem;
  const Device device = options.open_device();
  problem.adopt_tuning(device);

  const Trial trial(problem, device, problem.generate(device.target(), device.processors()),
                    job.inputs);
  const Stream stream = device.default_stream();
  const Event start = stream.record();
  trial.launch();
  const std::chrono::duration<double, std::milli> time = stream.record().since(start);
  const Array result = trial.result();
  fmt::print(stderr, "{} ran on {} as {} in {:.3f} ms\n", problem.name(), device.label(),
             device.target().name(), time.count());
  options.print_profile();

  if (problem.type() == Type::F16 && !is_finite(result) &&
      std::all_of(job.inputs.begin(), job.inputs.end(), is_finite)) {
    fmt::print(
        stderr,
        "ptxgen: warning: the result is not finite; it is stored as f16, which ends at 65504\n");
  }

  if (options.check) {
    const Verdict verdict(result, problem.reference(job.inputs), problem.type());
    fmt::print("check {}: {}\n", verdict.is_right() ? "passed" : "FAILED", verdict.text());
    if (!verdict.is_right()) return Status::SubjectAtFault;
  }
  if (file) {
    write_npy(*file, result.converted_to(job.result_element));
    file->commit();
  }
  return Status::Fine;
}

}  // namespace ptxgen::tools

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/trial.hpp"
#include "support/host_memory.hpp"
#include "support/npy.hpp"

namespace ptxgen::tools {
namespace {

struct Job {
  std::unique_ptr<Problem> problem;
  std::vector<Array> inputs;
  Element result_element;
};

bool is_finite_f16(const Array& array) {
  constexpr std::byte kExponent{0x7c};  // in an element's upper byte
  for (std::size_t at = 1; at < array.data.size(); at += sizeof(f16)) {
    if ((array.data[at] & kExponent) == kExponent) return false;
  }
  return true;
}

Job job_from_shape(const Options& options) {
  Job job{problem_from(options.kernel), {}, {}};
  require_host_memory(host_bytes(*job.problem, options.check));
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
  KernelOptions completed = options.kernel;
  std::vector<FileShape> files;
  std::size_t bytes_held = 0;
  for (const std::string& path : options.files) {
    NpyReader reader(path);
    const Element& stored = reader.element();
    if (!stored.is_real())
      throw FileError(path, fmt::format("holds {}, not real numbers", stored.name()));
    if (files.empty()) job.result_element = stored.is_float() ? stored : Element::of(Type::F32);
    const Type type =
        completed.dtype.value_or(stored == Element::of(Type::F16) ? Type::F16 : Type::F32);
    completed.dtype = type;
    const Array& array = job.inputs.emplace_back(reader.read(Element::of(type)));
    files.push_back({path, array.shape});
    bytes_held += array.data.size();
  }
  job.problem = family.from_files(completed, files);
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
  const Event start = stream.record();
  trial.launch();
  const std::chrono::duration<double, std::milli> time = stream.record().since(start);
  progress.hide();
  fmt::print(stderr, "{} ran on {} as {} in {:.3f} ms\n", problem.name(), device.label(),
             device.target().name(), time.count());
  options.print_profile();
  return trial.result();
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

  if (type == Type::F16 && !is_finite_f16(result) &&
      std::all_of(job.inputs.begin(), job.inputs.end(), is_finite_f16)) {
    fmt::print(
        stderr,
        "ptxgen: warning: the result is not finite; it is stored as f16, which ends at 65504\n");
  }
  if (options.check) {
    progress.begin("checking");
    const Verdict verdict(result, job.problem->reference(job.inputs), type);
    progress.hide();
    fmt::print("check {}: {}\n", verdict.is_right() ? "passed" : "FAILED", verdict.text());
    if (!verdict.is_right()) return Status::SubjectAtFault;
  }
  if (file) {
    progress.begin("writing");
    write_npy(*file, result, job.result_element);
    file->commit();
  }
  return Status::Fine;
}

}  // namespace ptxgen::tools

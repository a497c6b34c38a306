// Runs another program with the stand-in driver in place of NVIDIA's.
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "cli/commands.hpp"
#include "support/descriptor.hpp"
#include "support/files.hpp"
#include "support/stand_in_log.hpp"
#include "support/text.hpp"

namespace ptxgen::tools {
namespace {

namespace fs = std::filesystem;

/// Where it is installed, or else where it is built.
fs::path stand_in_folder() {
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path installed = prefix / "lib/ptxgen/stand-in";
  for (const fs::path& folder : {installed, prefix / "stand-in"}) {
    if (!fs::exists(folder / "libcuda.so.1")) continue;
    if (folder.string().find_first_of(":;") != std::string::npos)
      throw FileError(folder, "a folder with ':' or ';' in its name cannot be searched");
    return folder;
  }
  throw FileError(installed / "libcuda.so.1", "the stand-in driver is not there");
}

void prepend(const char* variable, std::string path) {
  if (const char* rest = std::getenv(variable); rest != nullptr && *rest != '\0')
    path.append(":").append(rest);
  setenv(variable, path.c_str(), 1);
}

/// An option that was not given leaves its variable as the caller has it.
void set_environment(const Options& options, const std::string& log_path) {
  const auto set = [](const char* name, bool is_given, const auto& value) {
    if (is_given) setenv(name, fmt::to_string(value).c_str(), 1);
  };
  const fs::path folder = stand_in_folder();
  prepend("LD_LIBRARY_PATH", folder);
  prepend("PYTHONPATH", folder / "python");
  set(standin::kLogVariable, true, log_path);

  const DeviceOptions& device = options.device_options;
  const std::vector gpus(options.gpus.value_or(1),
                         device.target.value_or(Target{90}).capability().text());
  set("PTXGEN_STANDIN_GPUS", options.gpus || device.target,
      fmt::format("{}", fmt::join(gpus, ",")));
  set("PTXGEN_STANDIN_THREADS", device.threads != 0, device.threads);
  set("PTXGEN_STANDIN_PROCESSORS", device.processors != 0, device.processors);
  set("PTXGEN_STANDIN_SCHEDULE", !options.schedule.empty(), options.schedule);
  const Inspection& inspection = device.inspection;
  set("PTXGEN_STANDIN_SANITIZE", inspection.sanitize, 1);
  set("PTXGEN_STANDIN_WORST_ERROR", inspection.worst_error, 1);
  set("PTXGEN_STANDIN_SEED", inspection.seed != 0, inspection.seed);
  set("PTXGEN_STANDIN_MAX_STEPS", inspection.max_steps != 0, inspection.max_steps);
  set("PTXGEN_STANDIN_DISABLE", !inspection.disabled.empty(),
      fmt::format("{}", fmt::join(inspection.disabled, ",")));
}

/// Options that the interpreter refuses are the call's fault, and must not look like a kernel's.
void try_options(const DeviceOptions& options) {
  // The trial is not one of the program's modules, and is not dumped with them.
  constexpr const char* kDumpVariable = "PTXGEN_DUMP_DIR";
  const char* const given = std::getenv(kDumpVariable);
  const std::string dump_folder = given != nullptr ? given : "";
  unsetenv(kDumpVariable);
  Device::open("cpu", options)
      .load(Module::parse(".version 6.3\n.target sm_75\n.address_size 64\n.entry e() { ret; }"))
      .run(Launch{});
  if (!dump_folder.empty()) setenv(kDumpVariable, dump_folder.c_str(), 1);
}

/// The status that a shell would give. A signal that is sent to this process goes on to the child.
int run_to_end(const std::vector<std::string>& command) {
  sigset_t awaited;
  sigset_t original;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaddset(&awaited, number);
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &awaited, &original);

  std::vector<char*> words(command.size() + 1);
  std::transform(command.begin(), command.end(), words.begin(),
                 [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &original);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], nullptr, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot run '" + command[0] + "'");

  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    // A terminal's signals reach the child by themselves.
    if (sigwaitinfo(&awaited, &signal) > 0 && signal.si_signo != SIGCHLD &&
        signal.si_code != SI_KERNEL)
      kill(child, signal.si_signo);
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

Status emulate(const Options& options) {
  if (options.command.empty())
    throw ArgumentError("give a command, as in: ptxgen emulate -- ./app");
  try_options(options.device_options);
  // Any descendant can open this file by name, and nothing is left of it however we end.
  const Descriptor log(memfd_create("stand-in log", MFD_CLOEXEC));
  if (log.get() < 0) throw std::system_error(errno, std::generic_category(), "cannot make a log");
  const std::string log_path = fmt::format("/proc/{}/fd/{}", getpid(), log.get());
  set_environment(options, log_path);

  const int status = run_to_end(options.command);
  const std::string logged = read_file(log_path, SIZE_MAX);
  const std::vector<std::string_view> lines = split(logged, '\n');
  if (logged.empty()) {
    fmt::print(stderr, "ptxgen: warning: '{}' never initialised the stand-in driver\n",
               options.command[0]);
  }
  const auto count = [&](std::string_view line) {
    return std::count(lines.begin(), lines.end(), line);
  };
  if (const auto faults = count(standin::kFaultLine); faults != 0) {
    fmt::print(stderr, "ptxgen: error: {} fault{} reported above\n", faults,
               faults == 1 ? " was" : "s were");
    return Status::SubjectAtFault;
  }
  if (status == 0 && count(standin::kBehindLine) != count(standin::kCaughtUpLine)) {
    fmt::print(stderr, "ptxgen: error: a launch was never waited for, and so did not run\n");
    return Status::SubjectAtFault;
  }
  return Status{status};
}

}  // namespace ptxgen::tools

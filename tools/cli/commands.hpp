// The subcommands. Each returns its exit status, or throws what main() turns into one.
#pragma once

#include "cli/options.hpp"

namespace ptxgen::tools {

/// `emulate` also passes on any status of the program that it runs.
enum class Status : int {
  Fine = 0,
  SubjectAtFault = 1,  ///< the kernel or the PTX under examination
  CallAtFault = 2,
};

using Command = Status (*)(const Options& options);

Status list_kernels(const Options& options);
Status list_devices(const Options& options);
Status emit(const Options& options);
Status run(const Options& options);
Status exec(const Options& options);
Status emulate(const Options& options);
Status selftest(const Options& options);
Status bench(const Options& options);
Status tune(const Options& options);

/// What `emit` prints.
std::string emit_text(const Options& options);
/// The same for the words that follow `ptxgen emit`. Throws ArgumentError for a mistake in them.
std::string emit_text(std::vector<std::string> words);

/// Fills in the options and returns the command to run. After --help, --version or a mistake, it
/// has printed what there is to say and returns a command that only gives the status.
Command parse_command_line(int argc, const char* const* argv, Options& options);

}  // namespace ptxgen::tools

// What the interpreter can find out about a launch while it runs it.
#pragma once

#include <memory>
#include <mutex>
#include <ptxgen/type.hpp>
#include <ptxgen/validator/finding.hpp>
#include <string>
#include <vector>

namespace ptxgen {

/// What some PTX did, summed over every warp that ran it.
struct Counters {
  u64 instructions = 0;         ///< one for each warp that came to an instruction
  u64 thread_instructions = 0;  ///< one for each thread that carried it out
  u64 divergent_branches = 0;   ///< at which a warp's threads went different ways
  u64 shared_passes = 0;        ///< through the banks of shared memory
  u64 bank_conflicts = 0;       ///< those of the passes that other addresses would have saved
  u64 global_bytes_moved = 0;   ///< in whole 32-byte sectors, as if there were no cache
  u64 global_bytes_used = 0;    ///< those of them that were asked for

  void operator+=(const Counters& other);
};

struct KernelProfile {
  struct Line {
    Location location;
    Counters counters;
  };

  std::string module;
  std::string entry;
  u64 launches = 0;
  std::vector<Line> lines;  ///< those that ran, in order

  Counters total() const;
};

/// Gathers the counters of launches. Any thread may use it.
class Profile {
 public:
  /// Launches of one entry are summed if they ran the same lines of the same module.
  void add(KernelProfile launch);
  /// In the order of their first launches.
  std::vector<KernelProfile> kernels() const;
  /// For each kernel, its totals and a table of its lines.
  std::string text() const;

 private:
  mutable std::mutex mutex_;
  std::vector<KernelProfile> kernels_;
};

/// How closely a launch is watched. Only the CPU can do any of this.
struct Inspection {
  /// Looks for races, reads of uninitialised memory, missing waits and divergent barriers. The
  /// first that is found ends the launch, with a KernelFault.
  bool sanitize = false;
  /// Decides the order in which the sanitizer runs warps, and the side on which `worst_error` errs.
  u64 seed = 0;
  /// Faults a warp that is still looping after this many instructions; 0 sets no limit. Up to four
  /// warps share a count, so what they run apart adds up.
  u64 max_steps = 0;
  /// Receives the counters of each launch that succeeds.
  std::shared_ptr<Profile> profile{};
  /// Rules that the sanitizer leaves out, to look past a finding: "uninitialized-memory",
  /// "global-race", or any whose name begins with "missing-".
  std::vector<std::string> disabled{};
  /// Gives `ex2.approx`, `div.full` and their kin the largest error that the PTX manual allows.
  /// With seed 1 every result is too high, and with 2 too low; any other picks by the operands.
  bool worst_error = false;

  bool is_on() const { return sanitize || worst_error || max_steps != 0 || profile != nullptr; }
};

}  // namespace ptxgen

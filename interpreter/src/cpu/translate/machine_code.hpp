// What a backend makes of a trace.
#pragma once

#include "cpu/translate/loops.hpp"

namespace ptxgen::cpu::jit {

#ifdef __x86_64__
constexpr bool kHasBackend = true;
#else
constexpr bool kHasBackend = false;
#endif

/// The frame begins with a 64-bit cell for each of the trace's ranges. Only a check has a result.
using Function = bool (*)(std::byte* frame, std::byte* registers, const std::byte* pool);

/// Functions, by their offsets in code that can be moved.
struct MachineCode {
  std::vector<u8> bytes;
  std::size_t frame_bytes = 0;
  /// Checks the guards that are settled.
  std::size_t check_settled = 0;
  /// Checks the others, and puts each range's origin in its cell. Neither changes a register.
  std::size_t check = 0;
  /// One for each run of passes that is not empty. It needs the origins' places on the host in
  /// those cells.
  std::vector<std::size_t> runs;
};

MachineCode assemble(const Trace& trace, std::span<const std::vector<Pass>> runs, Pool& pool);

}  // namespace ptxgen::cpu::jit

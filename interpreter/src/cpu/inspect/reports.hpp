#pragma once

#include "cpu/inspect/doubts/doubts.hpp"
#include "ordering/guests.hpp"
#include "ordering/mma_registers.hpp"

namespace ptxgen::cpu {

/// Puts what the sanitizer finds into words, and throws it as a KernelFault.
class Reporter {
 public:
  Reporter(const Job& job, const History& history) : job_(job), history_(history) {}

  /// With a use, a load's value has been followed to that.
  [[noreturn]] void report(const Suspicion& suspicion, const Doubts::Use* use = nullptr) const;
  [[noreturn]] void report(const validator::Guests::Visit& visit, u32 cluster) const;
  [[noreturn]] void report(const validator::MmaRegisters::Hazard& hazard, const Step& step,
                           const Group& group, unsigned lane) const;

  /// "thread (x,y,z)", with its block unless that is `home`, and its kernel if that is another.
  std::string name_of(u32 cluster, u32 thread, Dim3 home) const;

 private:
  struct Position {
    Dim3 block;
    Dim3 thread;
  };

  Position position_of(u32 cluster, u32 thread) const;
  Dim3 block_of(u32 cluster, u32 rank) const;
  std::string name_place(const Suspicion& suspicion, Dim3 home) const;

  const Job& job_;
  const History& history_;
};

}  // namespace ptxgen::cpu

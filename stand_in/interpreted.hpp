#pragma once

#include <span>

#include "cpu/block.hpp"
#include "cpu/decoder.hpp"
#include "failure.hpp"
#include "packed_launch.hpp"

namespace ptxgen::standin {

/// A module on the interpreter, with variables of its own.
class Interpreted {
 public:
  /// Throws JitError or Unsupported.
  explicit Interpreted(const Module& module);

  const Module& module() const { return module_; }
  /// Where the host finds a `.global` or `.const` variable; empty if there is none of that name.
  std::span<std::byte> variable(std::string_view name) const;
  /// Throws Unsupported if the entry uses what the interpreter lacks.
  void require_runnable(std::size_t entry) const { entries_[entry].code(); }
  /// Throws WorkFault.
  void run(backend::PackedLaunch launch, Target gpu, cpu::History* history) const;

 private:
  Module module_;
  cpu::ModuleData data_;
  std::vector<cpu::DecodedEntry> entries_;
};

}  // namespace ptxgen::standin

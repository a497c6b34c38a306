#include "cpu/translate/executable.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace ptxgen::cpu::jit {

std::shared_ptr<u8> make_executable(std::span<const u8> code) {
  const std::size_t bytes = code.size();
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  const std::shared_ptr<u8> pages(static_cast<u8*>(memory),
                                  [bytes](u8* owned) { munmap(owned, bytes); });
  std::copy(code.begin(), code.end(), pages.get());
  return mprotect(memory, bytes, PROT_READ | PROT_EXEC) == 0 ? pages : nullptr;
}

}  // namespace ptxgen::cpu::jit

#pragma once

#include <functional>

#include "backend.hpp"
#include "cpu/heap.hpp"

namespace ptxgen::cpu {

/// A queue that keeps its work, with the memory that it uses, to give it to another queue later.
class CpuRecording final : public backend::Queue, public backend::Recording {
 public:
  void replay(backend::Queue& queue) override;
  void launch(backend::Executable& executable, const backend::PackedLaunch& launch);

  void fill(u64 address, std::size_t bytes, std::byte value) override;
  void write(const backend::Rows& to, const std::byte* source) override;
  void read(const backend::Rows& from, std::byte* destination) override;
  void copy(u64 to, u64 from, std::size_t bytes) override;

  bool is_capturing() override { return true; }
  // It is no stream's own, so nothing asks these of it.
  void synchronize() override {}
  std::shared_ptr<backend::Marker> record() override { return nullptr; }
  void wait(backend::Marker& /*marker*/) override {}
  void* native() override { return nullptr; }

 private:
  using Work = std::function<void(backend::Queue&)>;
  void add(const std::vector<u64>& addresses, Work work);

  std::vector<Work> work_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace ptxgen::cpu

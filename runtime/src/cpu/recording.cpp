#include "cpu/recording.hpp"

namespace ptxgen::cpu {

using backend::Queue;

void CpuRecording::add(const std::vector<u64>& addresses, Work work) {
  for (const u64 address : addresses) kept_.push_back(Heap::keep(address));
  work_.push_back(std::move(work));
}

void CpuRecording::replay(Queue& queue) {
  for (const Work& work : work_) work(queue);
}

void CpuRecording::launch(backend::Executable& executable, const backend::PackedLaunch& launch) {
  const auto options = std::make_shared<const DeviceOptions>(*launch.options);
  backend::PackedLaunch own = launch;
  own.options = options.get();
  add(launch.buffers, [code = executable.shared_from_this(), own, options](Queue& queue) {
    code->launch(own, queue);
  });
}

void CpuRecording::fill(u64 address, std::size_t bytes, std::byte value) {
  add({address}, [=](Queue& queue) { queue.fill(address, bytes, value); });
}

void CpuRecording::write(const backend::Rows& to, const std::byte* source) {
  add({to.address, reinterpret_cast<u64>(source)}, [=](Queue& queue) { queue.write(to, source); });
}

void CpuRecording::read(const backend::Rows& from, std::byte* destination) {
  add({from.address, reinterpret_cast<u64>(destination)},
      [=](Queue& queue) { queue.read(from, destination); });
}

void CpuRecording::copy(u64 to, u64 from, std::size_t bytes) {
  add({to, from}, [=](Queue& queue) { queue.copy(to, from, bytes); });
}

}  // namespace ptxgen::cpu

#include "interpreted.hpp"

#include <cstdio>
#include <cstring>

#include "block.hpp"
#include "cpu/fault.hpp"
#include "cpu/launch.hpp"
#include "state.hpp"

namespace ptxgen::standin {
namespace {

/// The code that a GPU has for a fault. For most of what the sanitizer finds, it has none.
Result result_of(const KernelFault& fault) {
  const std::string rule = fault.finding() ? fault.finding()->rule : "";
  if (rule == cpu::rule::kOutOfBounds || rule == cpu::rule::kUseAfterFree)
    return Result::IllegalAddress;
  if (rule == cpu::rule::kMisalignedAccess) return Result::MisalignedAddress;
  if (rule == cpu::rule::kTrap && fault.finding()->message.find("assertion") != std::string::npos)
    return Result::Assert;
  return rule == cpu::rule::kStepLimit ? Result::LaunchTimeout : Result::LaunchFailed;
}

void print(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

/// Calls take turns, so while a kernel runs the host writes only what it has a pointer of its own
/// to.
bool can_host_write(u64 address) {
  const Block* block = Block::holding(address);
  return block != nullptr && (block->is_on_host() || block->kind() == Block::Kind::Managed);
}

/// Unless the settings name its size, it is a real card: the host's cores make no deadlock.
cpu::Card card_for(const Settings& settings, Target gpu) {
  return settings.are_processors_named ? cpu::Card{gpu, settings.processors}
                                       : cpu::Card::typical(gpu, settings.processors);
}

/// What cooperative groups expect of the driver: its own size, and a counter for `grid.sync()`.
std::shared_ptr<void> make_grid_workspace(cpu::Heap& heap) {
  constexpr std::array<u32, 2> kWords{2 * sizeof(u32), 0};
  const cpu::Region region = heap.allocate(sizeof kWords);
  std::memcpy(region.host, kWords.data(), sizeof kWords);
  heap.note_written(region.address, region.bytes);
  return {region.host, [&heap](void* memory) {
            heap.release(reinterpret_cast<u64>(memory), /*quarantine=*/true);
          }};
}

}  // namespace

Interpreted::Interpreted(const Module& module)
    : module_(module),
      data_(module_, State::instance().heap),
      entries_(cpu::decode(module_, data_, cpu::best_simd())) {}

std::span<std::byte> Interpreted::variable(std::string_view name) const {
  for (const ir::Item& item : module_.ir().items) {
    const auto* found = std::get_if<ir::Variable>(&item);
    if (found == nullptr || found->name != name) continue;
    if (const std::optional<u64> address = data_.address_of(*found)) {
      return {found->space == Space::Const ? data_.constants().host + *address
                                           : cpu::host_pointer(*address),
              found->bytes()};
    }
  }
  return {};
}

void Interpreted::run(backend::PackedLaunch launch, Target gpu, cpu::History* history) const {
  static auto* const workers = new cpu::Workers;  // never joined, so that exit() cannot hang
  const State& state = State::instance();
  launch.inspection = state.settings.inspection;
  try {
    const std::shared_ptr<void> workspace =
        launch.is_cooperative ? make_grid_workspace(*state.heap) : nullptr;
    cpu::run_grid({module_, entries_[launch.entry].code(), data_.constants(), cpu::best_simd(),
                   *state.heap, launch, print, card_for(state.settings, gpu), can_host_write,
                   reinterpret_cast<u64>(workspace.get()), history},
                  *workers, state.settings.threads);
  } catch (const KernelFault& fault) {
    throw WorkFault{result_of(fault), fault.what()};
  } catch (const std::exception& error) {
    throw WorkFault{Result::LaunchFailed, error.what()};
  }
}

}  // namespace ptxgen::standin

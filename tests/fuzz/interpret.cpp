// Any module that parses can be loaded and launched, or is refused. The validator is turned off,
// since the interpreter must be safe without it.
#include <algorithm>
#include <ptxgen/runtime.hpp>

#include "fuzz/target.hpp"
#include "ir/ir.hpp"

namespace ptxgen::fuzz {
namespace {

constexpr std::size_t kBufferWords = 2048;
constexpr std::size_t kDynamicSharedBytes = 16384;
constexpr u64 kMaxSteps = 1000;
constexpr u64 kMostThreads = 512;

/// Larger variables would only have the fuzzer spend its time and memory on zeros.
bool is_small(const ir::Module& module) {
  u64 bytes = 0;
  const auto add = [&](const ir::Variable& each) { bytes += each.bytes() + each.alignment(); };
  for (const ir::Item& item : module.items) {
    if (const auto* variable = std::get_if<ir::Variable>(&item)) add(*variable);
    if (const auto* function = std::get_if<ir::Function>(&item))
      std::for_each(function->variables.begin(), function->variables.end(), add);
  }
  return bytes <= 1 << 17;
}

/// Memory of the host's own, whose very ends AddressSanitizer guards.
struct alignas(256) Words {
  std::array<u32, kBufferWords> all;
};

Argument argument_for(const Parameter& parameter, const DeviceSpan& buffer) {
  if (parameter.bytes == TensorMap::kBytes) return TensorMap{buffer, Type::F32, {32, 64}, {16, 8}};
  if (parameter.bytes == sizeof(u64) && !is_float(parameter.type)) return buffer;
  RawBytes small{std::vector<std::byte>(parameter.bytes)};
  if (!small.bytes.empty()) small.bytes[0] = std::byte{40};
  return small;
}

void launch(const Device& cpu, const Program& program, const Entry& entry, std::size_t choice,
            const Inspection& inspection) {
  constexpr u32 kThreads[] = {32, 128, 33, 64, 1, 128, 160};
  Launch launch{entry.name};
  launch.block = entry.required_block.value_or(Dim3{kThreads[choice % std::size(kThreads)]});
  launch.cluster = entry.required_cluster.value_or(Dim3{choice % 5 == 0 ? 2U : 1U});
  launch.grid = launch.cluster;
  if (choice % 3 == 0) launch.grid.x *= 2;
  launch.shared_bytes = kDynamicSharedBytes;
  if (launch.block.volume() * launch.cluster.volume() > kMostThreads) return;

  const auto words = std::make_unique<Words>();
  for (u32 i = 0; i < kBufferWords; ++i) words->all[i] = i % 7;
  const Allocation borrowed = cpu.borrow(words.get(), sizeof(Words));
  const Buffer<u32> allocated = cpu.upload(words->all);
  for (const Parameter& parameter : entry.parameters) {
    const bool borrows = launch.arguments.size() % 2 == 0;
    launch.arguments.push_back(
        argument_for(parameter, borrows ? DeviceSpan(borrowed) : DeviceSpan(allocated)));
  }
  try {
    program.run(launch, {.inspection = inspection});
  } catch (const KernelFault& fault) {
    require(fault.finding().has_value(), "a fault says where it is");
  }
}

}  // namespace

void try_input(std::string_view input) {
  static const Device cpu =
      Device::open("cpu", {.threads = 1, .checks = Checks::None, .print = [](std::string_view) {}});
  try {
    const Module module = Module::parse(std::string(input));
    if (module.entries().empty() || !is_small(module.ir())) return;
    const Program program = cpu.load(module);
    const Entry& entry = module.entries().back();
    const auto profile = input.size() % 4 == 0 ? std::make_shared<Profile>() : nullptr;
    launch(cpu, program, entry, input.size(), {.max_steps = kMaxSteps});
    launch(cpu, program, entry, input.size(),
           {.sanitize = true, .max_steps = kMaxSteps, .profile = profile});
  } catch (const Error& refusal) {
    require(*refusal.what() != '\0', "a refusal says why");
  }
}

}  // namespace ptxgen::fuzz

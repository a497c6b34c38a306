// What a command line says, once parsed.
#pragma once

#include <cstdio>
#include <map>
#include <optional>
#include <ptxgen/detail/declared_ops.hpp>
#include <ptxgen/runtime/device.hpp>
#include <set>
#include <string>
#include <vector>

namespace ptxgen::tools {

/// A kernel, its shape and its options.
struct KernelOptions {
  std::string kernel{};
  std::optional<Type> dtype{};
  /// The shape options that were given, by name without the dashes.
  std::map<std::string, s64, std::less<>> sizes{};

  kernels::GemmVariant variant = kernels::GemmVariant::Auto;
  std::optional<kernels::TileSize> tile{};
  std::string tiling{};
  std::string format{};
  std::string scaling = "tensor";
  bool trans_a = false;
  bool trans_b = false;

  // The ops' own options. One that is a tensor is only named, and becomes another input.
  ops::MatmulOptions matmul{};
  ops::AttentionOptions attention{};
  ops::NormOptions norm{};
  ops::LinearOptions linear{};
  ops::RopeOptions rope{};
  ops::SampleOptions sample{};
  ops::declared::BiasActivation::Options bias_activation{};
  std::set<std::string, std::less<>> tensors{};

  /// Every option above that was given, but for the type, with its dashes.
  std::vector<std::string> given{};

  /// Throws ArgumentError if the option was not given and has no default.
  s64 size(std::string_view name, std::optional<s64> fallback = {}) const;
  void want(const std::string& tensor, bool is_wanted);
};

/// "--batch-invariant" for "batch_invariant".
std::string flag_for(std::string_view option);

/// Those of an op's options that the commands have, each followed by a space.
template <class Op>
std::string flags_of() {
  std::string flags;
  ops::declared::for_each_option<Op>([&](const auto& option) {
    if (option.help != nullptr) flags += flag_for(option.name) + ' ';
  });
  return flags;
}

struct Options {
  KernelOptions kernel;
  std::string device = "auto";
  DeviceOptions device_options;
  std::vector<std::string> files;
  std::optional<std::string> output;
  u64 seed = 0;
  bool trace = false;

  // run
  bool check = false;

  // exec
  std::string entry;
  std::string grid;
  std::string block;
  std::string cluster = "1";
  std::size_t shared_bytes = 0;
  std::vector<std::string> buffers;
  std::vector<std::string> saves;
  std::vector<std::string> arguments;

  // emulate
  std::vector<std::string> command;
  std::optional<u8> gpus;
  std::string schedule;

  // selftest
  std::string filter;
  double timeout_seconds = 60;
  std::optional<std::string> dump_folder;

  // tune
  bool list = false;

  // bench
  bool json = false;

  Device open_device() const { return Device::open(device, device_options); }
  /// Prints what --profile has gathered, if it was given.
  void print_profile() const {
    if (const auto& profile = device_options.inspection.profile)
      std::fputs(profile->text().c_str(), stdout);
  }
};

}  // namespace ptxgen::tools

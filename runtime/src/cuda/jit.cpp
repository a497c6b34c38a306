#include "cuda/jit.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "disk_cache.hpp"

namespace ptxgen::cuda {
namespace {

/// The driver refuses any other byte, even in a comment, which is the only place that one can be.
std::string as_ascii(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == '\0' || static_cast<u8>(c) > '~'; }, '?');
  return text;
}

std::string explain(Result result, const backend::Backend::Info& device, const Module& module) {
  std::string summary =
      fmt::format("{} cannot load {}: {}", device.label, module.name(), describe(result));
  const int version = Driver::instance().version;
  if (result == Result::UnsupportedPtxVersion) {
    summary += fmt::format("; a driver for CUDA {}.{} is too old for .version {}", version / 1000,
                           version % 1000 / 10, module.version().text());
  } else if (!module.target().runs_on(device.capability)) {
    summary += fmt::format("; {} code does not run on compute capability {}",
                           module.target().name(), device.capability.text());
  }
  return summary;
}

/// Compiles through the linker, which alone hands over its code. Nothing if that fails.
std::optional<std::string> link_image(const Driver& driver, std::string text) {
  LinkHandle link = nullptr;
  if (driver.cuLinkCreate_v2(0, nullptr, nullptr, &link) != Result::Success) return std::nullopt;
  const std::unique_ptr<OpaqueLink, Result (*)(LinkHandle)> owner(link, driver.cuLinkDestroy);
  void* image = nullptr;
  std::size_t bytes = 0;
  if (driver.cuLinkAddData_v2(link, JitInput::Ptx, text.data(), text.size() + 1, "ptxgen", 0,
                              nullptr, nullptr) != Result::Success ||
      driver.cuLinkComplete(link, &image, &bytes) != Result::Success)
    return std::nullopt;
  return std::string(static_cast<const char*>(image), bytes);
}

/// Null if there is no image, or the driver refuses it.
ModuleHandle load_image(const Driver& driver, const std::optional<std::string>& image) {
  ModuleHandle handle = nullptr;
  const bool is_loaded = image && driver.cuModuleLoadDataEx(&handle, image->data(), 0, nullptr,
                                                            nullptr) == Result::Success;
  return is_loaded ? handle : nullptr;
}

}  // namespace

bool suits_cache(const Module& module, backend::Source source) {
  const std::vector<Entry>& entries = module.entries();
  return source == backend::Source::Kernel &&
         std::all_of(entries.begin(), entries.end(),
                     [](const Entry& entry) { return entry.required_block.has_value(); }) &&
         module.text().find("setmaxnreg") == std::string::npos;
}

ModuleHandle load_text(const Module& module, const backend::Backend::Info& device) {
  ModuleHandle handle = nullptr;
  std::string log(std::size_t{16} * 1024, '\0');
  JitOption options[] = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  // A size is passed in place of a pointer. The last byte stays zero.
  void* values[] = {log.data(),
                    reinterpret_cast<void*>(log.size() - 1)};  // NOLINT(performance-no-int-to-ptr)
  const Result result = Driver::usable().cuModuleLoadDataEx(
      &handle, as_ascii(module.text()).c_str(), 2, options, values);
  if (result == Result::JitCompilerNotFound || result == Result::JitCompilationDisabled) {
    throw NoDevice(fmt::format("{} cannot compile PTX: {}", device.label, describe(result)));
  }
  const bool is_refused = result == Result::InvalidPtx || result == Result::InvalidImage ||
                          result == Result::NoBinaryForGpu ||
                          result == Result::UnsupportedPtxVersion ||
                          (result != Result::Success && log.front() != '\0');
  if (is_refused) throw JitError(explain(result, device, module), log.substr(0, log.find('\0')));
  check(result, "cuModuleLoadDataEx");
  return handle;
}

ModuleHandle load_cached(const Module& module, const backend::Backend::Info& device) {
  const std::optional<DiskCache> cache = DiskCache::open();
  if (!cache) return load_text(module, device);
  const Driver& driver = Driver::usable();
  const std::string key = fmt::format("{}, for capability {}\n{}", driver.build,
                                      device.capability.text(), module.text());
  if (ModuleHandle handle = load_image(driver, cache->find(key))) return handle;

  const std::optional<std::string> image = link_image(driver, as_ascii(module.text()));
  ModuleHandle handle = load_image(driver, image);
  // The plain way either works, or says best what is wrong.
  if (handle == nullptr) return load_text(module, device);
  cache->store(key, image.value());
  return handle;
}

}  // namespace ptxgen::cuda

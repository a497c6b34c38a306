// Loading modules, and launching their kernels.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "driver/state.hpp"
#include "launch/limits.hpp"

namespace ptxgen::cuda {
namespace {

/// CUDA 12.4 brought ISA 8.4, and so on; 11.x brought 7.x.
Version newest_isa(int driver_version) {
  return {driver_version / 1000 - 4, driver_version % 1000 / 10};
}

/// The caller's buffer for the error log.
class ErrorLog {
 public:
  ErrorLog(unsigned count, const JitOption* options, void** values) {
    for (unsigned i = 0; i < count; ++i) {
      if (options[i] == JitOption::ErrorLog) text_ = static_cast<char*>(values[i]);
      if (options[i] == JitOption::ErrorLogBytes) size_ = &values[i];
    }
  }

  [[noreturn]] void fail(Result result, std::string_view message) const {
    if (text_ != nullptr && size_ != nullptr && *size_ != nullptr) {
      const std::size_t length = message.copy(text_, std::bit_cast<std::size_t>(*size_) - 1);
      text_[length] = '\0';
      *size_ = std::bit_cast<void*>(length);
    }
    throw result;
  }

 private:
  char* text_ = nullptr;
  void** size_ = nullptr;
};

Program compile(const OpaqueContext& context, std::string_view text, const ErrorLog& log) {
  const State& state = State::instance();
  if (std::any_of(text.begin(), text.end(), [](char c) { return static_cast<u8>(c) > 127; }))
    log.fail(Result::InvalidPtx, "the text is not ASCII");
  try {
    const Module module = Module::parse(std::string(text), "ptx");
    if (module.version() > newest_isa(state.version)) {
      log.fail(Result::UnsupportedPtxVersion,
               fmt::format("unsupported .version {}", module.version().text()));
    }
    if (!module.target().runs_on(context.capability))
      log.fail(Result::InvalidPtx, fmt::format("unsupported .target {}", module.target().name()));
    return state.interpreter.load(module);
  } catch (const JitError& error) {
    log.fail(Result::InvalidPtx, error.log());
  } catch (const ParseError& error) {
    log.fail(Result::InvalidPtx, error.what());
  } catch (const Unsupported& error) {
    log.fail(Result::NotSupported, error.what());
  }
}

void launch(OpaqueContext& context, FunctionHandle handle, Launch launch, StreamHandle stream,
            void* const* parameters, void* const* extra) {
  const OpaqueFunction& function = context.functions.at(handle);
  context.check_stream(stream);
  require(extra == nullptr, Result::NotSupported);
  require(launch.shared_bytes <= function.dynamic_shared_limit &&
          (parameters != nullptr || function.entry->parameters.empty()));
  launch.entry = function.entry->name;
  for (const Parameter& parameter : function.entry->parameters) {
    const auto* bytes = static_cast<const std::byte*>(*parameters++);
    launch.arguments.emplace_back(RawBytes{{bytes, bytes + parameter.bytes}});
  }
  try {
    function.module->program.run(launch);
  } catch (const KernelFault& fault) {
    // A GPU has only a code to give, but there is no reason to keep the rest from a person.
    fmt::print(stderr, "stand-in libcuda: {}\n", fault.what());
    context.fault = Result::LaunchFailed;
  }
}

}  // namespace

Result cuModuleLoadDataEx(ModuleHandle* module, const void* image, unsigned count,
                          JitOption* options, void** values) {
  return in_context(__func__, [&](OpaqueContext& context) {
    require(image != nullptr);
    *module = context.modules.add(
        {compile(context, static_cast<const char*>(image), ErrorLog(count, options, values))});
  });
}

Result cuModuleUnload(ModuleHandle module) {
  return in_context(__func__, [&](OpaqueContext& context) {
    context.functions.remove_if(
        [&](const OpaqueFunction& function) { return function.module == module; });
    context.modules.remove(module);
  });
}

Result cuModuleGetFunction(FunctionHandle* function, ModuleHandle module, const char* name) {
  return in_context(__func__, [&](OpaqueContext& context) {
    const std::vector<Entry>& entries = context.modules.at(module).program.module().entries();
    const auto entry = std::find_if(entries.begin(), entries.end(),
                                    [&](const Entry& each) { return each.name == name; });
    require(entry != entries.end(), Result::NotFound);
    *function = context.functions.add(
        {module, &*entry,
         kMaxStaticSharedBytes - std::min(entry->static_shared_bytes, kMaxStaticSharedBytes)});
  });
}

Result cuFuncSetAttribute(FunctionHandle function, FunctionAttribute attribute, int value) {
  return in_context(__func__, [&](const OpaqueContext& context) {
    OpaqueFunction& found = context.functions.at(function);
    require(attribute == FunctionAttribute::MaxDynamicSharedBytes, Result::NotSupported);
    require(value >= 0 && found.entry->static_shared_bytes + static_cast<std::size_t>(value) <=
                              context.shared_bytes_limit());
    found.dynamic_shared_limit = static_cast<std::size_t>(value);
  });
}

Result cuLaunchKernel(FunctionHandle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      StreamHandle stream, void** parameters, void** extra) {
  return in_context(__func__, [&](OpaqueContext& context) {
    launch(context, function,
           {{}, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, {}, shared_bytes}, stream,
           parameters, extra);
  });
}

Result cuLaunchKernelEx(const LaunchConfig* config, FunctionHandle function, void** parameters,
                        void** extra) {
  return in_context(__func__, [&](OpaqueContext& context) {
    const auto extent = [](const unsigned* sizes) { return Dim3{sizes[0], sizes[1], sizes[2]}; };
    Launch described{{}, extent(config->grid), extent(config->block), {}, config->shared_bytes};
    for (const LaunchAttribute& attribute :
         std::span(config->attributes, config->attribute_count)) {
      require(attribute.id == LaunchAttributeId::ClusterDimension && context.capability.major >= 9,
              Result::NotSupported);
      described.cluster = extent(attribute.value);
    }
    launch(context, function, described, config->stream, parameters, extra);
  });
}

}  // namespace ptxgen::cuda

// Modules, and libraries, which are a module in each context.
#include "modules.hpp"

#include <algorithm>

#include "images.hpp"
#include "interpreted.hpp"
#include "launch/limits.hpp"
#include "state.hpp"
#include "streams.hpp"

namespace ptxgen::standin {
namespace {

constexpr int kEagerLoading = 1;

const JitLogs& no_logs() {
  static const JitLogs logs(0, nullptr, nullptr);
  return logs;
}

std::shared_ptr<FunctionSettings> default_settings(const Entry& entry) {
  return std::make_shared<FunctionSettings>(FunctionSettings{
      kMaxStaticSharedBytes - std::min(entry.static_shared_bytes, kMaxStaticSharedBytes)});
}

LoadedModule* load(Context& context, const Module& module, const JitLogs& logs,
                   const Library* library = nullptr) {
  State& state = State::instance();
  LoadedModule* loaded =
      state.modules.add({&context, compile(module, *context.gpu, logs), library != nullptr});
  for (const Entry& entry : module.entries()) {
    const std::size_t index = loaded->functions.size();
    loaded->functions.push_back(state.functions.add(
        {loaded, &entry,
         library != nullptr ? settings_of(*library->kernels[index], *context.gpu)
                            : default_settings(entry)}));
  }
  return loaded;
}

LoadedModule& module_of(Library& library, Context& context) {
  if (!library.loaded.contains(&context))
    library.loaded.emplace(&context, load(context, library.module, no_logs(), &library));
  return *library.loaded.at(&context);
}

Library* add_library(const Module& module) {
  State& state = State::instance();
  Library* library = state.libraries.add({module});
  for (std::size_t index = 0; index < module.entries().size(); ++index)
    library->kernels.push_back(state.kernels.add({library, index}));
  return library;
}

std::size_t index_of(const Module& module, const char* name) {
  require(name != nullptr);
  const std::vector<Entry>& entries = module.entries();
  const auto entry = std::find_if(entries.begin(), entries.end(),
                                  [&](const Entry& each) { return each.name == name; });
  require(entry != entries.end(), Result::NotFound);
  return static_cast<std::size_t>(entry - entries.begin());
}

void find_variable(Address* address, size_t* bytes, LoadedModule& module, const char* name) {
  const std::span<std::byte> variable = module.code->variable(&given(name));
  require(!variable.empty(), Result::NotFound);
  const auto first = reinterpret_cast<Address>(variable.data());
  std::shared_ptr<Block>& block = module.variables[first];
  if (!block)
    block = std::make_shared<Block>(Block::Kind::Variable, *module.context, first, variable.size());
  offer(address, first);
  offer(bytes, variable.size());
}

template <class T>
void enumerate(T** places, unsigned count, const std::vector<T*>& all) {
  std::copy_n(all.begin(), std::min<std::size_t>(count, all.size()), &given(places));
}

}  // namespace

void unload(LoadedModule& module) {
  State& state = State::instance();
  state.schedule.finish(*module.context);
  for (Library* library : state.libraries.where([](const Library&) { return true; }))
    std::erase_if(library->loaded, [&](const auto& entry) { return entry.second == &module; });
  for (const Function* function : module.functions) state.functions.remove(function);
  state.modules.remove(&module);
}

Function& function_of(const void* handle, Context& context) {
  const State& state = State::instance();
  if (!state.kernels.contains(handle)) return state.functions.at(handle);
  const LibraryKernel& kernel = state.kernels.at(handle);
  return *module_of(*kernel.library, context).functions[kernel.index];
}

const std::shared_ptr<FunctionSettings>& settings_of(LibraryKernel& kernel, const Gpu& gpu) {
  return kernel.settings.try_emplace(&gpu, default_settings(kernel.entry())).first->second;
}

Result cuModuleLoad(LoadedModule** module, const char* path) {
  return in_context(__func__, [&](Context& context) {
    require(module != nullptr);
    *module = load(context, read_image_file(path, no_logs()), no_logs());
  });
}

Result cuModuleLoadData(LoadedModule** module, const void* image) {
  return in_context(__func__, [&](Context& context) {
    require(module != nullptr);
    *module = load(context, read_image(image, no_logs()), no_logs());
  });
}

Result cuModuleLoadDataEx(LoadedModule** module, const void* image, unsigned count, int* options,
                          void** values) {
  return in_context(__func__, [&](Context& context) {
    require(module != nullptr);
    const JitLogs logs(count, options, values);
    *module = load(context, read_image(image, logs), logs);
  });
}

Result cuModuleUnload(LoadedModule* module) {
  return in_context(__func__, [&](Context&) {
    require(!State::instance().modules.at(module).is_of_library, Result::NotPermitted);
    require_no_strict_capture();
    unload(*module);
  });
}

Result cuModuleGetLoadingMode(int* mode) {
  return enter(__func__, [&](State&) { given(mode) = kEagerLoading; });
}

Result cuModuleGetFunction(Function** function, LoadedModule* handle, const char* name) {
  return in_context(__func__, [&](Context&) {
    const LoadedModule& module = State::instance().modules.at(handle);
    given(function) = module.functions[index_of(module.code->module(), name)];
  });
}

Result cuModuleGetFunctionCount(unsigned* count, LoadedModule* module) {
  return enter(__func__, [&](State& state) {
    given(count) = static_cast<unsigned>(state.modules.at(module).functions.size());
  });
}

Result cuModuleEnumerateFunctions(Function** functions, unsigned count, LoadedModule* module) {
  return enter(__func__, [&](State& state) {
    enumerate(functions, count, state.modules.at(module).functions);
  });
}

Result cuModuleGetGlobal_v2(Address* address, size_t* bytes, LoadedModule* module,
                            const char* name) {
  return in_context(__func__, [&](Context&) {
    find_variable(address, bytes, State::instance().modules.at(module), name);
  });
}

Result cuLibraryLoadData(Library** library, const void* image, int* options, void** values,
                         unsigned count, int* /*library_options*/, void** /*library_values*/,
                         unsigned /*library_count*/) {
  return enter(__func__, [&](State&) {
    require(library != nullptr);
    *library = add_library(read_image(image, JitLogs(count, options, values)));
  });
}

Result cuLibraryLoadFromFile(Library** library, const char* path, int* options, void** values,
                             unsigned count, int* /*library_options*/, void** /*library_values*/,
                             unsigned /*library_count*/) {
  return enter(__func__, [&](State&) {
    require(library != nullptr);
    *library = add_library(read_image_file(path, JitLogs(count, options, values)));
  });
}

Result cuLibraryUnload(Library* handle) {
  return enter(__func__, [&](State& state) {
    const Library& library = state.libraries.at(handle);
    require_no_strict_capture();
    while (!library.loaded.empty()) unload(*library.loaded.begin()->second);
    for (const LibraryKernel* kernel : library.kernels) state.kernels.remove(kernel);
    state.libraries.remove(handle);
  });
}

Result cuLibraryGetKernel(LibraryKernel** kernel, Library* handle, const char* name) {
  return enter(__func__, [&](State& state) {
    const Library& library = state.libraries.at(handle);
    given(kernel) = library.kernels[index_of(library.module, name)];
  });
}

Result cuLibraryGetKernelCount(unsigned* count, Library* library) {
  return enter(__func__, [&](State& state) {
    given(count) = static_cast<unsigned>(state.libraries.at(library).kernels.size());
  });
}

Result cuLibraryEnumerateKernels(LibraryKernel** kernels, unsigned count, Library* library) {
  return enter(__func__, [&](State& state) {
    enumerate(kernels, count, state.libraries.at(library).kernels);
  });
}

Result cuLibraryGetModule(LoadedModule** module, Library* library) {
  return in_context(__func__, [&](Context& context) {
    given(module) = &module_of(State::instance().libraries.at(library), context);
  });
}

Result cuLibraryGetGlobal(Address* address, size_t* bytes, Library* library, const char* name) {
  return in_context(__func__, [&](Context& context) {
    find_variable(address, bytes, module_of(State::instance().libraries.at(library), context),
                  name);
  });
}

Result cuKernelGetFunction(Function** function, LibraryKernel* kernel) {
  return in_context(__func__, [&](Context& context) {
    given(function) = &function_of(&State::instance().kernels.at(kernel), context);
  });
}

Result cuKernelGetLibrary(Library** library, LibraryKernel* kernel) {
  return enter(__func__, [&](State& state) { given(library) = state.kernels.at(kernel).library; });
}

}  // namespace ptxgen::standin

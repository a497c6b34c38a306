#pragma once

#include "objects.hpp"

namespace ptxgen::standin {

/// Takes a module and its functions from the program, once its context's work is done.
void unload(LoadedModule& module);

/// The function of a handle, which may also be that of a library's kernel.
Function& function_of(const void* handle, Context& context);

/// What a program has set of a kernel on one GPU. Its functions there share it.
const std::shared_ptr<FunctionSettings>& settings_of(LibraryKernel& kernel, const Gpu& gpu);

/// How many of a launch's clusters the multiprocessors that the GPU reports can hold at once.
u64 resident_clusters(const Function& function, const LaunchConfig& config);

/// A launch's cluster: the one that it names, or else the one that its function does.
Dim3 cluster_of(const Function& function, const LaunchConfig& config);

/// Whether it is one of CUfunc_cache, none of which means anything to the interpreter.
inline bool is_cache_preference(int preference) { return preference >= 0 && preference <= 3; }

}  // namespace ptxgen::standin

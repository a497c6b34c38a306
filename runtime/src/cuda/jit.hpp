// From a module's text to the driver's compiled module.
#pragma once

#include "backend.hpp"
#include "cuda/driver.hpp"

namespace ptxgen::cuda {

/// Whether load_cached() gives code as good as load_text() does. Its code is relocatable, in which
/// ptxas ignores `setmaxnreg`, and can give other compilers' PTX twice the registers: too many for
/// its block, unless a `.reqntid` bounds them. The rest is left to the driver's own cache.
bool suits_cache(const Module& module, backend::Source source);

// These need the device's context to be current. They throw JitError if the driver refuses the
// module, and NoDevice if it has no compiler.

/// Compiles the text.
ModuleHandle load_text(const Module& module, const backend::Backend::Info& device);
/// Takes the code from the disk cache, or compiles it and leaves it there for other processes.
ModuleHandle load_cached(const Module& module, const backend::Backend::Info& device);

}  // namespace ptxgen::cuda

// What a program can load: PTX, or the binary that the stand-in's own linker gave it.
#pragma once

#include <string_view>

#include "objects.hpp"

namespace ptxgen::standin {

/// The module in an image, checked as far as it can be without a GPU.
Module read_image(std::string_view image, const JitLogs& logs, const char* name = nullptr);
Module read_image_file(const char* path, const JitLogs& logs);
/// The same, of an image in memory, whose size the caller does not give.
Module read_image(const void* image, const JitLogs& logs);

/// A module as a GPU would have it.
std::shared_ptr<Interpreted> compile(const Module& module, const Gpu& gpu, const JitLogs& logs);

/// What stands for a cubin: the PTX behind a line that says whom it is for. Only a stand-in of the
/// same CUDA version reloads it, on a GPU of the same capability, and only if it is whole.
std::string binary_of(const Module& module, const Gpu& gpu);

}  // namespace ptxgen::standin

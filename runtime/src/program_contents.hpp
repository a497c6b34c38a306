#pragma once

#include "backend.hpp"

namespace ptxgen {

struct Program::Contents {
  Device device;
  Module module;
  std::optional<Kernel> kernel;
  std::unique_ptr<backend::Executable> executable;
};

}  // namespace ptxgen

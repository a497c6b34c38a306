#pragma once

#include "backend.hpp"

namespace ptxgen {

struct Program::Contents {
  Device device;
  Module module;
  std::optional<Kernel> kernel;
  std::shared_ptr<backend::Executable> executable;
};

}  // namespace ptxgen

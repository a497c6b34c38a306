// Everything that is needed to run a kernel. docs/runtime.md is the guide.
#pragma once

#include <ptxgen/runtime/buffer.hpp>
#include <ptxgen/runtime/device.hpp>
#include <ptxgen/runtime/errors.hpp>
#include <ptxgen/runtime/graph.hpp>
#include <ptxgen/runtime/program.hpp>
#include <ptxgen/runtime/stream.hpp>
#include <ptxgen/runtime/trace.hpp>

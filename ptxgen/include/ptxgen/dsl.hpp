// Everything that is needed to write a kernel. docs/dsl.md is the guide.
#pragma once

#include <ptxgen/dsl/builder.hpp>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/dsl/memory.hpp>
#include <ptxgen/dsl/warp.hpp>
#include <ptxgen/tile/fragment.hpp>
#include <ptxgen/tile/pipeline.hpp>
#include <ptxgen/tile/tile.hpp>

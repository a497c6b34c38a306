// Everything that is needed to write a kernel. docs/dsl.md is the guide.
#pragma once

#include <ptxgen/dsl/builder.hpp>
#include <ptxgen/dsl/math.hpp>
#include <ptxgen/dsl/memory.hpp>
#include <ptxgen/dsl/packed.hpp>
#include <ptxgen/dsl/roles.hpp>
#include <ptxgen/dsl/warp.hpp>
#include <ptxgen/tile/channel.hpp>
#include <ptxgen/tile/fragment.hpp>
#include <ptxgen/tile/hook.hpp>
#include <ptxgen/tile/mma_atom.hpp>
#include <ptxgen/tile/pipeline.hpp>
#include <ptxgen/tile/register_tile.hpp>
#include <ptxgen/tile/scheduler.hpp>
#include <ptxgen/tile/split.hpp>
#include <ptxgen/tile/tensor_map.hpp>
#include <ptxgen/tile/tensor_memory.hpp>
#include <ptxgen/tile/tile.hpp>
#include <ptxgen/tile/view.hpp>
#include <ptxgen/tile/warpgroup.hpp>

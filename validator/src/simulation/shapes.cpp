#include "simulation/shapes.hpp"

#include <algorithm>

#include "lanes.hpp"
#include "launch/limits.hpp"

namespace ptxgen::validator {
namespace {

using isa::Op;
using isa::Special;

constexpr std::size_t kMostBlocks = 48;
/// Larger clusters are not portable, and cost too much to simulate.
constexpr u64 kMostClusterBlocks = 16;

/// How many axes a block has, going by the highest of %tid and %ntid that is read.
u64 count_axes(const Program& program) {
  u64 axes = 1;
  for (const Register& reg : program.registers) {
    if (reg.kind == Register::Kind::Special && reg.index <= static_cast<u32>(Special::Ntid))
      axes = std::max(axes, reg.value + 1);
  }
  return axes;
}

/// Keeps the first of each. None is over a block's threads.
std::vector<u32> distinct(std::vector<u32> sizes) {
  std::array<bool, kMaxThreadsPerBlock + 1> is_seen{};
  std::erase_if(sizes, [&](u32 size) { return std::exchange(is_seen[size], true); });
  return sizes;
}

/// Likely numbers of threads.
std::vector<u32> likely_volumes(const Facts& facts, u32 limit) {
  std::vector<u32> volumes;
  if (facts.program.tuning(ir::Tuning::Kind::MaxBlock)) volumes.push_back(limit);
  for (const Step& step : facts.program.steps) {
    const Operand* count = step.operand(isa::Purpose::Count);
    const Register* constant =
        count != nullptr ? facts.graph.initial(facts.graph.source_of(count->node)) : nullptr;
    if (constant != nullptr && constant->value >= kWarpLanes && constant->value <= limit &&
        !step.has(isa::Mod::ExpectTx))
      volumes.push_back(static_cast<u32>(constant->value));
  }
  volumes.insert(volumes.end(), {256, 128, 64, 32, 512, 1024});
  for (const Object& object : facts.program.objects) {
    if (object.space() != Space::Shared) continue;
    for (const u64 element : {4U, 8U, 16U, 2U, 1U}) {
      const u64 count = object.variable->bytes() / element;
      if (count >= 8 && count <= limit) volumes.push_back(static_cast<u32>(count));
    }
  }
  volumes.insert(volumes.end(), {384, 192, 96, 16});
  return distinct(std::move(volumes));
}

/// The constants that a special register's axis is multiplied by, where they could be a side.
std::vector<u32> factors_of(const Facts& facts, Special special, u64 axis) {
  std::vector<u32> factors;
  for (const Step& step : facts.program.steps) {
    if (step.op() != Op::Mul && step.op() != Op::Mad && step.op() != Op::Shl) continue;
    const Register* index = facts.graph.initial(facts.graph.source_of(step.in[0].node));
    const Register& constant = facts.program.registers[step.in[1].reg];
    if (index == nullptr || index->kind != Register::Kind::Special ||
        index->index != static_cast<u32>(special) || index->value != axis ||
        constant.kind != Register::Kind::Constant)
      continue;
    const u64 factor = step.op() == Op::Shl ? u64{1} << constant.value % 16 : constant.value;
    if (factor >= 2 && factor <= kMaxThreadsPerBlock) factors.push_back(static_cast<u32>(factor));
  }
  return distinct(std::move(factors));
}

/// Likely widths of a block with several axes: that of its tile, or of a row of its arrays, with
/// or without a margin.
std::vector<u32> likely_widths(const Facts& facts) {
  std::vector<u32> widths = factors_of(facts, Special::Ctaid, 0);
  widths.insert(widths.end(), {16, 32});
  for (const u32 stride : factors_of(facts, Special::Tid, 1)) {
    for (const u32 width : {stride, stride / 4, stride / 4 - 1, stride / 4 - 2}) {
      if (width >= 4 && width <= 128) widths.push_back(width);
    }
  }
  widths.insert(widths.end(), {8, 64, 4});
  return distinct(std::move(widths));
}

std::vector<Dim3> plausible_blocks(const Facts& facts) {
  const Dim3 most = facts.program.tuning(ir::Tuning::Kind::MaxBlock).value_or(Dim3{1024});
  const auto limit = static_cast<u32>(std::min(most.volume(), kMaxThreadsPerBlock));
  const u64 axes = count_axes(facts.program);
  std::vector<Dim3> blocks;
  const auto add = [&](Dim3 block) {
    if (is_valid_block(block) && block.volume() <= limit &&
        std::find(blocks.begin(), blocks.end(), block) == blocks.end())
      blocks.push_back(block);
  };
  if (most.y != 1 || most.z != 1) add(most);
  const std::vector<u32> widths = axes > 1 ? likely_widths(facts) : std::vector<u32>();
  for (const u32 height : axes == 2 ? factors_of(facts, Special::Ctaid, 1) : std::vector<u32>())
    add({widths[0], height});
  for (const u32 volume : likely_volumes(facts, limit)) {
    if (blocks.size() >= kMostBlocks) break;
    if (axes == 1 || volume == limit) add({volume});
    for (const u32 width : widths) {
      const u32 depth = axes == 3 ? std::min(width / 2, 4U) : 1;
      if (volume % (width * depth) == 0 && volume > width * depth)
        add({width, volume / width / depth, depth});
    }
    if (volume == 256) {
      for (const u32 width : widths) add({width, width, axes == 3 ? width : 1});
    }
  }
  blocks.resize(std::min(blocks.size(), kMostBlocks));
  // Generic code reads every axis, also of a block that has but one.
  for (const u32 volume : {256U, 128U}) add({volume});
  return blocks;
}

bool reaches_other_blocks(const Program& program) {
  return std::any_of(program.steps.begin(), program.steps.end(), [](const Step& step) {
    return step.op() == Op::Mapa || step.has(isa::Mod::Multicast) ||
           step.has(isa::Mod::MulticastToAll) || step.has(isa::Mod::CtaGroup2);
  });
}

}  // namespace

bool has_named_volume(const Program& program, Dim3 block) {
  const std::optional<Dim3> most = program.tuning(ir::Tuning::Kind::MaxBlock);
  return most && most->volume() == block.volume();
}

bool is_named_shape(const Program& program, Dim3 block) {
  return program.tuning(ir::Tuning::Kind::MaxBlock) == block &&
         (block.volume() != block.x || count_axes(program) == 1);
}

std::vector<Shape> plausible_shapes(const Facts& facts, std::optional<Dim3> block) {
  const Program& program = facts.program;
  if (!block) block = program.tuning(ir::Tuning::Kind::RequiredBlock);
  // A register budget is worked out for the whole of the block that is declared.
  if (!block && program.contains(Op::Setmaxnreg) && count_axes(program) == 1)
    block = program.tuning(ir::Tuning::Kind::MaxBlock);
  std::vector<Dim3> clusters{{}};
  if (reaches_other_blocks(program)) clusters = {{2}, {4}, {2, 2}, {1, 2}, {8}, {}};
  if (const std::optional<Dim3> required = program.tuning(ir::Tuning::Kind::RequiredCluster))
    clusters = {*required};

  std::vector<Shape> shapes;
  for (const Dim3 cluster : clusters) {
    for (const Dim3 each : block ? std::vector{*block} : plausible_blocks(facts)) {
      if (is_valid_block(each) && fits(cluster, {16, 16, 16}) &&
          cluster.volume() <= kMostClusterBlocks)
        shapes.push_back({each, cluster});
    }
  }
  std::stable_partition(shapes.begin(), shapes.end(),
                        [&](const Shape& shape) { return has_named_volume(program, shape.block); });
  return shapes;
}

}  // namespace ptxgen::validator

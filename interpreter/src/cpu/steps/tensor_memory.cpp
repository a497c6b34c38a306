// The `tcgen05` instructions, but for the commit. Each is carried out when it is issued, so only
// the sanitizer shows a wait that is missing.
#include "cpu/steps/tensor_memory.hpp"

#include <fmt/format.h>

#include <ptxgen/runtime/errors.hpp>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/steps.hpp"
#include "isa/table.hpp"
#include "rules/remedies.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;
using validator::EachLane;
using validator::kTensorLanes;
using validator::TensorCell;

using PairOfBlocks = std::array<Block*, 2>;

validator::TensorMemory::Party party_of(const Step& step, const Group& group, unsigned lane) {
  return {group.code().site_of(step), group.thread_of(lane)};
}

/// The first lane of each warp that has any.
LaneMask leaders_of(LaneMask lanes) { return lanes & LaneMask::of_each_warp(1); }

void allocate(const Step& step, Group& group, LaneMask lanes) {
  Cluster& cluster = group.cluster();
  const bool is_paired = step.has(isa::Mod::CtaGroup2);
  for (const unsigned lane : leaders_of(lanes)) {
    const auto columns = static_cast<u32>(group.get(step.in[0], lane));
    u32 address = 0;
    judge(cluster.tensor_memory.allocate(party_of(step, group, lane), columns, is_paired, address),
          cluster);
    for (Block& block : cluster.blocks) {
      if (!block.tensor_cells) block.tensor_cells = allocate_filled(Block::kTensorBytes, kPoison);
    }
    std::memcpy(locate_one(step, step.addresses[0], group, lane, sizeof address, sizeof address,
                           Access::Write),
                &address, sizeof address);
  }
  ++cluster.events;
}

void deallocate(const Step& step, Group& group, LaneMask lanes) {
  Cluster& cluster = group.cluster();
  if (cluster.order != nullptr) cluster.order->sync_warp(group.share_of(lanes));
  for (const unsigned lane : leaders_of(lanes)) {
    const auto address = static_cast<u32>(group.get(step.in[0], lane));
    const auto columns = static_cast<u32>(group.get(step.in[1], lane));
    judge(cluster.tensor_memory.free(party_of(step, group, lane), address, columns,
                                     step.has(isa::Mod::CtaGroup2)),
          cluster);
  }
}

void relinquish(const Step& step, Group& group, LaneMask lanes) {
  group.cluster().tensor_memory.relinquish(party_of(step, group, lanes.lowest()));
}

/// Reads a lane's operands, and faults unless all that they name may be touched.
template <class Work>
Work begin(const Step& step, Group& group, LaneMask lanes) {
  const unsigned lane = lanes.lowest();
  Work work(*step.instruction, [&](std::size_t i) { return group.get(step.in[i], lane); });
  if (work.is_our_limit) {
    const ir::Origin& origin = step.instruction->origin;
    throw Unsupported(fmt::format("{}:{}:{}: the interpreter does not support {}",
                                  group.job().module.name(), origin.line, origin.column,
                                  work.objection));
  }
  if (!work.objection.empty()) group.fault(step, lane, work.objection);

  Cluster& cluster = group.cluster();
  const validator::Queue queue = step.memory.reads_in;
  const validator::Deed deed = cluster.order != nullptr
                                   ? cluster.tensor_memory.issue(queue, group.share_of(lanes))
                                   : validator::Deed{};
  judge(cluster.tensor_memory.use(party_of(step, group, lane), work, queue, deed), cluster);
  for (const u32 rank : EachLane{work.ranks(group.block().placement.rank)}) {
    const Block& block = cluster.blocks[rank];
    if (block.live_threads == 0)
      group.fault(step, lane, {rule::kUseAfterFree, "the other block of its pair has exited"});
    for (const validator::SharedOperand& operand : work.operands) {
      const u32 bytes = static_cast<u32>(block.shared.bytes);
      if (const u32 end = operand.end(); end > bytes) {
        group.fault(step, lane,
                    {rule::kSharedOutOfBounds,
                     fmt::format("a matrix descriptor reaches offset {}, outside the {} bytes of "
                                 "shared memory",
                                 end - operand.line_bytes, bytes)});
      }
      if (cluster.sanitizer == nullptr) continue;
      operand.for_each_range([&](u32 offset, u32 count) {
        cluster.sanitizer->check_range(step, group, lane, deed, block.shared.host + offset, count,
                                       Access::Read);
      });
    }
  }
  ++cluster.events;
  return work;
}

/// `tcgen05.ld` and `tcgen05.st`. Without the sanitizer, a warp gets its own lanes whichever it
/// names.
template <bool Loads>
void transfer(const Step& step, Group& group, LaneMask lanes) {
  const Block& block = group.block();
  for (const unsigned first : leaders_of(lanes)) {
    const auto work =
        begin<validator::TensorTransfer>(step, group, LaneMask::of_warp(first / kWarpLanes));
    const std::span<const Slot> slots = std::span(Loads ? step.out : step.in).last(work.registers);
    const u32 own = group.warp_of(first) % validator::kWarpgroupWarps * kWarpLanes;
    for (u32 lane = 0; lane < kWarpLanes; ++lane) {
      if (group.get(step.in[0], first + lane) != group.get(step.in[0], first))
        group.fault(step, first + lane, validator::kAddressesDiffer);
      for (u32 i = 0; i < work.registers; ++i) {
        const TensorCell at = work.cell_of(lane, i);
        u32* cell = &block.cell(own + at.lane % kWarpLanes, at.column);
        if constexpr (Loads) {
          group.words(slots[i])[first + lane] =
              work.is_packed ? (*cell & 0xffff) | cell[kTensorLanes] << 16 : *cell;
        } else {
          const auto word = static_cast<u32>(group.get(slots[i], first + lane));
          *cell = work.is_packed ? word & 0xffff : word;
          if (work.is_packed) cell[kTensorLanes] = word >> 16;
        }
      }
    }
  }
}

void copy(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned issuer : lanes) {
    const auto work = begin<validator::TensorCopy>(step, group, LaneMask::only(issuer));
    const validator::Patch& patch = work.patches.front();
    for (const u32 rank : EachLane{work.ranks(group.block().placement.rank)}) {
      const Block& block = group.cluster().blocks[rank];
      for (u32 lane = 0; lane < kTensorLanes; ++lane) {
        const u32 row = work.row_at(lane);
        const auto lines = work.operands.front().lines_of(row / 8);
        for (u32 word = 0; word < patch.end - patch.first; ++word) {
          std::memcpy(&block.cell(lane, patch.first + word),
                      block.shared.host + lines[word / 4 * 8 + row % 8] + word % 4 * sizeof(u32),
                      sizeof(u32));
        }
      }
    }
  }
}

void issue_product(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const auto product = begin<validator::TensorProduct>(step, group, LaneMask::only(lane));
    PairOfBlocks blocks{};
    std::size_t count = 0;
    for (const u32 rank : EachLane{product.ranks(group.block().placement.rank)})
      blocks[count++] = &group.cluster().blocks[rank];
    multiply(product, {blocks.data(), count}, group.simd());
  }
}

void order(const Step& step, Group& group, LaneMask lanes) { group.order_by(step, lanes); }

}  // namespace

void judge(const validator::TensorMemory::Verdict& misuse, const Cluster& cluster) {
  if (!misuse) return;
  const Job& job = cluster.blocks.front().job;
  const Step& step = job.code.steps[misuse->party.site];
  const Step& other = job.code.steps[misuse->other.value_or(misuse->party).site];
  const validator::HazardWords words =
      validator::words_for(*misuse, *step.instruction, *other.instruction);
  if (cluster.sanitizer != nullptr && cluster.sanitizer->is_disabled(words.rule)) return;
  Fault fault{words.rule, words.message};
  if (misuse->other) fault.notes.push_back({words.note, &other});
  fault.notes.push_back({words.remedy});
  const u32 threads = job.block_warps() * kWarpLanes;
  const u32 thread = misuse->party.thread;
  raise(fault, job.module, step, cluster.blocks[thread / threads].placement.block,
        isa::coordinates_of(thread % threads, job.launch.block));
}

void implement_tensor_memory(Step& step) {
  const bool is_collective = includes(step.instruction->form->effects, isa::Effect::WarpCollective);
  step.flow = is_collective ? Step::Flow::WholeWarp : Step::Flow::Straight;
  switch (step.operation.op) {
    case Op::Tcgen05Alloc: step.action = allocate; break;
    case Op::Tcgen05Dealloc: step.action = deallocate; break;
    case Op::Tcgen05Relinquish: step.action = relinquish; break;
    case Op::Tcgen05Ld: step.action = transfer<true>; break;
    case Op::Tcgen05St: step.action = transfer<false>; break;
    case Op::Tcgen05Cp: step.action = copy; break;
    case Op::Tcgen05Mma: step.action = issue_product; break;
    default: step.action = order;
  }
}

}  // namespace ptxgen::cpu

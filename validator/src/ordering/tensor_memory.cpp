#include "ordering/tensor_memory.hpp"

#include <utility>

namespace ptxgen::validator {
namespace {

using Kind = TensorMemory::Misuse::Kind;

constexpr bool is_count_of_columns(u32 columns) {
  return std::has_single_bit(columns) && columns >= 32 && columns <= kTensorColumns;
}

}  // namespace

void TensorMemory::restart() {
  if (std::exchange(is_used_, false)) std::fill(blocks_.begin(), blocks_.end(), Block{});
  for (Block& block : blocks_) block.relinquisher.reset();
}

std::span<TensorMemory::Block> TensorMemory::blocks_of(Party party, bool is_paired) {
  const u32 rank = rank_of(party);
  if (!is_paired) return {&blocks_[rank], 1};
  return (rank | 1) < blocks_.size() ? std::span(&blocks_[rank & ~1U], 2) : std::span<Block>();
}

const TensorMemory::Change* TensorMemory::owed_by(Party party, bool is_paired) const {
  const std::deque<Change>& owed = blocks_[rank_of(party)].owed;
  return is_paired && !owed.empty() ? &owed.front() : nullptr;
}

TensorMemory::Verdict TensorMemory::catch_up(const Change& change) {
  std::deque<Change>& owed = blocks_[rank_of(change.party)].owed;
  const Change first = owed.front();
  owed.pop_front();
  if (first.first != change.first || first.columns != change.columns ||
      first.is_held != change.is_held)
    return Misuse{Kind::Mismatched, change.party, first.party};
  if (order_ != nullptr &&
      order_->precedes(Manner{}, first.party.thread, first.time, change.party.thread))
    return Misuse{Kind::Late, change.party, first.party};
  return std::nullopt;
}

void TensorMemory::carry_out(Change change, bool is_paired) {
  is_used_ = true;
  for (Block& block : blocks_of(change.party, is_paired)) {
    std::fill_n(&block.units[change.first / kUnitColumns], change.columns / kUnitColumns,
                Unit{change.is_held, change.party});
  }
  if (order_ != nullptr) change.time = order_->now(change.party.thread / kWarpLanes).time;
  if (is_paired) blocks_[rank_of(change.party) ^ 1].owed.push_back(change);
}

TensorMemory::Verdict TensorMemory::allocate(Party party, u32 columns, bool is_paired,
                                             u32& address) {
  if (blocks_of(party, is_paired).empty()) return Misuse{Kind::NoPeer, party};
  if (!is_count_of_columns(columns)) return Misuse{Kind::Count, party, {}, 0, columns};
  const Block& own = blocks_[rank_of(party)];
  if (own.relinquisher) return Misuse{Kind::Relinquished, party, own.relinquisher};
  if (const Change* made = owed_by(party, is_paired)) {
    address = made->first;
    return catch_up({party, address, columns, true});
  }
  std::optional<Party> holder;
  for (address = 0; address < kTensorColumns; address += columns) {
    const std::span units(&own.units[address / kUnitColumns], columns / kUnitColumns);
    const auto held =
        std::find_if(units.begin(), units.end(), [](const Unit& unit) { return unit.is_held; });
    if (held == units.end()) {
      carry_out({party, address, columns, true}, is_paired);
      return std::nullopt;
    }
    holder = held->last;
  }
  return Misuse{Kind::Exhausted, party, holder, 0, columns};
}

TensorMemory::Verdict TensorMemory::free(Party party, u32 address, u32 columns, bool is_paired) {
  const std::span<Block> blocks = blocks_of(party, is_paired);
  if (blocks.empty()) return Misuse{Kind::NoPeer, party};
  if (!is_count_of_columns(columns)) return Misuse{Kind::Count, party, {}, 0, columns};
  const u32 first = TensorCell::at(address).column;
  if (owed_by(party, is_paired) != nullptr) return catch_up({party, first, columns, false});
  const Patch patch{Patch::Use::Write, 0, first, first + columns};
  if (first % kUnitColumns != 0) return Misuse{Kind::Unallocated, party, {}, first, patch.end};
  Verdict verdict;
  for (Block& block : blocks) {
    if (Verdict unheld = check_held(block, party, first, patch.end)) return unheld;
    if (order_ == nullptr) continue;
    for (Runs& runs : block.bands) {
      const Verdict found = visit(runs, patch, {party, Queue::None, {party.thread}});
      if (!verdict) verdict = found;
      runs[first] = {};
    }
  }
  carry_out({party, first, columns, false}, is_paired);
  return verdict;
}

TensorMemory::Verdict TensorMemory::check_held(const Block& block, Party party, u32 first,
                                               u32 end) {
  if (end > kTensorColumns) return Misuse{Kind::Unallocated, party, {}, first, end};
  for (u32 unit = first / kUnitColumns; unit * kUnitColumns < end; ++unit) {
    if (!block.units[unit].is_held)
      return Misuse{Kind::Unallocated, party, block.units[unit].last, first, end};
  }
  return std::nullopt;
}

Deed TensorMemory::issue(Queue queue, Lanes lanes) {
  if (queue != Queue::TensorOps) order_->sync_warp(lanes);
  // A warp's store cannot pass its own loads, as FlashAttention-4 relies on.
  if (queue == Queue::TensorStores) {
    order_->perform({.reads_in = Queue::TensorLoads, .act = MemoryEffects::Act::CommitAndWait},
                    lanes);
  }
  return order_->issue(queue, lanes);
}

TensorMemory::Verdict TensorMemory::use(Party party, const Footprint& footprint, Queue queue,
                                        Deed deed) {
  const std::span<Block> blocks = blocks_of(party, footprint.is_paired);
  if (blocks.empty()) return Misuse{Kind::NoPeer, party};
  for (const Block& block : blocks) {
    for (const Patch& patch : footprint.patches) {
      if (Verdict unheld = check_held(block, party, patch.first, patch.end)) return unheld;
    }
  }
  if (order_ == nullptr) return std::nullopt;

  const u32 warp = party.thread / kWarpLanes;
  const u32 bands = footprint.patches.front().bands;
  if (const u32 first = lowest_lane(bands) * kBandLanes;
      queue != Queue::TensorOps && first / kWarpLanes != warp % warps_per_block_ % kWarpgroupWarps)
    return Misuse{Kind::ForeignLanes, party, {}, first, first + count_lanes(bands) * kBandLanes};
  const Mark mark{party, queue, deed, order_->now(warp).time};
  Verdict verdict;
  for (Block& block : blocks) {
    for (const Patch& patch : footprint.patches) {
      for (const u32 band : EachLane{patch.bands}) {
        const Verdict found = visit(block.bands[band], patch, mark);
        if (!verdict || (found && verdict->kind == Kind::Unwritten)) verdict = found;
      }
    }
  }
  return verdict;
}

/// The tensor cores take their work in the order in which it was issued, whoever issued it.
bool TensorMemory::precedes(const Mark& earlier, const Mark& later) const {
  const u32 thread = later.party.thread;
  return earlier.deed.first == later.deed.first ||
         order_->precedes(Manner{}, earlier.deed.first, earlier.deed.time, thread) ||
         (earlier.queue == Queue::TensorOps && later.queue == Queue::TensorOps &&
          order_->precedes(Manner{}, earlier.party.thread, earlier.issued, thread));
}

TensorMemory::Verdict TensorMemory::visit(Runs& runs, const Patch& patch, const Mark& mark) const {
  runs.try_emplace(0);
  const auto cut_at = [&](u32 column) {
    return runs.try_emplace(column, std::prev(runs.upper_bound(column))->second).first;
  };
  const auto first = cut_at(patch.first);
  const auto end = cut_at(patch.end);
  Verdict verdict;
  for (auto each = first; each != end; ++each) {
    const auto blame = [&](Kind kind, std::optional<Party> other) {
      if (!verdict) verdict = {kind, mark.party, other, each->first, std::next(each)->first};
    };
    const auto check = [&](const Mark& earlier) {
      if (precedes(earlier, mark)) return;
      const auto& [agent, time, is_per_lane] = earlier.deed;
      blame(order_->lacks_wait(agent, time, mark.party.thread) ? Kind::NoWait : Kind::NoBarrier,
            earlier.party);
    };
    auto& [write, reads] = each->second;
    if (write) check(*write);
    if (patch.use == Patch::Use::Read) {
      std::erase_if(reads, [&](const Mark& read) { return read.deed.first == mark.deed.first; });
      reads.push_back(mark);
      continue;
    }
    std::for_each(reads.begin(), reads.end(), check);
    if (patch.use == Patch::Use::Update && !write) blame(Kind::Unwritten, {});
  }
  if (patch.use != Patch::Use::Read) {
    runs.erase(std::next(first), end);
    first->second = {mark, {}};
  }
  return verdict;
}

TensorMemory::Verdict TensorMemory::find_leak() const {
  if (!is_used_) return std::nullopt;
  for (const Block& block : blocks_) {
    if (!block.owed.empty()) return Misuse{Kind::Unmatched, block.owed.front().party};
    for (u32 unit = 0; unit < block.units.size(); ++unit) {
      const auto& [is_held, holder] = block.units[unit];
      if (is_held && holder) return Misuse{Kind::Leak, *holder, {}, unit * kUnitColumns};
    }
  }
  return std::nullopt;
}

}  // namespace ptxgen::validator

#include "flow/control_flow.hpp"

#include <set>

namespace ptxgen::validator {
namespace {

/// The table of descendants grows with the square of this.
constexpr std::size_t kMaxBlocks = 8192;

}  // namespace

ControlFlow::ControlFlow(const Program& program) : block_of_(program.steps.size()) {
  const std::vector<Step>& steps = program.steps;
  std::vector<bool> leads(steps.size() + 1);
  for (u32 i = 0; i < steps.size(); ++i) {
    for (const u32 target : steps[i].targets) leads[target] = true;
    if (!steps[i].targets.empty() || steps[i].leaves()) leads[i + 1] = true;
  }
  for (u32 i = 1; i < steps.size(); ++i) block_of_[i] = block_of_[i - 1] + (leads[i] ? 1 : 0);

  predecessors_.resize(block_of_.back() + 1);
  for (u32 i = 0; i + 1 < steps.size(); ++i) {
    for (const u32 target : steps[i].targets)
      predecessors_[block_of_[target]].push_back(block_of_[i]);
    if (leads[i + 1] && !steps[i].leaves()) predecessors_[block_of_[i + 1]].push_back(block_of_[i]);
  }
  if (predecessors_.size() <= kMaxBlocks) find_descendants();
}

void ControlFlow::find_descendants() {
  const auto blocks = static_cast<u32>(predecessors_.size());
  row_words_ = ceil_div<std::size_t>(blocks, 64);
  descendants_.resize(row_words_ * blocks);
  std::set<u32, std::greater<>> stale;
  for (u32 block = 0; block < blocks; ++block) stale.insert(stale.begin(), block);
  // Sweeps run from the last block to the first, so that only loops need more than one.
  for (auto next = stale.begin(); !stale.empty();) {
    if (next == stale.end()) next = stale.begin();
    const u32 block = *next;
    stale.erase(next);
    for (const u32 before : predecessors_[block]) {
      u64 gained = 0;
      for (std::size_t i = 0; i < row_words_; ++i) {
        const u64 more = descendants_[block * row_words_ + i] | u64{i == block / 64} << block % 64;
        u64& word = descendants_[before * row_words_ + i];
        gained |= more & ~word;
        word |= more;
      }
      if (gained != 0) stale.insert(before);
    }
    next = stale.upper_bound(block);
  }
}

bool ControlFlow::reaches(u32 from, u32 to) const {
  const u32 source = block_of_[from];
  const u32 target = block_of_[to];
  if (descendants_.empty() || (source == target && from < to)) return true;
  return (descendants_[source * row_words_ + target / 64] >> target % 64 & 1) != 0;
}

}  // namespace ptxgen::validator

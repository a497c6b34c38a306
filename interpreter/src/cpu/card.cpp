#include "cpu/card.hpp"

#include <algorithm>

namespace ptxgen::cpu {
namespace {

int typical_processors(int sm) {
  if (sm >= 120) return 170;  // RTX 5090
  if (sm >= 100) return 148;  // B200
  if (sm >= 90) return 132;   // H100 SXM
  if (sm >= 89) return 128;   // RTX 4090
  if (sm >= 86) return 84;    // RTX 3090 Ti
  if (sm >= 80) return 108;   // A100
  if (sm >= 75) return 72;    // Titan RTX
  return 80;                  // V100
}

}  // namespace

Multiprocessor::Multiprocessor(Target target) {
  const int sm = target.sm;
  const bool is_large = sm < 75 || sm == 80 || (sm >= 90 && sm < 110);
  threads = is_large ? 2048 : sm == 75 ? 1024 : 1536;
  blocks = is_large ? 32 : sm < 89 ? 16 : 24;
  reserved_shared_bytes = sm >= 80 ? 1024 : 0;
  shared_bytes = target.shared_bytes_per_block() + reserved_shared_bytes;
}

int Multiprocessor::resident_blocks(u64 block_threads, std::size_t block_shared_bytes) const {
  const std::size_t taken = std::max<std::size_t>(block_shared_bytes + reserved_shared_bytes, 1);
  return std::min({blocks, threads / round_up(static_cast<int>(block_threads), kWarpSize),
                   static_cast<int>(shared_bytes / taken)});
}

Card Card::typical(Target target, int least_processors) {
  return {target, std::max(typical_processors(target.sm), least_processors)};
}

u64 Card::resident_clusters(int blocks_per_processor, u64 cluster_blocks) const {
  const u64 blocks = static_cast<u64>(blocks_per_processor) * static_cast<u64>(processors);
  return blocks == 0 ? 0 : std::max<u64>(blocks / cluster_blocks, 1);
}

}  // namespace ptxgen::cpu

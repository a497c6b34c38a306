// Clusters of 2×2 blocks that reach into each other's shared memory.
#include <cooperative_groups.h>

#include <cuda/ptx>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

constexpr int kThreads = 64, kBlocks = 4;
#define KERNEL extern "C" __global__ void __cluster_dims__(2, 2) __launch_bounds__(kThreads)

__device__ int block_number() { return blockIdx.y * gridDim.x + blockIdx.x; }

/// Counts values below 256, with a quarter of the bins in each block of a cluster.
KERNEL histogram(const int* in, int* counts) {
  __shared__ int bins[kThreads];
  const cg::cluster_group cluster = cg::this_cluster();
  bins[threadIdx.x] = 0;
  cluster.sync();
  const int value = in[block_number() * kThreads + threadIdx.x];
  atomicAdd(cluster.map_shared_rank(bins, value / kThreads) + value % kThreads, 1);
  cluster.sync();
  const dim3 place = cluster.block_index();
  atomicAdd(&counts[(place.x + 2 * place.y) * kThreads + threadIdx.x], bins[threadIdx.x]);
}

/// For one cluster. Each block sends its row of the input to all; each then sends the column sums,
/// times its rank, to the next, which adds them to the output.
KERNEL relay(const int* in, int* out) {
  __shared__ alignas(128) int rows[kBlocks][kThreads], received[kThreads];
  __shared__ uint64_t barriers[2];
  const cg::cluster_group cluster = cg::this_cluster();
  const int rank = cluster.block_rank(), next = (rank + 1) % kBlocks;
  if (threadIdx.x == 0) {
    for (uint64_t& barrier : barriers) ptx::mbarrier_init(&barrier, 1);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                   &barriers[0], sizeof rows);
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                   &barriers[1], sizeof received);
  }
  cluster.sync();
  if (threadIdx.x == 0) {
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, rows[rank], in + rank * kThreads,
                       sizeof rows[0], &barriers[0], uint16_t{15});
  }
  while (!ptx::mbarrier_try_wait_parity(&barriers[0], 0)) {
  }
  int sum = 0;
  for (const auto& row : rows) sum += row[threadIdx.x];
  ptx::st_async(cluster.map_shared_rank(&received[threadIdx.x], next), sum * rank,
                cluster.map_shared_rank(&barriers[1], next));
  while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &barriers[1], 0)) {
  }
  ptx::fence_proxy_async();
  __syncthreads();
  if (threadIdx.x == 0) {
    ptx::cp_reduce_async_bulk(ptx::space_global, ptx::space_shared, ptx::op_add,
                              out + rank * kThreads, received, sizeof received);
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>{});
  }
  cluster.sync();
}

// Threads that work together through cooperative groups, CUB and libcu++.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_pipeline.h>

#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

constexpr int kThreads = 128;
#define KERNEL extern "C" __global__ void __launch_bounds__(kThreads)

/// Six rows of results.
KERNEL groups(const int* in, int* out) {
  __shared__ cg::block_tile_memory<kThreads> scratch;  // from sm_80, reserved memory serves instead
  const cg::thread_block block = cg::this_thread_block(scratch);
  const auto warp = cg::tiled_partition<32>(block);
  const int x = in[threadIdx.x];
  out += threadIdx.x;
  out[0 * kThreads] = cg::reduce(warp, x, cg::greater<int>());
  out[1 * kThreads] = cg::inclusive_scan(cg::tiled_partition<8>(block), x);
  out[2 * kThreads] = cg::reduce(cg::tiled_partition<64>(block), x, cg::plus<int>());
  out[3 * kThreads] = cg::reduce(cg::labeled_partition(warp, x % 3), x, cg::plus<int>());
  out[4 * kThreads] = cg::exclusive_scan(cg::binary_partition(warp, x % 2 == 0), x);
  int alike = 0;
  warp.match_all(threadIdx.x / 48, alike);
  out[5 * kThreads] = alike;
}

/// Sorts 512 keys downwards with their places, scans them, and sorts each 64 upwards.
KERNEL sort_and_scan(const double* in, double* sorted, int* places, double* sums, double* runs) {
  using Sort = cub::BlockRadixSort<double, kThreads, 4, int>;
  using Scan = cub::BlockScan<double, kThreads, cub::BLOCK_SCAN_RAKING>;
  using Merge = cub::WarpMergeSort<double, 4, 16>;
  __shared__ union {
    Sort::TempStorage sort;
    Scan::TempStorage scan;
    Merge::TempStorage merge[kThreads / 16];
  } storage;
  const int first = 4 * threadIdx.x;
  double keys[4], totals[4], merged[4];
  int values[4];
  for (int i = 0; i < 4; ++i) keys[i] = merged[i] = in[values[i] = first + i];
  Scan(storage.scan).ExclusiveSum(keys, totals);
  __syncthreads();
  Sort(storage.sort).SortDescending(keys, values);
  __syncthreads();
  Merge(storage.merge[threadIdx.x / 16]).Sort(merged, [](double a, double b) { return a < b; });
  for (int i = 0; i < 4; ++i) {
    sorted[first + i] = keys[i];
    places[first + i] = values[i];
    sums[first + i] = totals[i];
    runs[first + i] = merged[i];
  }
}

/// Each of the next three adds up `rows` rows of 128, mirrored.
KERNEL through_pipeline(const int* in, int* out, int rows) {
  constexpr int kStages = 3;
  __shared__ alignas(16) int stages[kStages][kThreads];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, kStages> state;
  const cg::thread_block block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int used = 0, fetched = 0; used < rows; ++used) {
    for (; fetched < rows && fetched < used + kStages; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, stages[fetched % kStages], in + fetched * kThreads,
                         cuda::aligned_size_t<16>(sizeof stages[0]), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += stages[used % kStages][kThreads - 1 - threadIdx.x];
    pipeline.consumer_release();
  }
  out[threadIdx.x] = sum;
}

KERNEL through_barrier(const int* in, int* out, int rows) {
  __shared__ alignas(16) int row[kThreads];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const cg::thread_block block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, kThreads);
  block.sync();
  int sum = 0;
  for (int i = 0; i < rows; ++i) {
    cuda::memcpy_async(block, row, in + i * kThreads, cuda::aligned_size_t<16>(sizeof row),
                       barrier);
    barrier.arrive_and_wait();
    sum += row[kThreads - 1 - threadIdx.x];
    barrier.wait(barrier.arrive());
  }
  out[threadIdx.x] = sum;
}

KERNEL through_group_copy(const int* in, int* out, int rows) {
  __shared__ int row[kThreads];
  const cg::thread_block block = cg::this_thread_block();
  int sum = 0;
  for (int i = 0; i < rows; ++i) {
    cg::memcpy_async(block, row, in + i * kThreads, sizeof row);
    cg::wait(block);
    sum += row[kThreads - 1 - threadIdx.x];
    block.sync();
  }
  out[threadIdx.x] = sum;
}

/// Thread t copies 16 - t % 16 of its 16 bytes. An empty group follows, which the wait leaves.
KERNEL partial_copies(const uint4* in, uint4* out) {
  __shared__ uint4 staged[kThreads];
  __pipeline_memcpy_async(&staged[threadIdx.x], &in[threadIdx.x], 16, threadIdx.x % 16);
  __pipeline_commit();
  __pipeline_commit();
  __pipeline_wait_prior(1);
  out[threadIdx.x] = staged[threadIdx.x];
}

/// Adds up the input under locks: every thread takes its block's, and every block the grid's.
KERNEL locked_sum(const int* in, int* tickets, long long* total) {
  __shared__ int lock;
  __shared__ long long sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  cuda::atomic_ref<int, cuda::thread_scope_block> held(lock);
  while (held.exchange(1, cuda::memory_order_acquire) != 0) {
  }
  sum += in[blockIdx.x * kThreads + threadIdx.x];
  held.store(0, cuda::memory_order_release);
  __syncthreads();
  if (threadIdx.x != 0) return;

  cuda::atomic_ref<int, cuda::thread_scope_device> next(tickets[0]), served(tickets[1]);
  const int mine = next.fetch_add(1, cuda::memory_order_relaxed);
  while (served.load(cuda::memory_order_acquire) != mine) __nanosleep(20);
  *total += sum;
  served.store(mine + 1, cuda::memory_order_release);
}

/// Each block counts its odd inputs, and whichever finishes last adds up the counts.
KERNEL last_block_adds(const int* in, volatile int* counts, int* total) {
  static __device__ unsigned finished = 0;
  const int count = __syncthreads_count(in[blockIdx.x * kThreads + threadIdx.x] & 1);
  bool is_last = false;
  if (threadIdx.x == 0) {
    counts[blockIdx.x] = count;
    __threadfence();
    is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  if (__syncthreads_or(is_last) && threadIdx.x < gridDim.x) atomicAdd(total, counts[threadIdx.x]);
}

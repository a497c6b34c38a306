// Kernels whose blocks wait for each other.
#include <cooperative_groups.h>

#include <cuda/atomic>

namespace cg = cooperative_groups;

// In each step, every thread takes one more than its counterpart in the next block had.
extern "C" __global__ void rotate(int* values, int steps) {
  const cg::grid_group grid = cg::this_grid();
  const unsigned own = grid.thread_rank();
  for (int step = 0; step < steps; ++step) {
    const int next = values[(own + blockDim.x) % grid.size()];
    grid.sync();
    values[own] = next + 1;
    grid.sync();
  }
}

// A barrier made by hand, which opens once `extra` more blocks than there are have come.
extern "C" __global__ void meet(unsigned* counts, unsigned extra) {
  if (threadIdx.x == 0) {
    cuda::atomic_ref<unsigned, cuda::thread_scope_device> arrived(counts[0]);
    arrived.fetch_add(1, cuda::memory_order_release);
    while (arrived.load(cuda::memory_order_acquire) < gridDim.x + extra) __nanosleep(100);
    atomicAdd(&counts[1], 1);
  }
  __syncthreads();
}

// Arrivals that order less than the kernel needs.

// One lane for its warp.

// A consumer warp frees its stage by one arrival. BAD: other lanes may still be reading.
KERNEL stage_freed_by_one_lane(const int* in, int* out, int steps) {
  __shared__ int stage[32];
  __shared__ uint64_t full, empty;
  set_up(&full, 32);
  set_up(&empty, 1);
  const int lane = threadIdx.x % 32;
  int sum = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    if (threadIdx.x < 32) {
      stage[lane] = in[step * 32 + lane];
      arrive(&full);
      wait(&empty, step & 1);
    } else {
      wait(&full, step & 1);
      sum += stage[lane ^ 1];
      if (!BAD) __syncwarp();
      if (lane == 0) arrive(&empty);
    }
  }
  if (threadIdx.x >= 32) out[lane] = sum;
}

// Two warps stage rows and their maxima for a third. BAD: the shuffles are taken for a meeting,
// though they order no memory.
KERNEL shuffles_before_an_arrival(const int* in, int* out) {
  __shared__ int rows[2][32], tops[2];
  __shared__ uint64_t full;
  set_up(&full, 2);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (warp == 2) {
    wait(&full, 0);
    out[lane] = (tops[0] - rows[0][lane]) * (tops[1] - rows[1][lane]);
    return;
  }
  int top = rows[warp][lane] = in[threadIdx.x];
  for (int reach = 16; reach > 0; reach /= 2) top = max(top, __shfl_xor_sync(~0U, top, reach));
  if (!BAD) __syncwarp();
  if (lane == 0) {
    tops[warp] = top;
    arrive(&full);
  }
}

// A warp's leader raises a flag for another block. BAD: its release covers only its own store.
KERNEL flag_raised_by_one_lane(const int* in, int* middle, int* ready, int* out) {
  if (blockIdx.x == 0) {
    middle[threadIdx.x] = in[threadIdx.x] + 5;
    if (!BAD) __syncwarp();
    if (threadIdx.x == 0) STORE("release.gpu", ready, 1);
  } else {
    AWAIT("acquire.gpu", ready, 1);
    out[threadIdx.x] = middle[threadIdx.x];
  }
}

// Relaxed arrivals and waits.

/// The first warp hands a row to the second.
template <class Signal, class Await>
INLINE void hand_row_over(const int* in, int* out, Signal signal, Await await) {
  __shared__ int row[32];
  __shared__ uint64_t full;
  set_up(&full, 32);
  if (threadIdx.x < 32) {
    row[threadIdx.x] = in[threadIdx.x];
    signal(&full);
  } else {
    await(&full);
    out[threadIdx.x - 32] = row[63 - threadIdx.x];
  }
}

// BAD: no fence precedes the arrival.
KERNEL relaxed_arrival(const int* in, int* out) {
  const auto signal = [](uint64_t* full) {
    if (!BAD) PTX("fence.acq_rel.cta");
    ARRIVE("relaxed.cta", full);
  };
  hand_row_over(in, out, signal, [](uint64_t* full) { wait(full, 0); });
}

// BAD: no fence follows the wait.
KERNEL relaxed_wait(const int* in, int* out) {
  hand_row_over(in, out, arrive, [](uint64_t* full) {
    WAIT("relaxed.cta", full, 0);
    if (!BAD) PTX("fence.acq_rel.cta");
  });
}

// Blocks swap rows by writing to each other. The first barrier only says that the peer has begun,
// and needs no fence. BAD: the second has none either.
CLUSTER_KERNEL(2) relaxed_cluster_barrier(const int* in, int* out) {
  __shared__ int inbox[64];
  const int own = blockIdx.x * 64 + threadIdx.x;
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait");
  store_to(blockIdx.x % 2 ^ 1, &inbox[threadIdx.x], in[own]);
  if (!BAD) PTX("fence.acq_rel.cluster");
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait");
  out[own] = inbox[threadIdx.x];
  sync_cluster();
}

// Blocks swap rows by reading. BAD: the fence is the one that covers only mbarrier.init.
CLUSTER_KERNEL(2) fence_for_mbarriers_only(const int* in, int* out) {
  __shared__ int row[64];
  const int own = blockIdx.x * 64 + threadIdx.x;
  row[threadIdx.x] = in[own];
  PTX(EITHER("fence.release.sync_restrict::shared::cta.cluster",
             "fence.mbarrier_init.release.cluster"));
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait");
  out[own] = load_from(blockIdx.x % 2 ^ 1, &row[threadIdx.x]);
  sync_cluster();
}

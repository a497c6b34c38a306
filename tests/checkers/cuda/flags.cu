// Blocks that meet in global memory, with too narrow a scope or half of a release and an acquire.

// Scopes.

// Persistent blocks take rows from a queue. BAD: its counter has block scope.
KERNEL work_queue(const int* in, int* next, int* out, int rows) {
  __shared__ int row;
  while (true) {
    if (threadIdx.x == 0) row = EITHER(atomicAdd, atomicAdd_block)(next, 1);
    __syncthreads();
    const int own = row;
    __syncthreads();
    if (own >= rows) return;
    out[own * 64 + threadIdx.x] = 2 * in[own * 64 + threadIdx.x];
  }
}

// Several clusters add to one row. BAD: the reductions have cluster scope.
CLUSTER_KERNEL(2) sums_across_clusters(const int* in, int* sums) {
  asm volatile(
      "red.relaxed." EITHER("gpu", "cluster") ".add.s32 [%0], %1;" ::"l"(sums + threadIdx.x),
      "r"(in[blockIdx.x * 64 + threadIdx.x])
      : "memory");
}

/// Each block adds its row to the sums of the one before it. Thread 0 calls `await` with that
/// block's flag, and `signal` with its own.
template <class Await, class Signal>
INLINE void pass_sums_on(const int* in, int* flags, int* sums, Await await, Signal signal) {
  const int own = blockIdx.x * 64 + threadIdx.x;
  if (blockIdx.x > 0 && threadIdx.x == 0) await(&flags[blockIdx.x - 1]);
  __syncthreads();
  sums[own] = in[own] + (blockIdx.x > 0 ? sums[own - 64] : 0);
  __syncthreads();
  if (threadIdx.x == 0) signal(&flags[blockIdx.x]);
}

INLINE void acquire(int* flag) { AWAIT("acquire.gpu", flag, 1); }
INLINE void release(int* flag) { STORE("release.gpu", flag, 1); }

// BAD: the fence before the flag is the block's.
KERNEL chain_with_a_narrow_fence(const int* in, int* flags, int* sums) {
  pass_sums_on(in, flags, sums, acquire, [](int* flag) {
    EITHER(__threadfence, __threadfence_block)();
    atomicExch(flag, 1);
  });
}

// BAD: the release has cluster scope, though the chain goes on to the next cluster.
CLUSTER_KERNEL(2) chain_with_a_narrow_release(const int* in, int* flags, int* sums) {
  pass_sums_on(in, flags, sums, acquire,
               [](int* flag) { STORE("release." EITHER("gpu", "cluster"), flag, 1); });
}

// The grid is one cluster, so that scope is enough. BAD: the acquiring fence is the block's.
CLUSTER_KERNEL(4) chain_within_a_cluster(const int* in, int* flags, int* sums) {
  const auto await = [](int* flag) {
    AWAIT("relaxed.cluster", flag, 1);
    PTX("fence.acq_rel." EITHER("cluster", "cta"));
  };
  pass_sums_on(in, flags, sums, await, [](int* flag) { STORE("release.cluster", flag, 1); });
}

/// Each block adds its row to one row of sums, between calls that thread 0 makes.
template <class Enter, class Leave>
INLINE void add_in_turn(const int* in, int* sums, Enter enter, Leave leave) {
  if (threadIdx.x == 0) enter();
  __syncthreads();
  sums[threadIdx.x] += in[blockIdx.x * 64 + threadIdx.x];
  __syncthreads();
  if (threadIdx.x == 0) leave();
}

// BAD: the lock is taken at block scope.
KERNEL lock_with_a_narrow_acquire(const int* in, int* lock, int* sums) {
  add_in_turn(
      in, sums, [=] { LOCK("acquire." EITHER("gpu", "cta"), lock); },
      [=] { STORE("release.gpu", lock, 0); });
}

// Acquires.

// BAD: the compare-and-swap is relaxed, as atomicCAS is.
KERNEL lock_without_an_acquire(const int* in, int* lock, int* sums) {
  add_in_turn(
      in, sums, [=] { LOCK(EITHER("acquire", "relaxed") ".gpu", lock); },
      [=] { STORE("release.gpu", lock, 0); });
}

// Serial split-K, by a semaphore. BAD: the fence precedes the polling.
KERNEL semaphore_fenced_too_soon(const int* in, int* turn, int* sums) {
  const auto enter = [=] {
    if (BAD) __threadfence();
    AWAIT("volatile", turn, blockIdx.x);
    if (!BAD) __threadfence();
  };
  add_in_turn(in, sums, enter, [=] { STORE("release.gpu", turn, blockIdx.x + 1); });
}

// A relaxed poll may be followed by one acquire of the same flag. BAD: a fence that only releases.
KERNEL chain_with_a_releasing_fence(const int* in, int* flags, int* sums) {
  const auto await = [](int* flag) {
    AWAIT("relaxed.gpu", flag, 1);
    EITHER(LOAD("acquire.gpu", flag), PTX("fence.release.gpu"));
  };
  pass_sums_on(in, flags, sums, await, release);
}

// Releases.

// BAD: the lock is given back by a bare atomicExch.
KERNEL lock_without_a_release(const int* in, int* lock, int* sums) {
  const auto leave = [=] {
    if (!BAD) __threadfence();
    atomicExch(lock, 0);
  };
  add_in_turn(
      in, sums, [=] { LOCK("acquire.gpu", lock); }, leave);
}

// A block raises its flag, and one for the host's progress bar. BAD: the release is on that one.
KERNEL release_of_another_flag(const int* in, int* flags, int* sums) {
  pass_sums_on(in, flags, sums, acquire, [](int* flag) {
    STORE(EITHER("relaxed", "release") ".gpu", flag + gridDim.x, 1);
    STORE(EITHER("release", "relaxed") ".gpu", flag, 1);
  });
}

// The last block adds up the others' rows. BAD: it polls every flag, but acquires only the first.
KERNEL acquire_of_another_flag(const int* in, int* flags, int* rows) {
  const int own = blockIdx.x * 64 + threadIdx.x;
  if (blockIdx.x + 1 < gridDim.x) {
    rows[own] = 2 * in[own];
    __syncthreads();
    if (threadIdx.x == 0) release(&flags[blockIdx.x]);
    return;
  }
  int sum = 0;
#pragma unroll 1
  for (int block = 0; block < blockIdx.x; ++block) {
    AWAIT("relaxed.gpu", &flags[block], 1);
    LOAD("acquire.gpu", &flags[EITHER(block, 0)]);
    sum += rows[block * 64 + threadIdx.x];
  }
  rows[own] = sum;
}

// A message has a body and a checksum. BAD: the checksum is stored after the fence.
KERNEL store_after_the_fence(const int* in, int* message, int* ready, int* out) {
  if (blockIdx.x == 0) {
    message[0] = in[0];
    if (BAD) __threadfence();
    message[1] = ~in[0];
    if (!BAD) __threadfence();
    STORE("relaxed.gpu", ready, 1);
  } else {
    acquire(ready);
    out[0] = message[0];
    out[1] = message[1];
  }
}

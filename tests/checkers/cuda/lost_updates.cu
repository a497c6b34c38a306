// Updates that rely on `volatile`, which makes each access atomic but not the pair.

// Each block has one key. BAD: the bins are updated by a load and a store.
KERNEL volatile_histogram(const int* keys, const int* weights, int* bins) {
  if (threadIdx.x != 0) return;
  int* bin = &bins[keys[blockIdx.x] & 3];
  EITHER(atomicAdd(bin, weights[blockIdx.x]),
         *static_cast<volatile int*>(bin) += weights[blockIdx.x]);
}

// A volatile load may spare an atomic. BAD: a volatile store follows it instead.
KERNEL volatile_maximum(const int* in, int* top) {
  const int own = in[blockIdx.x * blockDim.x + threadIdx.x];
  volatile int* seen = top;
  if (own > *seen) EITHER(atomicMax(top, own), *seen = own);
}

// Under a lock, a volatile update is sound. BAD: each block has a lock of its own.
KERNEL volatile_under_a_lock(const int* in, int* locks, volatile int* total) {
  int* lock = &locks[EITHER(0, blockIdx.x)];
  LOCK("acquire.gpu", lock);
  *total += in[blockIdx.x];
  STORE("release.gpu", lock, 0);
}

// Each warp adds its sum to the block's. BAD: with a fence in place of an atomic.
KERNEL volatile_block_total(const int* in, int* out) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  const int sum = __reduce_add_sync(~0U, in[threadIdx.x]);
  if (threadIdx.x % 32 == 0) {
    EITHER(atomicAdd(&total, sum), *static_cast<volatile int*>(&total) += sum);
    __threadfence_block();
  }
  __syncthreads();
  if (threadIdx.x == 0) *out = total;
}

// Threads mark their classes in a bit set. BAD: lanes of one warp lose each other's bits.
KERNEL volatile_bit_set(const int* classes, unsigned* out) {
  __shared__ unsigned seen;
  if (threadIdx.x == 0) seen = 0;
  __syncwarp();
  const unsigned bit = 1U << (classes[threadIdx.x] & 31);
  EITHER(atomicOr(&seen, bit), *static_cast<volatile unsigned*>(&seen) |= bit);
  __threadfence_block();
  __syncwarp();
  if (threadIdx.x == 0) *out = seen;
}

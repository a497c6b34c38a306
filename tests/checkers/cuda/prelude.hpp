// The PTX that the twins are written in. twins.py puts this ahead of the other files.
//
// Each kernel is sound with -DBAD=0, and has one fault with -DBAD=1.
#include <cuda_fp16.h>

#include <cstdint>

#if BAD
#define EITHER(sound, faulty) faulty
#else
#define EITHER(sound, faulty) sound
#endif

#define KERNEL extern "C" __global__ void
#define CLUSTER_KERNEL(blocks) KERNEL __cluster_dims__(blocks, 1, 1)
#define INLINE __device__ __forceinline__
#define PTX(text) asm volatile(text ";" ::: "memory")

// Flags in global memory. The qualifiers are a string such as "acquire.gpu".

#define LOAD(qualifiers, flag)                                                         \
  [](const int* at) {                                                                  \
    int seen;                                                                          \
    asm volatile("ld." qualifiers ".s32 %0, [%1];" : "=r"(seen) : "l"(at) : "memory"); \
    return seen;                                                                       \
  }(flag)
#define STORE(qualifiers, flag, value) \
  asm volatile("st." qualifiers ".s32 [%0], %1;" ::"l"(flag), "r"(value) : "memory")
#define AWAIT(qualifiers, flag, value) \
  while (LOAD(qualifiers, flag) != (value)) __nanosleep(20)
#define LOCK(qualifiers, lock)   \
  for (int held = 1; held != 0;) \
  asm volatile("atom." qualifiers ".cas.b32 %0, [%1], 0, 1;" : "=r"(held) : "l"(lock) : "memory")

// Shared memory and clusters.

INLINE unsigned shared_address(const void* place) { return __cvta_generic_to_shared(place); }

INLINE unsigned address_in(unsigned rank, const void* place) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(shared_address(place)), "r"(rank));
  return address;
}

INLINE int load_from(unsigned rank, const int* place) {
  int value;
  asm volatile("ld.shared::cluster.s32 %0, [%1];"
               : "=r"(value)
               : "r"(address_in(rank, place))
               : "memory");
  return value;
}

INLINE void store_to(unsigned rank, int* place, int value) {
  asm volatile("st.shared::cluster.s32 [%0], %1;" ::"r"(address_in(rank, place)), "r"(value)
               : "memory");
}

/// A load that the compiler cannot sink into the branch that uses its value.
INLINE int load_eagerly(const int* place) {
  int value;
  asm volatile("ld.s32 %0, [%1];" : "=r"(value) : "l"(place) : "memory");
  return value;
}

INLINE void sync_cluster() { PTX("barrier.cluster.arrive; barrier.cluster.wait"); }

// Mbarriers.

#define ARRIVE(qualifiers, mbarrier)                                  \
  asm volatile("mbarrier.arrive." qualifiers                          \
               ".shared.b64 _, [%0];" ::"r"(shared_address(mbarrier)) \
               : "memory")
#define WAIT(qualifiers, mbarrier, parity)                           \
  for (int is_over = 0; is_over == 0;)                               \
  asm volatile("{.reg .pred p; mbarrier.try_wait.parity." qualifiers \
               ".shared.b64 p, [%1], %2; selp.s32 %0, 1, 0, p;}"     \
               : "=r"(is_over)                                       \
               : "r"(shared_address(mbarrier)), "r"(parity)          \
               : "memory")

/// Every thread of the block calls it.
INLINE void set_up(uint64_t* mbarrier, int arrivals) {
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(mbarrier)), "r"(arrivals)
                 : "memory");
    PTX("fence.proxy.async");
  }
  __syncthreads();
}

INLINE void arrive(uint64_t* mbarrier) { ARRIVE("release.cta", mbarrier); }
INLINE void wait(uint64_t* mbarrier, int parity) { WAIT("acquire.cta", mbarrier, parity); }

INLINE void arrive_at(unsigned rank, uint64_t* mbarrier) {
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(
                   address_in(rank, mbarrier))
               : "memory");
}

// Asynchronous copies.

INLINE void copy_word_async(int* to, const int* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
}

INLINE void arrive_expecting(uint64_t* mbarrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(mbarrier)),
               "r"(bytes)
               : "memory");
}

/// Arrives at the mbarrier too.
INLINE void bulk_load(void* to, const void* from, int bytes, uint64_t* mbarrier) {
  arrive_expecting(mbarrier, bytes);
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(__cvta_generic_to_global(from)), "r"(bytes), "r"(shared_address(mbarrier))
      : "memory");
}

/// Commits a group too.
INLINE void bulk_store(void* to, const void* from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                   __cvta_generic_to_global(to)),
               "r"(shared_address(from)), "r"(bytes)
               : "memory");
  PTX("cp.async.bulk.commit_group");
}

// One warpgroup's D (64 x 8) += A (64 x 16) times the transpose of B (8 x 16).

/// An operand in shared memory, with no swizzle: 8 x 8 cores, two to each band of rows.
template <int Rows>
struct alignas(128) Operand {
  half cores[Rows / 8][2][8][8];

  INLINE half& at(int row, int k) { return cores[row / 8][k / 8][row % 8][k % 8]; }
  INLINE uint64_t descriptor() const {
    return (shared_address(this) >> 4 & 0x3fff) | uint64_t{128 / 16} << 16 |
           uint64_t{256 / 16} << 32;
  }
  /// Copies a row-major matrix, by so many of the threads that call it.
  INLINE void fill(const half* from, int thread = threadIdx.x, int threads = 128) {
#pragma unroll 1
    for (int i = thread; i < Rows * 16; i += threads) at(i / 16, i % 16) = from[i];
  }
};

INLINE int own_row() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }
INLINE int own_column() { return threadIdx.x % 4 * 2; }

/// A thread's part of A.
struct Fragment {
  unsigned pairs[4];

  INLINE void load(const half* from) {
    for (int i = 0; i < 4; ++i) {
      const half* pair = from + (own_row() + i % 2 * 8) * 16 + own_column() + i / 2 * 8;
      asm volatile("ld.global.b32 %0, [%1];"
                   : "=r"(pairs[i])
                   : "l"(__cvta_generic_to_global(pair)));
    }
  }
};

/// A thread's part of D.
struct Accumulator {
  float values[4] = {};

  /// Keeps the compiler from moving its own accesses across the instructions nearby.
  INLINE void pin() {
    for (float& value : values) asm volatile("" : "+f"(value)::"memory");
  }
  INLINE void fence() {
    pin();
    PTX("wgmma.fence.sync.aligned");
  }
  INLINE void add_product(const Operand<64>& a, const Operand<8>& b) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
        : "+f"(values[0]), "+f"(values[1]), "+f"(values[2]), "+f"(values[3])
        : "l"(a.descriptor()), "l"(b.descriptor())
        : "memory");
    PTX("wgmma.commit_group.sync.aligned");
  }
  INLINE void add_product(const Fragment& a, const Operand<8>& b) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, "
        "1, 1, 1, 0;"
        : "+f"(values[0]), "+f"(values[1]), "+f"(values[2]), "+f"(values[3])
        : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "l"(b.descriptor())
        : "memory");
    PTX("wgmma.commit_group.sync.aligned");
  }
  INLINE void wait() {
    PTX("wgmma.wait_group.sync.aligned 0");
    pin();
  }
  /// A whole MMA, from its fence to its wait.
  template <class A>
  INLINE void multiply(const A& a, const Operand<8>& b) {
    fence();
    add_product(a, b);
    wait();
  }
  INLINE void store(float* out) const {
    for (int i = 0; i < 4; ++i) out[(own_row() + i / 2 * 8) * 8 + own_column() + i % 2] = values[i];
  }
};

/// Hands the block's ordinary accesses to the async proxy.
INLINE void publish() {
  PTX("fence.proxy.async");
  __syncthreads();
}

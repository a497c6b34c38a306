// Kernels with one fault each, which -DFIXED=1 removes. KERNEL's second argument is the rule that
// the fault must draw, or `clean`. None of them tells the linter its block shape.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cuda/barrier>
#include <cuda/ptx>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

#define KERNEL(name, rule) extern "C" __global__ void name
#define MEND(...) \
  if (FIXED) {    \
    __VA_ARGS__;  \
  }
#define X threadIdx.x
#define Y threadIdx.y

// Races.

KERNEL(transpose, missing_barrier)(const float* in, float* out, int width) {
  __shared__ float tile[32][33];
  for (int j = 0; j < 32; j += 8)
    tile[Y + j][X] = in[(blockIdx.y * 32 + Y + j) * width + blockIdx.x * 32 + X];
  MEND(__syncthreads());
  for (int j = 0; j < 32; j += 8)
    out[(blockIdx.x * 32 + Y + j) * width + blockIdx.y * 32 + X] = tile[X][Y + j];
}

KERNEL(tiled_product, missing_barrier)(const float* a, const float* b, float* c, int n) {
  __shared__ float left[16][16], right[16][16];
  const int row = blockIdx.y * 16 + Y, col = blockIdx.x * 16 + X;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    left[Y][X] = row < n && k + X < n ? a[row * n + k + X] : 0;
    right[Y][X] = col < n && k + Y < n ? b[(k + Y) * n + col] : 0;
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += left[Y][i] * right[i][X];
    MEND(__syncthreads());
  }
  if (row < n && col < n) c[row * n + col] = sum;
}

KERNEL(stencil, missing_barrier)(const float* in, float* out, int width) {
  __shared__ float patch[14][22];
  const int at = (blockIdx.y * 12 + Y) * width + blockIdx.x * 20 + X;
  patch[Y + 1][X + 1] = in[at];
  __syncthreads();
  if (X == 0) patch[Y + 1][0] = in[at - 1], patch[Y + 1][21] = in[at + 20];
  if (Y == 0) patch[0][X + 1] = in[at - width], patch[13][X + 1] = in[at + 12 * width];
  MEND(__syncthreads());
  out[at] = patch[Y][X + 1] + patch[Y + 2][X + 1] + patch[Y + 1][X] + patch[Y + 1][X + 2];
}

KERNEL(cube, missing_barrier)(const float* in, float* out) {
  __shared__ float cells[4][8][8];
  const int id = (threadIdx.z * 8 + Y) * 8 + X;
  cells[threadIdx.z][Y][X] = in[id];
  MEND(__syncthreads());
  out[id] = cells[3 - threadIdx.z][X][Y];
}

KERNEL(reverse, missing_barrier)(int* data, int n) {
  extern __shared__ int staged[];
  staged[X] = data[X];
  MEND(__syncthreads());
  data[X] = staged[n - 1 - X];
}

KERNEL(scan_in_place, missing_barrier)(const int* in, int* out) {
  __shared__ int sums[256];
  sums[X] = in[X];
  __syncthreads();
  for (int gap = 1; gap < blockDim.x; gap *= 2) {
    const int below = X >= gap ? sums[X - gap] : 0;
    MEND(__syncthreads());
    sums[X] += below;
    __syncthreads();
  }
  out[X] = sums[X];
}

KERNEL(bitonic, missing_barrier)(int* keys) {
  __shared__ int s[128];
  s[X] = keys[X];
  __syncthreads();
  for (int run = 2; run <= 128; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      const int other = X ^ gap;
      if (other > X && (s[X] > s[other]) == ((X & run) == 0)) {
        const int kept = s[X];
        s[X] = s[other];
        s[other] = kept;
      }
      MEND(__syncthreads());
    }
    __syncthreads();
  }
  keys[X] = s[X];
}

KERNEL(histogram, missing_barrier)(const unsigned char* in, unsigned* out, int n) {
  __shared__ unsigned bins[256];
  bins[X] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + X; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&bins[in[i]], 1);
  MEND(__syncthreads());
  atomicAdd(&out[X], bins[X]);
}

KERNEL(lookup, missing_barrier)(const float* table, const int* keys, float* out) {
  __shared__ float cached[64];
  if (X < 64) cached[X] = table[X];
  MEND(__syncthreads());
  out[X] = cached[keys[X] & 63];
}

KERNEL(rare_mode, missing_barrier)(const float* in, float* out, int mode) {
  __shared__ float s[128];
  s[X] = in[X];
  if (mode == 4242) {
    MEND(__syncthreads());
    out[X] = s[X ^ 64];
  }
}

KERNEL(one_word, missing_barrier)(const float* in, float* out) {
  __shared__ float last;
  if (FIXED ? X == 0 : X % 4 == 0) last = in[X];
  __syncthreads();
  out[X] = last;
}

KERNEL(half_neighbours, missing_barrier)(const __half* in, __half2* out) {
  __shared__ __half2 pairs[64];
  reinterpret_cast<__half*>(pairs)[X] = in[X];
  MEND(__syncwarp());
  out[X] = pairs[X / 2];
}

__device__ __noinline__ float neighbour(const float* values) { return values[(X + 32) % 128]; }

KERNEL(through_a_call, missing_barrier)(const float* in, float* out) {
  __shared__ float s[128];
  s[X] = in[X];
  MEND(__syncthreads());
  out[X] = neighbour(s);
}

KERNEL(fragments, missing_barrier)(const __half* in, float* out) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) __half tile[16][16];
  for (int i = X; i < 256; i += 128) tile[i / 16][i % 16] = in[i];
  MEND(__syncthreads());
  fragment<matrix_a, 16, 16, 16, __half, row_major> a;
  fragment<matrix_b, 16, 16, 16, __half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, 0);
  load_matrix_sync(a, tile[0], 16);
  load_matrix_sync(b, tile[0], 16);
  mma_sync(c, a, b, c);
  store_matrix_sync(out + X / 32 * 256, c, 16, mem_row_major);
}

// Divergent barriers.

KERNEL(edge_tile, divergent_barrier)(const float* in, float* out, int rows, int cols) {
  __shared__ float tile[16][16];
  const bool inside = blockIdx.y * 16 + Y < rows && blockIdx.x * 16 + X < cols;
  float v = 0;
  if (FIXED || inside) {
    tile[Y][X] = inside ? in[Y * cols + X] : 0;
    __syncthreads();
    v = tile[X][Y];
  }
  out[Y * 16 + X] = v;
}

KERNEL(until_small, divergent_barrier)(float* data) {
  float v = data[X];
  while (FIXED ? __syncthreads_or(v > 1) : v > 1) {
    v /= 2;
    __syncthreads();
  }
  data[X] = v;
}

KERNEL(halving, divergent_barrier)(const float* in, float* out) {
  __shared__ float s[256];
  s[X] = in[X];
  __syncthreads();
#pragma unroll 1
  for (int gap = 128; gap > 0; gap /= 2) {
    if (X < gap) {
      s[X] += s[X + gap];
      if (!FIXED) __syncthreads();
    }
    MEND(__syncthreads());
  }
  __syncthreads();
  out[X] = s[0];
}

// Bounds and alignment.

KERNEL(halo_too_wide, shared_out_of_bounds)(const float* in, float* out) {
  __shared__ float line[FIXED ? 130 : 128];
  for (int i = X; i < 130; i += blockDim.x) line[i] = in[i];
  __syncthreads();
  if (X < 128) out[X] = line[X] + line[X + 1] + line[X + 2];
}

KERNEL(left_of_zero, shared_out_of_bounds)(const float* in, float* out, int n) {
  __shared__ float s[256];
  const int i = blockIdx.x * blockDim.x + X;
  s[X] = i < n ? in[i] : 0;
  __syncthreads();
  if (i < n) out[i] = s[X] - (FIXED && X == 0 ? 0 : s[int(X) - 1]);
}

KERNEL(rgb_as_vectors, misaligned_access)(const float* in, float4* out) {
  const int i = blockIdx.x * blockDim.x + X;
  out[i] = *reinterpret_cast<const float4*>(in + (FIXED ? 4 : 3) * i);
}

KERNEL(shifted_vectors, misaligned_access)(const float* in, float4* out) {
  const float4 a = *reinterpret_cast<const float4*>(in + 4 * X);
  const float4 b = *reinterpret_cast<const float4*>(in + 4 * X + (FIXED ? 512 : 513));
  out[X] = make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

// Asynchronous work.

KERNEL(one_group_too_few, missing_async_wait)(const float4* in, float* out, int tiles) {
  __shared__ float4 ring[2][128];
  __pipeline_memcpy_async(&ring[0][X], in + X, 16);
  __pipeline_commit();
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < tiles; ++i) {
    __pipeline_memcpy_async(&ring[(i + 1) % 2][X], in + (i + 1) * 128 + X, 16);
    __pipeline_commit();
    __pipeline_wait_prior(FIXED ? 1 : 2);
    __syncthreads();
    sum += ring[i % 2][127 - X].x;
    __syncthreads();
  }
  out[X] = sum;
}

KERNEL(wait_without_barrier, missing_barrier)(const float4* in, float* out) {
  __shared__ float4 tile[128];
  __pipeline_memcpy_async(&tile[X], in + X, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  MEND(__syncthreads());
  out[X] = tile[127 - X].x;
}

__device__ void start(uint64_t* barrier, int count) {
  if (X == 0) {
    ptx::mbarrier_init(barrier, count);
    ptx::fence_proxy_async();
  }
  __syncthreads();
}

__device__ void expect(uint64_t* barrier, int bytes) {
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier,
                                 bytes);
}

__device__ void await(uint64_t* barrier, int parity) {
  while (!ptx::mbarrier_try_wait_parity(barrier, parity)) {
  }
}

KERNEL(too_many_bytes, barrier_deadlock)(const float* in, float* out) {
  __shared__ alignas(128) float tile[256];
  __shared__ uint64_t full;
  start(&full, 1);
  if (X == 0) {
    expect(&full, FIXED ? 1024 : 2048);
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in, 1024, &full);
  }
  await(&full, 0);
  out[X] = tile[X];
}

KERNEL(too_large_a_box, barrier_deadlock)(const __grid_constant__ CUtensorMap map, float* out) {
  __shared__ alignas(128) float tile[256];
  __shared__ uint64_t full;
  start(&full, 1);
  if (X == 0) {
    const int corner[2] = {0, 0};
    expect(&full, FIXED ? sizeof tile : 4 * sizeof tile);
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, corner, &full);
  }
  await(&full, 0);
  out[X] = tile[X];
}

KERNEL(stale_parity, missing_async_wait)
(const __grid_constant__ CUtensorMap map, float* out, int tiles) {
  __shared__ alignas(128) float tile[256];
  __shared__ uint64_t full;
  start(&full, 1);
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < tiles; ++i) {
    if (X == 0) {
      const int corner[2] = {0, i};
      expect(&full, sizeof tile);
      ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, corner, &full);
    }
    await(&full, FIXED ? i % 2 : 0);
    sum += tile[64 + X % 128];
    ptx::fence_proxy_async();
    __syncthreads();
  }
  out[X] = sum;
}

KERNEL(unfenced_store, missing_proxy_fence)(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(128) float tile[128];
  tile[X] = X;
  MEND(ptx::fence_proxy_async());
  __syncthreads();
  if (X == 0) {
    const int corner[1] = {0};
    ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, corner, tile);
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>{});
  }
}

KERNEL(source_reused, missing_async_wait)(float* out, int rounds) {
  __shared__ alignas(128) float tile[128];
#pragma unroll 1
  for (int i = 0; i < rounds; ++i) {
    tile[X] = X + i;
    ptx::fence_proxy_async();
    __syncthreads();
    if (X == 0) {
      ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out + 128 * i, tile, sizeof tile);
      ptx::cp_async_bulk_commit_group();
      MEND(ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>{}));
    }
    __syncthreads();
  }
}

KERNEL(exit_too_soon, missing_async_wait)(float* out) {
  __shared__ alignas(128) float tile[128];
  tile[X] = X;
  ptx::fence_proxy_async();
  __syncthreads();
  if (X != 0) return;
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, tile, sizeof tile);
  ptx::cp_async_bulk_commit_group();
  MEND(ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>{}));
}

KERNEL(__cluster_dims__(2, 1, 1) host_leaves, missing_barrier)(float* out) {
  __shared__ float s[128];
  const cg::cluster_group cluster = cg::this_cluster();
  s[X] = X;
  cluster.sync();
  out[X] = cluster.map_shared_rank(s, 0)[X];
  MEND(cluster.sync());
}

KERNEL(named_pair, barrier_deadlock)(float* out) {
  __shared__ float s[128];
  s[X] = X;
  if (X < 64) asm volatile("bar.sync 1, %0;" ::"n"(FIXED ? 64 : 96) : "memory");
  __syncthreads();
  out[X] = s[127 - X];
}

KERNEL(__cluster_dims__(2, 1, 1) peers, missing_barrier)(const float* in, float* out) {
  __shared__ float s[128];
  const cg::cluster_group cluster = cg::this_cluster();
  s[X] = in[blockIdx.x * 128 + X];
  FIXED ? cluster.sync() : __syncthreads();
  out[blockIdx.x * 128 + X] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[X];
  cluster.sync();
}

KERNEL(barrier_in_the_tree, divergent_barrier)(const float* in, float* out) {
  __shared__ float s[256];
  s[X] = in[X];
  __syncthreads();
  for (int gap = blockDim.x / 2; gap > 0; gap /= 2) {
    if (X < gap) {
      s[X] += s[X + gap];
      if (!FIXED) __syncthreads();
    }
    MEND(__syncthreads());
  }
  if (X == 0) *out = s[0];
}

KERNEL(one_name_for_two, divergent_barrier)(float* out) {
  __shared__ float s[256];
  s[X] = X;
  asm volatile("bar.sync %0, 128;" ::"r"(FIXED ? 1 + X / 128 : 1) : "memory");
  out[X] = s[X ^ 64];
}

KERNEL(half_a_mask, missing_barrier)(float* out) {
  __shared__ float s[32];
  s[X] = X;
  __syncwarp(FIXED ? ~0U : 0xffff);
  out[X] = s[X ^ 16];
}

KERNEL(ring_too_short, shared_out_of_bounds)(const float* in, float* out, int tiles) {
  __shared__ float ring[FIXED ? 3 : 2][128];
  if (X >= 128) return;
#pragma unroll 1
  for (int i = 0; i < tiles; ++i) {
    ring[i % 3][X] = in[128 * i + X];
    __syncthreads();
    out[128 * i + X] = ring[i % 3][X ^ 1];
  }
}

// Sound kernels that invite a false alarm.

KERNEL(stride_by_parameter, clean)(float* data, int threads) {
  __shared__ float s[512];
  for (int i = X; i < 512; i += threads) s[i] = data[i];
  for (int i = X; i < 512; i += threads) s[i] *= data[i + 512];
  __syncthreads();
  data[X] = s[511 - X];
}

KERNEL(search, clean)(const int* starts, int* out, int key) {
  __shared__ int row;
  if (starts[X] <= key && key < starts[X + 1]) row = X;
  __syncthreads();
  out[X] = row;
}

KERNEL(wide_tiles, clean)(float* out) {
  __shared__ float s[128];
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  s[X] = X;
  tile.sync();
  out[X] = s[X ^ 32];
}

KERNEL(parts_by_parameter, clean)(const float* in, float* out, int first, int second) {
  extern __shared__ float pool[];
  pool[X] = in[X];
  pool[first + X] = in[X + 1];
  pool[second + X] = in[X + 2];
  __syncthreads();
  out[X] = pool[X ^ 1] + pool[first + (X ^ 2)] + pool[second + (X ^ 4)];
}

KERNEL(pitch_by_parameter, clean)(const float* in, float* out, int pitch) {
  extern __shared__ float pool[];
  pool[Y * pitch + X] = in[Y * blockDim.x + X];
  __syncthreads();
  out[Y * blockDim.x + X] = pool[Y * pitch + (X ^ 1)];
}

KERNEL(length_by_parameter, clean)(const float* taps, const float* in, float* out, int count) {
  __shared__ float cached[24];
  for (int i = X; i < count; i += blockDim.x) cached[i] = taps[i];
  __syncthreads();
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += cached[i] * in[X + i];
  out[X] = sum;
}

KERNEL(permutation, clean)(const int* to, float* data) {
  __shared__ float s[128];
  s[to[X]] = data[X];
  __syncthreads();
  data[X] = s[X];
}

KERNEL(compaction, clean)(const int* in, int* out) {
  __shared__ int kept[256], count;
  if (X == 0) count = 0;
  __syncthreads();
  if (in[X] > 5) kept[atomicAdd(&count, 1)] = in[X];
  __syncthreads();
  if (X < count) out[X] = kept[X];
}

KERNEL(raise_a_flag, clean)(const float* in, int* out) {
  __shared__ int found;
  found = 0;
  __syncthreads();
  if (in[X] < 0) found = 1;
  __syncthreads();
  out[X] = found;
}

KERNEL(early_exit, clean)(const float* in, float* out, int* missing, int n) {
  __shared__ float s[128];
  if (X >= n) {
    missing[X] = 1;
    return;
  }
  s[X] = in[X];
  __syncthreads();
  out[X] = s[0];
}

KERNEL(__launch_bounds__(64) arrive_and_exit, clean)(const float* in, float* out) {
  __shared__ float s[32];
  if (X < 32) {
    s[X] = in[X];
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[X] = s[63 - X];
  }
}

KERNEL(lock, clean)(const float* in, float* out) {
  __shared__ int held;
  __shared__ float total;
  if (X == 0) held = 0, total = 0;
  __syncthreads();
  if (X % 32 == 0) {
    while (atomicCAS(&held, 0, 1) != 0) {
    }
    __threadfence_block();
    *const_cast<volatile float*>(&total) += in[X];
    __threadfence_block();
    atomicExch(&held, 0);
  }
  __syncthreads();
  out[X] = total;
}

KERNEL(swap_loop, clean)(const float* in, float* out) {
  __shared__ float product;
  if (X == 0) product = 1;
  __syncthreads();
  int seen = __float_as_int(product), guess;
  do {
    guess = seen;
    seen = atomicCAS(reinterpret_cast<int*>(&product), guess,
                     __float_as_int(__int_as_float(guess) * in[X]));
  } while (seen != guess);
  __syncthreads();
  out[X] = product;
}

KERNEL(handover, clean)(const float* in, float* out) {
  __shared__ float message;
  __shared__ volatile int ready;
  if (X == 0) ready = 0;
  __syncthreads();
  if (X == 32) {
    message = in[0];
    __threadfence_block();
    ready = 1;
  } else if (X == 0) {
    while (ready == 0) {
    }
    __threadfence_block();
    *out = message;
  }
}

KERNEL(last_block, clean)(float* partial, unsigned* done) {
  __shared__ bool is_last;
  __shared__ float s[64];
  __threadfence();
  if (X == 0) is_last = atomicInc(done, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
  s[X] = partial[X];
  __syncthreads();
  partial[X] = s[63 - X];
}

KERNEL(peeled_head, clean)(const float* in, float* out, int n) {
  const int head = (16 - reinterpret_cast<size_t>(in + 1) % 16) % 16 / 4;
  float sum = X < head ? in[1 + X] : 0;
  for (int i = X; i < n / 4; i += blockDim.x)
    sum += reinterpret_cast<const float4*>(in + 1 + head)[i].w *
           reinterpret_cast<const float4*>(in + 1 + head)[i].x;
  out[X] = sum;
}

KERNEL(groups, clean)(const float* in, float* out) {
  __shared__ float sums[32];
  const cg::thread_block block = cg::this_thread_block();
  const auto warp = cg::tiled_partition<32>(block);
  const float sum = cg::reduce(warp, in[X], cg::plus<float>());
  if (warp.thread_rank() == 0) sums[warp.meta_group_rank()] = sum;
  block.sync();
  if (in[X] > 0) out[X] = cg::reduce(cg::coalesced_threads(), sums[0], cg::plus<float>());
}

KERNEL(library_barrier, clean)(const int* in, int* out, int rounds) {
  __shared__ alignas(16) int tile[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const cg::thread_block block = cg::this_thread_block();
  if (block.thread_rank() == 0) init(&barrier, block.size());
  block.sync();
  for (int i = 0; i < rounds; ++i) {
    cuda::memcpy_async(block, tile, in + 256 * i, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    out[256 * i + X] = tile[255 - X];
    barrier.arrive_and_wait();
  }
}

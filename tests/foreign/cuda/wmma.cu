// d = a × b + c for every shape and type of wmma. Each matrix lies in a corner of a larger
// array. Block i reads A by columns if i & 1, B if i & 2, and
// the sums if i & 4.
#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;
namespace narrow = experimental::precision;

constexpr int kLineBytes = 192;
constexpr int kLines = 32;

template <int M, int N, int K, class Element, class Sum, class LayoutA, class LayoutB>
__device__ void multiply(const char* a, const char* b, const Sum* c, Sum* d) {
  fragment<matrix_a, M, N, K, Element, LayoutA> left;
  fragment<matrix_b, M, N, K, Element, LayoutB> right;
  fragment<accumulator, M, N, K, Sum> sums;
  using Stored = typename decltype(left)::storage_element_type;
  constexpr int kStride =
      kLineBytes / sizeof(Stored) * (left.num_elements / left.num_storage_elements);
  const layout_t layout = blockIdx.x & 4 ? mem_col_major : mem_row_major;

  __shared__ alignas(32) char staged[kLines * kLineBytes];
  for (int i = threadIdx.x; i < sizeof staged; i += 32) staged[i] = b[i];
  __syncwarp();
  load_matrix_sync(left, reinterpret_cast<const Stored*>(a), kStride);
  load_matrix_sync(right, reinterpret_cast<const Stored*>(staged), kStride);
  load_matrix_sync(sums, c, kLineBytes / sizeof(Sum), layout);
  if constexpr (K == 128) {
    bmma_sync(sums, left, right, sums);
  } else {
    mma_sync(sums, left, right, sums);
  }
  store_matrix_sync(d + blockIdx.x * kLines * kLineBytes / sizeof(Sum), sums,
                    kLineBytes / sizeof(Sum), layout);
}

template <int M, int N, int K, class Element, class Sum>
__device__ void multiply_as_laid_out(const char* a, const char* b, const Sum* c, Sum* d) {
  // Elements of under a byte come only in the layout of blocks 2 and 6.
  if (blockIdx.x % 4 == 2) multiply<M, N, K, Element, Sum, row_major, col_major>(a, b, c, d);
  if constexpr (K <= 16) {
    if (blockIdx.x % 4 == 0) multiply<M, N, K, Element, Sum, row_major, row_major>(a, b, c, d);
    if (blockIdx.x % 4 == 1) multiply<M, N, K, Element, Sum, col_major, row_major>(a, b, c, d);
    if (blockIdx.x % 4 == 3) multiply<M, N, K, Element, Sum, col_major, col_major>(a, b, c, d);
  }
}

// The test reads this list.
#define ENTRY(name, M, N, K, Element, Sum)                                         \
  extern "C" __global__ void __launch_bounds__(32)                                 \
      name##_##M##_##N##_##K(const char* a, const char* b, const Sum* c, Sum* d) { \
    multiply_as_laid_out<M, N, K, Element, Sum>(a, b, c, d);                       \
  }

ENTRY(f16_f32, 16, 16, 16, half, float)
ENTRY(f16_f32, 32, 8, 16, half, float)
ENTRY(f16_f16, 8, 32, 16, half, half)
ENTRY(f16_f16, 16, 16, 16, half, half)
ENTRY(bf16_f32, 16, 16, 16, nv_bfloat16, float)
ENTRY(bf16_f32, 8, 32, 16, nv_bfloat16, float)
ENTRY(tf32_f32, 16, 16, 8, precision::tf32, float)
ENTRY(f64_f64, 8, 8, 4, double, double)
ENTRY(s8_s32, 16, 16, 16, signed char, int)
ENTRY(s8_s32, 32, 8, 16, signed char, int)
ENTRY(u8_s32, 8, 32, 16, unsigned char, int)
ENTRY(s4_s32, 8, 8, 32, narrow::s4, int)
ENTRY(u4_s32, 8, 8, 32, narrow::u4, int)
ENTRY(b1_s32, 8, 8, 128, narrow::b1, int)

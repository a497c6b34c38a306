// One wgmma tile in each entry, with CuTe choosing the instruction and making its descriptors.
#include <cutlass/arch/barrier.h>
#include <cute/tensor.hpp>

using namespace cute;
using GMMA::Major;
using GMMA::ScaleIn;

constexpr int kM = 64, kK = 64;

/// Fills a shared tile from a row-major matrix of floats, which it holds exactly.
template <class Element, class Layout>
__device__ auto filled(unsigned char* memory, const float* matrix) {
  Tensor tile = make_tensor(make_smem_ptr(reinterpret_cast<Element*>(memory)), Layout{});
#pragma unroll 1
  for (int i = threadIdx.x; i < size(tile); i += 128) tile(i / kK, i % kK) = Element(matrix[i]);
  return tile;
}

/// c = ±a × bᵀ.
template <class A, class AtomA, class B, class AtomB, int N, class Op>
__device__ void multiply(Op op, const float* a, const float* b, float* c) {
  __shared__ alignas(1024) unsigned char memory_a[kM * kK * sizeof(A)];
  __shared__ alignas(1024) unsigned char memory_b[N * kK * sizeof(B)];
  Tensor tile_a =
      filled<A, decltype(tile_to_shape(AtomA{}, Shape<Int<kM>, Int<kK>>{}))>(memory_a, a);
  Tensor tile_b =
      filled<B, decltype(tile_to_shape(AtomB{}, Shape<Int<N>, Int<kK>>{}))>(memory_b, b);
  cutlass::arch::fence_view_async_shared();
  __syncthreads();

  TiledMMA mma = make_tiled_mma(op);
  ThrMMA mine = mma.get_slice(threadIdx.x);
  Tensor out =
      mine.partition_C(make_tensor(c, Layout<Shape<Int<kM>, Int<N>>, Stride<Int<N>, _1>>{}));
  Tensor left = mine.make_fragment_A(mine.partition_A(tile_a));
  Tensor right = mine.make_fragment_B(mine.partition_B(tile_b));
  Tensor sums = mine.make_fragment_C(out);
  if constexpr (!is_base_of_v<GMMA::DescriptorIterator, typename decltype(mma)::FrgTypeA>)
    copy(mine.partition_A(tile_a), left);
  Tensor words =
      recast<conditional_t<is_same_v<typename decltype(sums)::value_type, float>, float, uint32_t>>(
          sums);
  clear(sums);
  warpgroup_fence_operand(words);
  warpgroup_arrive();
  gemm(mma, left, right, sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(words);
  for (int i = 0; i < size(sums); ++i) out(i) = static_cast<float>(sums(i));
}

#define ENTRY(name, selector, A, atom_a, B, atom_b, C, n, ...)                             \
  extern "C" __global__ void __launch_bounds__(128)                                        \
      name(const float* a, const float* b, float* c) {                                     \
    multiply<A, GMMA::Layout_##atom_a##_Atom<A>, B, GMMA::Layout_##atom_b##_Atom<B>, n>(   \
        GMMA::selector<A, B, C, Shape<Int<kM>, Int<n>, Int<kK>>, __VA_ARGS__>(), a, b, c); \
  }

ENTRY(mn32_mn32, ss_op_selector, half_t, MN_SW32, half_t, MN_SW32, float, 64, Major::MN, Major::MN)
ENTRY(mn64_mn64_minus_a, ss_op_selector, bfloat16_t, MN_SW64, bfloat16_t, MN_SW64, float, 96,
      Major::MN, Major::MN, ScaleIn::Neg, ScaleIn::One)
ENTRY(mn0_k32_minus_b, ss_op_selector, half_t, MN_INTER, half_t, K_SW32, half_t, 32, Major::MN,
      Major::K, ScaleIn::One, ScaleIn::Neg)
ENTRY(registers_tf32, rs_op_selector, tfloat32_t, K_SW128, tfloat32_t, K_SW64, float, 8, Major::K,
      Major::K)
ENTRY(registers_int8, rs_op_selector, int8_t, K_SW64, uint8_t, K_SW32, int32_t, 16, Major::K,
      Major::K)
ENTRY(registers_fp8, rs_op_selector, float_e4m3_t, K_SW64, float_e5m2_t, K_INTER, half_t, 32,
      Major::K, Major::K)

// CuTe's warp-level matrix instructions, fed through CuTe's own statement of their layouts.
#define CUTE_ARCH_MMA_B1_XOR_SM80_ENABLED  // which CuTe stops offering at sm_90
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/copy_traits_sm90.hpp>
#include <cute/atom/mma_traits_sm70.hpp>
#include <cute/atom/mma_traits_sm80.hpp>
#include <cute/atom/mma_traits_sm89.hpp>
#include <cute/atom/mma_traits_sm90.hpp>

using namespace cute;

/// Elements for each matrix of each block. An element is a u64 of bits, and matrices are stored
/// column by column, B as N×K.
constexpr int kRoom = 4096;

template <class Element, class Layout, class Registers>
__device__ void gather(Registers& registers, const uint64_t* matrices, int problem, int thread) {
  constexpr int kBits = sizeof_bits_v<Element>;
  uint64_t words[(sizeof registers + 7) / 8] = {};
#pragma unroll 1
  for (int i = 0; i < size<1>(Layout{}); ++i)
    words[i * kBits / 64] |= matrices[problem * size(Layout{}) + Layout{}(thread, i)]
                             << i * kBits % 64;
  memcpy(registers, words, sizeof registers);
}

template <class Op>
__device__ __noinline__ void multiply(const uint64_t* a, const uint64_t* b, uint64_t* c) {
  using Traits = MMA_Traits<Op>;
  using CLayout = typename Traits::CLayout;
  // The oldest instructions do four products, each on eight threads.
  constexpr auto kThreads = typename Traits::ThrID{};
  const int problem = size(kThreads) == 32 ? 0 : threadIdx.x % 16 / 4;
  int thread = 0;
  while (kThreads(thread) + 4 * problem != threadIdx.x) ++thread;

  typename Op::ARegisters left;
  typename Op::BRegisters right;
  typename Op::CRegisters addend;
  typename Op::DRegisters sum;
  gather<typename Traits::ValTypeA, typename Traits::ALayout>(left, a, problem, thread);
  gather<typename Traits::ValTypeB, typename Traits::BLayout>(right, b, problem, thread);
  gather<typename Traits::ValTypeC, CLayout>(addend, c, problem, thread);
  detail::explode(Op::fma, sum, make_int_sequence<std::extent_v<decltype(sum)>>{}, left,
                  make_int_sequence<std::extent_v<decltype(left)>>{}, right,
                  make_int_sequence<std::extent_v<decltype(right)>>{}, addend,
                  make_int_sequence<std::extent_v<decltype(addend)>>{});

  uint_bit_t<sizeof_bits_v<typename Traits::ValTypeD>> elements[size<1>(CLayout{})];
  memcpy(elements, sum, sizeof sum);
  for (int i = 0; i < size<1>(CLayout{}); ++i)
    c[problem * size(CLayout{}) + CLayout{}(thread, i)] = elements[i];
}

template <class... Ops>
__device__ void multiply_one_of(const uint64_t* a, const uint64_t* b, uint64_t* c) {
  const int start = blockIdx.x * kRoom;
  int index = 0;
  ((index++ == blockIdx.x ? multiply<Ops>(a + start, b + start, c + start) : void()), ...);
}

/// Block i does c += a × b with the ith instruction. The test reads this list. It lacks 4-bit
/// m16n8k32 and m16n8k128, for which CuTe 4.2's layouts are faulty.
extern "C" __global__ void __launch_bounds__(32)
    products(const uint64_t* a, const uint64_t* b, uint64_t* c) {
  multiply_one_of<
      SM70_8x8x4_F16F16F16F16_TN, SM70_8x8x4_F16F16F16F16_NT, SM70_8x8x4_F32F16F16F32_NN,
      SM70_8x8x4_F32F16F16F32_TT, SM80_16x8x8_F16F16F16F16_TN, SM80_16x8x16_F16F16F16F16_TN,
      SM80_16x8x8_F32F16F16F32_TN, SM80_16x8x16_F32F16F16F32_TN, SM80_16x8x8_F32BF16BF16F32_TN,
      SM80_16x8x16_F32BF16BF16F32_TN, SM80_16x8x4_F32TF32TF32F32_TN, SM80_16x8x8_F32TF32TF32F32_TN,
      SM80_8x8x4_F64F64F64F64_TN, SM90_16x8x4_F64F64F64F64_TN, SM90_16x8x8_F64F64F64F64_TN,
      SM90_16x8x16_F64F64F64F64_TN, SM80_8x8x16_S32S8U8S32_TN, SM80_16x8x16_S32U8S8S32_TN,
      SM80_16x8x32_S32U8U8S32_TN, SM80_16x8x32_S32S8S8S32_TN, SM80_16x8x32_S32S8S8S32_TN_SATURATE,
      SM80_8x8x32_S32S4U4S32_TN, SM80_16x8x64_S32U4S4S32_TN_SATURATE, SM80_16x8x64_S32S4S4S32_TN,
      SM80_8x8x128_S32U1U1S32_TN_XORPOPC, SM80_16x8x256_S32U1U1S32_TN_XORPOPC,
      SM80_16x8x256_S32U1U1S32_TN_ANDPOPC, SM89_16x8x32_F32E4M3E5M2F32_TN,
      SM89_16x8x32_F16E5M2E4M3F16_TN>(a, b, c);
}

/// Copies 16-bit elements through one instruction, so that each should end where it began.
template <class Op, bool Loads>
__device__ void copy_through(const uint16_t* in, uint16_t* out) {
  using Traits = Copy_Traits<Op>;
  using InMemory = conditional_t<Loads, typename Traits::SrcLayout, typename Traits::DstLayout>;
  using InRegisters = conditional_t<Loads, typename Traits::DstLayout, typename Traits::SrcLayout>;
  constexpr int kElements = size<1>(InRegisters{}) / 16;
  constexpr auto kWords = make_int_sequence<kElements / 2>{};
  const int lane = threadIdx.x;

  __shared__ uint128_t rows[32];
  auto* stored = reinterpret_cast<uint16_t*>(rows);
  uint128_t* row = rows + InMemory{}(lane, 0) / 128;
  uint32_t words[kElements / 2];
  uint16_t held[kElements];
  if constexpr (Loads) {
    for (int i = lane; i < 32 * kElements; i += 32) stored[i] = in[i];
    __syncwarp();
    detail::explode(Op::copy, row, int_sequence<0>{}, words, kWords);
    memcpy(held, words, sizeof held);
    for (int i = 0; i < kElements; ++i) out[InRegisters{}(lane, 16 * i) / 16] = held[i];
  } else {
    for (int i = 0; i < kElements; ++i) held[i] = in[InRegisters{}(lane, 16 * i) / 16];
    memcpy(words, held, sizeof held);
    detail::explode(Op::copy, words, kWords, row, int_sequence<0>{});
    __syncwarp();
    for (int i = lane; i < 32 * kElements; i += 32) out[i] = stored[i];
  }
}

template <bool Loads, class... Ops>
__device__ void copy_through_each(const uint16_t* in, uint16_t* out) {
  ((copy_through<Ops, Loads>(in, out), out += 256), ...);
}

/// Each row of 256 outputs gets one, two or four tiles of the input; the last gets a transpose.
extern "C" __global__ void __launch_bounds__(32) copies(const uint16_t* in, uint16_t* out) {
  copy_through_each<true, SM75_U32x1_LDSM_N, SM75_U32x2_LDSM_N, SM75_U32x4_LDSM_N,
                    SM75_U16x2_LDSM_T, SM75_U16x4_LDSM_T, SM75_U16x8_LDSM_T>(in, out);
  copy_through_each<false, SM90_U32x1_STSM_N, SM90_U32x2_STSM_N, SM90_U32x4_STSM_N,
                    SM90_U16x2_STSM_T, SM90_U16x4_STSM_T, SM90_U16x8_STSM_T>(in, out + 6 * 256);
  SM75_U32x1_MOVM_T::copy(reinterpret_cast<const uint32_t*>(in)[threadIdx.x],
                          reinterpret_cast<uint32_t*>(out + 12 * 256)[threadIdx.x]);
}

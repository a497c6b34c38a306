// Functions that are compiled twice: by nvcc for the interpreter, and as plain C++ for the host.
// Each takes three operands as bits and gives a list of results.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <cuda/bit>
#include <cuda/std/bit>
#include <cuda/std/type_traits>
#include <functional>

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s32 = int32_t;
using s64 = int64_t;
using u128 = unsigned __int128;

#define BOTH __host__ __device__ inline

/// Room for the results of one call.
constexpr int kRoom = 96;

template <class T>
BOTH T as(u64 bits) {
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

/// Records results as bits, with one code for every NaN.
struct Results {
  u64* next;

  template <class T>
  BOTH Results& operator<<(T value) {
    u64 bits = 0;
    memcpy(&bits, &value, sizeof value);
    *next++ = value == value ? bits : 0xbad;
    return *this;
  }
  BOTH Results& operator<<(u128 value) { return *this << u64(value) << u64(value >> 64); }
  BOTH Results& operator<<(half2 pair) { return *this << pair.x << pair.y; }
  BOTH Results& operator<<(nv_bfloat162 pair) { return *this << pair.x << pair.y; }
};

#ifdef __CUDACC__
#define ENTRY(name)                                                   \
  extern "C" __global__ void name##_each(const u64* in, u64* out) {   \
    const int i = blockIdx.x * blockDim.x + threadIdx.x;              \
    name(in[3 * i], in[3 * i + 1], in[3 * i + 2], {out + kRoom * i}); \
  }
/// The intrinsic `name` in each of its four roundings.
#define ROUNDED(type, name, expression, ...)                                 \
  name##_rn(__VA_ARGS__) << name##_rz(__VA_ARGS__) << name##_rd(__VA_ARGS__) \
                         << name##_ru(__VA_ARGS__)
#else
#define ENTRY(name)                                                     \
  extern "C" void name##_each(const u64* in, u64* out, int count) {     \
    for (int i = 0; i < count; ++i)                                     \
      name(in[3 * i], in[3 * i + 1], in[3 * i + 2], {out + kRoom * i}); \
  }
/// The host has no such intrinsics, so it computes `expression` in each of its own modes.
#define ROUNDED(type, name, expression, ...)                      \
  in_mode<type>(FE_TONEAREST, [&] { return expression; })         \
      << in_mode<type>(FE_TOWARDZERO, [&] { return expression; }) \
      << in_mode<type>(FE_DOWNWARD, [&] { return expression; })   \
      << in_mode<type>(FE_UPWARD, [&] { return expression; })

template <class T, class Compute>
T in_mode(int mode, Compute compute) {
  fesetround(mode);
  const volatile T result = compute();
  fesetround(FE_TONEAREST);
  return result;
}
#endif

/// The same for conversions that NVIDIA's headers have on both sides.
#define EACH_ROUNDING(name, x) name##_rn(x) << name##_rz(x) << name##_rd(x) << name##_ru(x)

BOTH void wide_integers(u64 a, u64 b, u64 c, Results out) {
  const u128 x = u128(a) << 64 | b, y = u128(c) << 64 | (a ^ c), divisor = y >> b % 127 | 1;
  out << x + y << x - y << x * y << x * y + x << -x << u128(a) * b
      << u128(__int128(s64(a)) * s64(b)) << (x << c % 128) << (x >> c % 128)
      << u128(__int128(x) >> c % 128) << x / divisor << x % divisor << (x < y)
      << (__int128(x) <= __int128(y)) << double(x) << float(__int128(y));
}
ENTRY(wide_integers)

template <class U>
BOTH void integers_of(U a, U b, U c, Results& out) {
  using S = cuda::std::make_signed_t<U>;
  constexpr int kBits = 8 * sizeof(U);
  const S divisor = S(b) == 0 || S(b) == -1 ? 7 : S(b);
  const int start = b % kBits, length = c % (kBits - start) + 1;
  out << U(1U * a * b + c) << U(a / U(divisor)) << U(a % U(divisor)) << S(S(a) / divisor)
      << S(S(a) % divisor) << U(a / 10) << S(S(a) / 7) << (S(a) < S(b) ? a : b) << (a < b ? b : a)
      << U(S(a) < 0 ? 0 - a : a) << U(S(a) >> start) << U((a & b) | (~a & c))
      << cuda::std::popcount(a) << cuda::std::countl_zero(a) << cuda::std::countr_one(a)
      << cuda::std::rotl(a, start) << cuda::std::rotr(a, start) << cuda::std::byteswap(a)
      << cuda::std::bit_width(a) << cuda::bit_reverse(a) << cuda::bitmask<U>(start, length)
      << cuda::bitfield_extract(a, start, length) << cuda::bitfield_insert(a, c, start, length);
}

BOTH void integers(u64 a, u64 b, u64 c, Results out) {
  integers_of<u16>(a, b, c, out);
  integers_of<u32>(a, b, c, out);
  integers_of<u64>(a, b, c, out);
}
ENTRY(integers)

#ifndef __CUDACC__
// Intrinsics that the host lacks, from their descriptions in CUDA's maths manual.

/// Applies `f` to each of the T that are packed in two words.
template <class T, class F>
u32 each(u32 a, u32 b, F f) {
  u32 result = 0;
  for (int at = 0; at < 32; at += 8 * sizeof(T))
    result |= u32(std::make_unsigned_t<T>(f(T(a >> at), T(b >> at)))) << at;
  return result;
}
s64 low_24(s32 a) { return (a & 0x7fffff) - (a & 0x800000); }

u32 __vimax_s16x2_relu(u32 a, u32 b) {
  return each<short>(a, b, [](int x, int y) { return std::max({x, y, 0}); });
}
u32 __viaddmin_u16x2(u32 a, u32 b, u32 c) {
  return each<u16>(each<u16>(a, b, std::plus()), c, [](u16 x, u16 y) { return std::min(x, y); });
}
s32 __vimin_s32_relu(s32 a, s32 b) { return std::max(std::min(a, b), 0); }
s32 __mul24(s32 a, s32 b) { return low_24(a) * low_24(b); }
u32 __umul24(u32 a, u32 b) { return (a & 0xffffff) * (b & 0xffffff); }
s32 __mulhi(s32 a, s32 b) { return s64(a) * b >> 32; }
u32 __sad(s32 a, s32 b, u32 c) { return std::abs(s64(a) - b) + c; }
u32 __usad(u32 a, u32 b, u32 c) { return std::abs(s64(a) - b) + c; }
u32 __funnelshift_lc(u32 a, u32 b, u32 c) { return (u64(b) << 32 | a) << std::min(c, 32U) >> 32; }
u32 __byte_perm(u32 a, u32 b, u32 c) {
  const auto bytes = as<std::array<uint8_t, 8>>(u64(b) << 32 | a);
  return bytes[c & 7] | bytes[c >> 4 & 7] << 8 | bytes[c >> 8 & 7] << 16 | bytes[c >> 12 & 7] << 24;
}
s32 __dp4a(s32 a, s32 b, s32 c) {
  each<int8_t>(a, b, [&](int x, int y) { return c = u32(c) + x * y; });
  return c;
}
u32 __dp2a_hi(u32 a, u32 b, u32 c) {
  return c + (a & 0xffff) * (b >> 16 & 0xff) + (a >> 16) * (b >> 24);
}
#endif

__device__ void intrinsics(u32 a, u32 b, u32 c, Results out) {
  out << __vimax_s16x2_relu(a, b) << __viaddmin_u16x2(a, b, c) << __vimin_s32_relu(a, b)
      << __mul24(a, b) << __umul24(a, b) << __mulhi(s32(a), s32(b)) << __sad(a, b, c)
      << __usad(a, b, c) << __funnelshift_lc(a, b, c % 40) << __byte_perm(a, b, c)
      << __dp4a(s32(a), s32(b), s32(c)) << __dp2a_hi(a, b, c);
}
ENTRY(intrinsics)

BOTH void singles(u64 first, u64 second, u64 third, Results out) {
  const float a = as<float>(first), b = as<float>(second), c = as<float>(third);
  out << ROUNDED(float, __fadd, a + b, a, b) << ROUNDED(float, __fsub, a - b, a, b)
      << ROUNDED(float, __fmul, a* b, a, b) << ROUNDED(float, __fdiv, a / b, a, b)
      << ROUNDED(float, __fmaf, fmaf(a, b, c), a, b, c) << ROUNDED(float, __frcp, 1 / a, a)
      << ROUNDED(float, __fsqrt, sqrtf(a), a) << ROUNDED(float, __ll2float, s64(first), first)
      << ROUNDED(float, __uint2float, u32(first), first) << floorf(a) << ceilf(a) << truncf(a)
      << rintf(a) << roundf(a) << fmodf(a, b) << nextafterf(a, b) << double(a) << fabsf(a)
      << copysignf(a, b) << (a < b) << !(a >= b) << (a != b) << bool(std::isfinite(a))
      << ldexpf(a, s32(second % 600) - 300);
}
ENTRY(singles)

BOTH void doubles(u64 first, u64 second, u64 third, Results out) {
  const double a = as<double>(first), b = as<double>(second), c = as<double>(third);
  out << ROUNDED(double, __dadd, a + b, a, b) << ROUNDED(double, __dsub, a - b, a, b)
      << ROUNDED(double, __dmul, a* b, a, b) << ROUNDED(double, __ddiv, a / b, a, b)
      << ROUNDED(double, __fma, fma(a, b, c), a, b, c) << ROUNDED(double, __drcp, 1 / a, a)
      << ROUNDED(double, __dsqrt, sqrt(a), a) << ROUNDED(double, __ull2double, first, first)
      << ROUNDED(float, __double2float, a, a) << floor(a) << ceil(a) << trunc(a) << rint(a)
      << round(a) << fmod(a, b) << copysign(a, b) << (a <= b) << (fabs(a) < 1e18 ? s64(a) : 0)
      << __double2half(a) << __double2bfloat16(a);
}
ENTRY(doubles)

template <class Pair>
BOTH void arithmetic_of(Pair a, Pair b, Results& out) {
  // The host's version does not order the two zeros, so a sum makes them one.
  const Pair least = __hadd2_rn(__hmin2_nan(a, b), as<Pair>(0));
  out << __hadd_rn(a.x, b.x) << __hsub_rn(a.x, b.x) << __hmul_rn(a.x, b.x) << __hadd2_rn(a, b)
      << __hmul2_rn(a, b) << __hadd2_sat(a, b) << __hmul_sat(a.x, b.x) << __hneg2(a) << __habs2(a)
      << __hmax2(a, b) << __hmin(a.x, b.x) << least << __hlt2(a, b) << __hgeu2(a, b)
      << __hne2_mask(a, b) << __hleu2_mask(a, b) << __hbgt2(a, b) << __hequ(a.x, b.x)
      << __hisnan2(a) << float(a.x);
}

BOTH void halves(u64 first, u64 second, u64 third, Results out) {
  const half2 a = as<half2>(first);
  const float x = as<float>(third);
  arithmetic_of(a, as<half2>(second), out);
  out << EACH_ROUNDING(__float2half, x) << __floats2half2_rn(x, -2 * x)
      << EACH_ROUNDING(__int2half, s32(third) >> second % 32)
      << EACH_ROUNDING(__ull2half, third >> second % 64) << __half2int_rz(a.x)
      << __half2ushort_rz(a.x) << __half2ll_rz(a.x) << __half2char_rz(a.x) << __half2uchar_rz(a.x);
}
ENTRY(halves)

BOTH void brain_floats(u64 first, u64 second, u64 third, Results out) {
  const nv_bfloat162 a = as<nv_bfloat162>(first);
  const float x = as<float>(third);
  arithmetic_of(a, as<nv_bfloat162>(second), out);
  out << EACH_ROUNDING(__float2bfloat16, x) << __floats2bfloat162_rn(x, -2 * x)
      << __int2bfloat16_rn(s32(third) >> second % 32) << __ull2bfloat16_rn(third >> second % 64)
      << __bfloat162int_rz(a.x) << __bfloat162ushort_rz(a.x) << __bfloat162ull_rz(a.x)
      << nv_bfloat16(as<half>(first)) << half(a.x);
}
ENTRY(brain_floats)

BOTH void eight_bit_floats(u64 first, u64 second, u64 third, Results out) {
  for (const __nv_fp8_interpretation_t format : {__NV_E4M3, __NV_E5M2}) {
    const auto widened = [&](u16 pair) { return half2(__nv_cvt_fp8x2_to_halfraw2(pair, format)); };
    out << widened(first)
        << widened(__nv_cvt_float2_to_fp8x2({as<float>(second), as<float>(third)}, __NV_SATFINITE,
                                            format))
        << widened(__nv_cvt_halfraw2_to_fp8x2(as<half2>(first), __NV_SATFINITE, format));
  }
}
ENTRY(eight_bit_floats)

/// The maths library, which is built on approximate instructions and is not correctly rounded.
BOTH void library(u64 first, u64 second, u64, Results out) {
  const double a = as<double>(first), b = as<double>(second);
  out << exp(a) << log(a) << log1p(a) << sin(a) << cos(a) << tan(a) << asin(a) << atan2(a, b)
      << pow(a, b) << hypot(a, b) << tanh(a) << erf(a) << erfc(a);
  const float x = float(a), y = float(b);
  for (const double each : {expf(x), logf(x), sinf(x), cosf(x), tanf(x), acosf(x), atan2f(x, y),
                            powf(x, y), cbrtf(x), hypotf(x, y), tanhf(x), erff(x)})
    out << each;
}
ENTRY(library)

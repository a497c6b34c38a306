// Conversions, selection and approximate functions. value.hpp has the operators.
#pragma once

#include <ptxgen/dsl/value.hpp>

namespace ptxgen {

/// Converts as static_cast does, except that a float saturates to the range of an integer or an
/// fp8.
template <Scalar To, detail::Expression E>
Val<To> cast(const E& x, Site site = Site::current()) {
  return Val<To>(detail::convert(type_of<To>(), {x.untyped(), site}));
}

/// The same bits as another type of the same size.
template <Scalar To, detail::Expression E>
requires(sizeof(To) ==
         sizeof(typename E::value_type)) Val<To> bitcast(const E& x, Site site = Site::current()) {
  return Val<To>(detail::reinterpret(type_of<To>(), {x.untyped(), site}));
}

namespace detail {

template <class A, class B>
struct SelectedType : std::type_identity<A> {};
template <class A, Expression B>
struct SelectedType<A, B> : std::type_identity<typename B::value_type> {};
template <Expression A, Scalar B>
struct SelectedType<A, B> : std::type_identity<typename A::value_type> {};

}  // namespace detail

/// `condition ? a : b`, without a branch.
template <class A, class B, class T = typename detail::SelectedType<A, B>::type>
requires std::convertible_to<const A&, Arg<T>> && std::convertible_to<const B&, Arg<T>> Val<T>
select(Arg<bool> condition, const A& a, const B& b) {
  return Val<T>(detail::select(condition, Arg<T>(a, condition.site), Arg<T>(b, condition.site)));
}

/// The whole product, for offsets that may pass 32 bits.
Val<u64> mul_wide(Arg<u32> a, Arg<u32> b);
Val<s64> mul_wide(Arg<s32> a, Arg<s32> b);

/// The number of pieces of size `piece` that cover `size`. The sum of the two must fit 32 bits.
Val<u32> count_pieces(Arg<u32> size, Arg<u32> piece);

Val<bool> is_nan(Arg<f32> x);

// One special-function instruction each, good to about 2^-22. Subnormals count as zero.
Val<f32> exp2_approx(Arg<f32> x);
Val<f32> exp_approx(Arg<f32> x);
Val<f32> log2_approx(Arg<f32> x);
Val<f32> rcp_approx(Arg<f32> x);
Val<f32> rsqrt_approx(Arg<f32> x);
// Within 2^-20 for angles from -π to π, and ever worse beyond.
Val<f32> sin_approx(Arg<f32> x);
Val<f32> cos_approx(Arg<f32> x);
/// Good only to about 2^-11.
Val<f32> tanh_approx(Arg<f32> x);
/// Good to about 2^-20 of the result, in a dozen instructions.
Val<f32> tanh_precise(Arg<f32> x);

/// `(word & mask) | more`, as one instruction.
Val<u32> mask_and_merge(Arg<u32> word, Arg<u32> mask, Arg<u32> more);

/// Rounds two floats to f16, bf16 or fp8, and puts them in one word as they would lie in memory.
Val<u32> pack(Type element, Arg<f32> first, Arg<f32> second);
/// The first two f16, bf16 or fp8 of a word, in memory order.
std::pair<Val<f32>, Val<f32>> unpack(Type element, Arg<u32> word);

}  // namespace ptxgen

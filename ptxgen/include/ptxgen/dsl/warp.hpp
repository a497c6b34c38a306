// Exchanges among threads. Every lane of a warp must take part in each.
#pragma once

#include <ptxgen/dsl/value.hpp>

namespace ptxgen {

/// Which lane is read, given `n`. A lane that would read outside the warp keeps its own value.
enum class Shuffle : std::uint8_t {
  Index,  ///< lane n
  Xor,    ///< own lane ^ n
  Up,     ///< own lane - n
  Down,   ///< own lane + n
};

enum class Reduce : std::uint8_t { Sum, Min, Max };

class Builder;

/// Reduces over the whole block, whose warps must be a power of two in number. Every thread must
/// take part, and gets the same result. It uses a barrier and a little shared memory.
Val<f32> block_reduce(Builder& k, Reduce operation, Arg<f32> value);
/// The same over the whole cluster, in no loop. Its blocks must be a power of two in number, and
/// known to have started, as a cluster barrier shows.
Val<f32> cluster_reduce(Builder& k, Reduce operation, Arg<f32> value);

namespace detail {

Value shuffle(Shuffle mode, const Use& value, const Use& n);
Value warp_reduce(Reduce operation, const Use& value, int lanes);

}  // namespace detail

template <detail::Expression E, detail::Arithmetic T = typename E::value_type>
requires(sizeof(T) >= 4) Val<T> shuffle(Shuffle mode, const E& value, Arg<u32> n) {
  return Val<T>(detail::shuffle(mode, {value.untyped(), n.site}, n));
}

/// Reduces each aligned run of `lanes` lanes, a power of two. All of them get the same result.
template <detail::Expression E, detail::Arithmetic T = typename E::value_type>
requires(sizeof(T) >= 4) Val<T> warp_reduce(Reduce operation, const E& value, int lanes = kWarpSize,
                                            Site site = Site::current()) {
  return Val<T>(detail::warp_reduce(operation, {value.untyped(), site}, lanes));
}

}  // namespace ptxgen

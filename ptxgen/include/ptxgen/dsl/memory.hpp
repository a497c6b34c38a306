// Pointers, loads, stores and atomics.
#pragma once

#include <cstddef>
#include <ptxgen/dsl/value.hpp>

namespace ptxgen {
namespace detail {

/// An offset in elements: any integer, though for shared memory none wider than 32 bits.
template <Space S>
struct Index : Use {
  template <Expression E, class T = typename E::value_type>
  requires Integer<T> &&(S != Space::Shared || sizeof(T) <= 4)
      Index(const E& x, Site line = Site::current())
      : Use{x.untyped(), line} {}
  template <LiteralFor<s64> L>
  Index(L number, Site line = Site::current()) : Use(Arg<s64>(number, line)) {}
};

}  // namespace detail

/// An immutable pointer into one state space. Adding a constant emits nothing.
/// With T as std::byte it points at elements whose type is an ordinary value.
template <Space S, class T>
class Ptr {
 public:
  explicit Ptr(detail::Pointer pointer) : pointer_(pointer) {}
  Ptr(const Ptr&) = default;
  Ptr& operator=(const Ptr&) = delete;

  friend Ptr operator+(const Ptr& p, detail::Index<S> index) {
    return p.advanced(index, sizeof(T));
  }
  /// The pointer `index` elements of `element_bytes` each further on.
  Ptr advanced(detail::Index<S> index, int element_bytes) const {
    return Ptr(detail::advance(pointer_, index, element_bytes));
  }
  /// The same address, as a pointer to another type.
  template <class U>
  Ptr<S, U> as() const {
    return Ptr<S, U>(pointer_);
  }

  const detail::Pointer& untyped() const { return pointer_; }

 private:
  detail::Pointer pointer_;
};

/// A 64-bit address in global memory.
template <class T>
using Global = Ptr<Space::Global, T>;
/// A 32-bit address in the block's shared memory.
template <class T>
using Shared = Ptr<Space::Shared, T>;

/// `condition ? a : b`, without a branch.
template <class T>
Global<T> select(Arg<bool> condition, const Global<T>& a, const Global<T>& b) {
  return Global<T>(detail::select(condition, a.untyped(), b.untyped()));
}

/// Reads only where `when` holds; elsewhere the address may be wild.
template <Space S, Scalar T>
Val<T> load_if(Arg<bool> when, const Ptr<S, T>& from, std::type_identity_t<Arg<T>> otherwise) {
  return Val<T>(detail::load(from.untyped(), 1, when, otherwise).front());
}

template <Space S, Scalar T>
Val<T> load(const Ptr<S, T>& from, Site site = Site::current()) {
  return load_if({true, site}, from, {T{}, site});
}

template <Space S, Scalar T>
void store_if(Arg<bool> when, const Ptr<S, T>& to, std::type_identity_t<Arg<T>> value) {
  detail::store(to.untyped(), {&value.value, 1}, when);
}

template <Space S, Scalar T>
void store(const Ptr<S, T>& to, std::type_identity_t<Arg<T>> value) {
  store_if({true, value.site}, to, value);
}

/// One access of 1, 2 or 4 elements, at most 16 bytes, at an address aligned to its size.
/// Where `when` is false the results are zero.
template <Space S, Scalar T>
Vals<T> load_vector(const Ptr<S, T>& from, int count, Arg<bool> when = true,
                    Site site = Site::current()) {
  return detail::typed<T>(
      detail::load(from.untyped(), count, {when.value, site}, Arg<T>(T{}, site)));
}

template <Space S, Scalar T>
void store_vector(const Ptr<S, T>& to, const Vals<T>& values, Arg<bool> when = true,
                  Site site = Site::current()) {
  detail::store(to.untyped(), detail::untyped(values), {when.value, site});
}

enum class Atomic : std::uint8_t { Add, Min, Max, And, Or, Xor, Exchange };

namespace detail {

Vals<f32> load_floats(const Pointer& from, Type element, int count, const Use& when);
void store_floats(const Pointer& to, Type element, const Vals<f32>& values, const Use& when);
Value atomic(Atomic operation, const Pointer& at, const Use& value);
Value compare_and_swap(const Pointer& at, const Use& expected, const Use& desired);

}  // namespace detail

/// Reads `count` consecutive f32, f16, bf16 or fp8, a power of two, with the widest accesses there
/// are, and widens them. The address must be aligned to their size, or to 16 bytes if that is less.
/// Where `when` is false the results are zero.
template <Space S>
Vals<f32> load_floats(const Ptr<S, std::byte>& from, Type element, int count, Arg<bool> when = true,
                      Site site = Site::current()) {
  return detail::load_floats(from.untyped(), element, count, {when.value, site});
}

/// The inverse of load_floats(), rounding to nearest.
template <Space S>
void store_floats(const Ptr<S, std::byte>& to, Type element, const Vals<f32>& values,
                  Arg<bool> when = true, Site site = Site::current()) {
  detail::store_floats(to.untyped(), element, values, {when.value, site});
}

/// Updates memory indivisibly, and returns what was there. It orders no other access.
template <Space S, detail::Arithmetic T>
Val<T> atomic(Atomic operation, const Ptr<S, T>& at, std::type_identity_t<Arg<T>> value) {
  return Val<T>(detail::atomic(operation, at.untyped(), value));
}

/// Writes `desired` if memory holds the bits of `expected`, and returns what was there.
template <Space S, detail::Arithmetic T>
Val<T> compare_and_swap(const Ptr<S, T>& at, std::type_identity_t<Arg<T>> expected,
                        std::type_identity_t<Arg<T>> desired) {
  return Val<T>(detail::compare_and_swap(at.untyped(), expected, desired));
}

}  // namespace ptxgen

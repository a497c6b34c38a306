// Kernels for instructions that each lane computes alone. Part of simd.cpp.
// Each gives the very bits of isa::evaluate(), except that ex2 and rsqrt may be an ulp or two off.

using isa::Mod;
using isa::Op;

template <class T, std::size_t Arity, class F>
void map_rows(std::byte* out, const Row* sources, std::size_t lanes) {
  const Tag<T> tag;
  const Row a = sources[0];
  const Row b = sources[Arity > 1 ? 1 : 0];
  const Row c = sources[Arity - 1];
  each_vector<T>(lanes, [&](std::size_t first, std::size_t i) HWY_ATTR {
    const auto of = [&](const Row& row) HWY_ATTR { return load<T>(row, first, i); };
    T* to = reinterpret_cast<T*>(out) + first + i;
    if constexpr (Arity == 1) {
      hn::Store(as<T>(F{}(of(a))), tag, to);
    } else if constexpr (Arity == 2) {
      hn::Store(as<T>(F{}(of(a), of(b))), tag, to);
    } else {
      hn::Store(as<T>(F{}(of(a), of(b), of(c))), tag, to);
    }
  });
}

// Kernels on rows of T, from an expression in the vectors a, b and c.
#define PTXGEN_KERNEL(T, arity, parameters, ...)                             \
  [] {                                                                       \
    const auto f = [] parameters HWY_ATTR { return __VA_ARGS__; };           \
    return LaneKernel{map_rows<T, arity, std::remove_const_t<decltype(f)>>}; \
  }()
#define PTXGEN_UNARY(T, ...) PTXGEN_KERNEL(T, 1, (Vec<T> a), __VA_ARGS__)
#define PTXGEN_BINARY(T, ...) PTXGEN_KERNEL(T, 2, (Vec<T> a, Vec<T> b), __VA_ARGS__)
#define PTXGEN_TERNARY(T, ...) PTXGEN_KERNEL(T, 3, (Vec<T> a, Vec<T> b, Vec<T> c), __VA_ARGS__)

template <class T>
void select(std::byte* out, const Row* sources, std::size_t lanes) {
  const Tag<T> tag;
  const Row a = sources[0];
  const Row b = sources[1];
  LaneMask condition;
  std::memcpy(&condition, sources[2].data, sizeof condition);
  const Vec<T> own_bit = hn::Shl(splat<T>(1), hn::Iota(tag, 0));
  for (std::size_t first = 0; first < lanes; first += kWarpLanes) {
    const u32 warp = condition.warp(static_cast<unsigned>(first / kWarpLanes));
    for (std::size_t i = first; i < first + kWarpLanes; i += hn::Lanes(tag)) {
      const auto takes_a = hn::TestBit(splat<T>(warp >> (i - first)), own_bit);
      hn::Store(hn::IfThenElse(takes_a, load(tag, a, i), load(tag, b, i)), tag,
                reinterpret_cast<T*>(out) + i);
    }
  }
}

template <class T, Mod Comparison, bool Inverts>
void compare(std::byte* out, const Row* sources, std::size_t lanes) {
  const Row left = sources[0];
  const Row right = sources[1];
  const LaneMask holds = collect<T>(lanes, [&](std::size_t i) HWY_ATTR {
    const Vec<T> a = load(Tag<T>(), left, i);
    const Vec<T> b = load(Tag<T>(), right, i);
    if constexpr (Comparison == Mod::Eq) return hn::Eq(a, b);
    if constexpr (Comparison == Mod::Lt) return hn::Lt(a, b);
    if constexpr (Comparison == Mod::Gt) return hn::Gt(a, b);
    if constexpr (Comparison == Mod::Le) return hn::Le(a, b);
    if constexpr (Comparison == Mod::Ge) return hn::Ge(a, b);
  });
  const LaneMask result = Inverts ? ~holds : holds;
  std::memcpy(out, &result, sizeof result);
}

template <class T>
LaneKernel comparison_kernel(Mod comparison) {
  if (comparison == Mod::Eq) return compare<T, Mod::Eq, false>;
  if (comparison == Mod::Lt || comparison == Mod::Lo) return compare<T, Mod::Lt, false>;
  if (comparison == Mod::Gt || comparison == Mod::Hi) return compare<T, Mod::Gt, false>;
  if constexpr (std::is_floating_point_v<T>) {
    switch (comparison) {
      case Mod::Le: return compare<T, Mod::Le, false>;
      case Mod::Ge: return compare<T, Mod::Ge, false>;
      case Mod::Neu: return compare<T, Mod::Eq, true>;
      case Mod::Geu: return compare<T, Mod::Lt, true>;
      case Mod::Leu: return compare<T, Mod::Gt, true>;
      case Mod::Gtu: return compare<T, Mod::Le, true>;
      case Mod::Ltu: return compare<T, Mod::Ge, true>;
      default: return nullptr;
    }
  } else {
    if (comparison == Mod::Ne) return compare<T, Mod::Eq, true>;
    return comparison == Mod::Ge || comparison == Mod::Hs ? compare<T, Mod::Lt, true>
                                                          : compare<T, Mod::Gt, true>;
  }
}

// Integers.

/// `mul.wide` and `mad.wide` of the 32-bit type T.
template <class T, bool Adds>
void multiply_wide(std::byte* out, const Row* sources, std::size_t lanes) {
  const Row a = sources[0];
  const Row b = sources[1];
  const Row c = sources[Adds ? 2 : 0];
  each_vector<u64>(lanes, [&](std::size_t first, std::size_t i) HWY_ATTR {
    Vec<u64> result = as<u64>(
        hn::MulEven(as<T>(load_wide<u32>(a, first + i)), as<T>(load_wide<u32>(b, first + i))));
    if constexpr (Adds) result = hn::Add(result, load<u64>(c, first, i));
    hn::Store(result, Tag<u64>(), reinterpret_cast<u64*>(out) + first + i);
  });
}

template <class T>
void widen(std::byte* out, const Row* sources, std::size_t lanes) {
  const Row a = sources[0];
  for (std::size_t i = 0; i < lanes; i += hn::Lanes(Tag<u64>()))
    hn::Store(load_wide<T>(a, i), Tag<u64>(), reinterpret_cast<u64*>(out) + i);
}

void truncate(std::byte* out, const Row* sources, std::size_t lanes) {
  const hn::Rebind<u32, Tag<u64>> narrow;
  const Row a = sources[0];
  for (std::size_t i = 0; i < lanes; i += hn::Lanes(narrow)) {
    hn::Store(hn::TruncateTo(narrow, load_wide<u64>(a, i)), narrow,
              reinterpret_cast<u32*>(out) + i);
  }
}

/// A shift's count is 32 bits wide whatever its value is, and past the width it leaves zero.
template <bool Left>
void shift_wide(std::byte* out, const Row* sources, std::size_t lanes) {
  const Row a = sources[0];
  const Row b = sources[1];
  for (std::size_t i = 0; i < lanes; i += hn::Lanes(Tag<u64>())) {
    const Vec<u64> count = load_wide<u32>(b, i);
    const Vec<u64> within = hn::And(count, splat<u64>(63));
    const Vec<u64> shifted =
        Left ? hn::Shl(load_wide<u64>(a, i), within) : hn::Shr(load_wide<u64>(a, i), within);
    hn::Store(hn::IfThenElseZero(hn::Eq(count, within), shifted), Tag<u64>(),
              reinterpret_cast<u64*>(out) + i);
  }
}

HWY_INLINE Vec<u64> multiply_64(Vec<u64> a, Vec<u64> b) {
  const auto low_by = [](Vec<u64> x, Vec<u64> y)
                          HWY_ATTR { return hn::MulEven(as<u32>(x), as<u32>(y)); };
  const Vec<u64> cross =
      hn::Add(low_by(a, hn::ShiftRight<32>(b)), low_by(hn::ShiftRight<32>(a), b));
  return hn::Add(low_by(a, b), hn::ShiftLeft<32>(cross));
}

/// What does not depend on the sign.
template <class T>
LaneKernel bitwise_kernel(Op op) {
  switch (op) {
    case Op::Add: return PTXGEN_BINARY(T, hn::Add(a, b));
    case Op::Sub: return PTXGEN_BINARY(T, hn::Sub(a, b));
    case Op::And: return PTXGEN_BINARY(T, hn::And(a, b));
    case Op::Or: return PTXGEN_BINARY(T, hn::Or(a, b));
    case Op::Xor: return PTXGEN_BINARY(T, hn::Xor(a, b));
    case Op::Not: return PTXGEN_UNARY(T, hn::Not(a));
    case Op::Neg: return PTXGEN_UNARY(T, hn::Sub(splat<T>(0), a));
    default: return nullptr;
  }
}

LaneKernel integer_32_kernel(const isa::Operation& operation) {
  const bool has_sign = is_signed(operation.type);
  if (operation.variant == Mod::Wide) {
    if (operation.op == Op::Mul)
      return has_sign ? multiply_wide<s32, false> : multiply_wide<u32, false>;
    return has_sign ? multiply_wide<s32, true> : multiply_wide<u32, true>;
  }
  switch (operation.op) {
    case Op::Setp:
      return has_sign ? comparison_kernel<s32>(operation.variant)
                      : comparison_kernel<u32>(operation.variant);
    case Op::Mul: return operation.variant == Mod::Lo ? PTXGEN_BINARY(u32, hn::Mul(a, b)) : nullptr;
    case Op::Mad:
      return operation.variant == Mod::Lo ? PTXGEN_TERNARY(u32, hn::Add(hn::Mul(a, b), c))
                                          : nullptr;
    case Op::Min:
      return has_sign ? PTXGEN_BINARY(s32, hn::Min(a, b)) : PTXGEN_BINARY(u32, hn::Min(a, b));
    case Op::Max:
      return has_sign ? PTXGEN_BINARY(s32, hn::Max(a, b)) : PTXGEN_BINARY(u32, hn::Max(a, b));
    case Op::Shl:
      return PTXGEN_BINARY(
          u32, hn::IfThenElseZero(hn::Lt(b, splat(32U)), hn::Shl(a, hn::And(b, splat(31U)))));
    case Op::Shr:
      if (has_sign) return PTXGEN_BINARY(s32, hn::Shr(a, as<s32>(hn::Min(as<u32>(b), splat(31U)))));
      return PTXGEN_BINARY(
          u32, hn::IfThenElseZero(hn::Lt(b, splat(32U)), hn::Shr(a, hn::And(b, splat(31U)))));
    default: return bitwise_kernel<u32>(operation.op);
  }
}

LaneKernel integer_64_kernel(const isa::Operation& operation) {
  const bool has_sign = is_signed(operation.type);
  switch (operation.op) {
    case Op::Setp:
      return has_sign ? comparison_kernel<s64>(operation.variant)
                      : comparison_kernel<u64>(operation.variant);
    case Op::Mul:
      return operation.variant == Mod::Lo ? PTXGEN_BINARY(u64, multiply_64(a, b)) : nullptr;
    case Op::Mad:
      return operation.variant == Mod::Lo ? PTXGEN_TERNARY(u64, hn::Add(multiply_64(a, b), c))
                                          : nullptr;
    case Op::Shl: return shift_wide<true>;
    case Op::Shr: return has_sign ? nullptr : shift_wide<false>;
    default: return bitwise_kernel<u64>(operation.op);
  }
}

// Floats.

HWY_INLINE Floats canonical(Floats x) {
  return hn::IfThenElse(hn::Eq(x, x), x, as<f32>(splat(0x7fffffffU)));
}

template <bool Flushes>
HWY_INLINE Floats flushed(Floats x) {
  if constexpr (!Flushes) return x;
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0x1p-126F)), hn::And(x, splat(-0.0F)), x);
}

template <bool Minimum>
HWY_INLINE Floats extreme(Floats a, Floats b) {
  // Equal operands differ at most in the sign of zero, and -0 is the lesser.
  const Floats tie = Minimum ? hn::Or(a, b) : hn::And(a, b);
  const auto takes_a = hn::Or(Minimum ? hn::Lt(a, b) : hn::Gt(a, b), hn::IsNaN(b));
  return canonical(hn::IfThenElse(hn::Eq(a, b), tie, hn::IfThenElse(takes_a, a, b)));
}

/// `div.approx`, for which a huge divisor's reciprocal is zero.
HWY_INLINE Floats divide_roughly(Floats a, Floats b) {
  return hn::IfThenElse(hn::Gt(hn::Abs(b), splat(0x1p126F)), hn::Mul(a, hn::And(b, splat(-0.0F))),
                        hn::Div(a, b));
}

/// 2 to the power of x's distance from a whole number nearby.
HWY_INLINE Floats power_of_fraction(Floats x, Vec<s32> whole) {
  const Floats fraction = hn::Sub(x, hn::ConvertTo(Tag<f32>(), whole));
  Floats series = splat(kSeriesOfExp2.front());
  HWY_UNROLL(8)
  for (const f32 term : std::span(kSeriesOfExp2).subspan<1>())
    series = hn::MulAdd(series, fraction, splat(term));
  return series;
}

template <bool Flushes>
HWY_INLINE Floats power_of_two(Floats x) {
  if (HWY_LIKELY(hn::AllTrue(Tag<f32>(), hn::Lt(hn::Abs(x), splat(125.0F))))) {
    const Vec<s32> whole = hn::NearestInt(x);
    return as<f32>(hn::Add(as<s32>(power_of_fraction(x, whole)), hn::ShiftLeft<23>(whole)));
  }
  const Floats bounded = hn::Min(hn::Max(x, splat(-160.0F)), splat(130.0F));
  const Vec<s32> whole = hn::NearestInt(bounded);
  // In two steps, since the exponent may be out of a normal float's range.
  const auto scale = [](Vec<s32> exponent) HWY_ATTR {
    return as<f32>(hn::ShiftLeft<23>(hn::Add(exponent, splat(127))));
  };
  const Vec<s32> half = hn::ShiftRight<1>(whole);
  const Floats power =
      hn::Mul(hn::Mul(power_of_fraction(bounded, whole), scale(half)), scale(hn::Sub(whole, half)));
  return canonical(hn::IfThenElse(hn::IsNaN(x), x, flushed<Flushes>(power)));
}

template <bool Flushes>
LaneKernel function_kernel(Op op) {
#define PTXGEN_FUNCTION(...) \
  PTXGEN_UNARY(f32, a = flushed<Flushes>(a), canonical(flushed<Flushes>(__VA_ARGS__)))
  switch (op) {
    case Op::Ex2: return PTXGEN_UNARY(f32, power_of_two<Flushes>(a));
    case Op::Rcp: return PTXGEN_FUNCTION(hn::Div(splat(1.0F), a));
    case Op::Sqrt: return PTXGEN_FUNCTION(hn::Sqrt(a));
    case Op::Rsqrt: return PTXGEN_FUNCTION(hn::Div(splat(1.0F), hn::Sqrt(a)));
    default: return nullptr;
  }
#undef PTXGEN_FUNCTION
}

LaneKernel float_kernel(const isa::Operation& operation) {
  if (operation.flush) return function_kernel<true>(operation.op);
  switch (operation.op) {
    case Op::Setp: return comparison_kernel<f32>(operation.variant);
    case Op::Add: return PTXGEN_BINARY(f32, canonical(hn::Add(a, b)));
    case Op::Sub: return PTXGEN_BINARY(f32, canonical(hn::Sub(a, b)));
    case Op::Mul: return PTXGEN_BINARY(f32, canonical(hn::Mul(a, b)));
    case Op::Div:
      return operation.variant == Mod::Approx ? PTXGEN_BINARY(f32, canonical(divide_roughly(a, b)))
                                              : PTXGEN_BINARY(f32, canonical(hn::Div(a, b)));
    case Op::Fma:
    case Op::Mad:
      return HWY_NATIVE_FMA != 0 ? PTXGEN_TERNARY(f32, canonical(hn::MulAdd(a, b, c))) : nullptr;
    case Op::Min: return PTXGEN_BINARY(f32, extreme<true>(a, b));
    case Op::Max: return PTXGEN_BINARY(f32, extreme<false>(a, b));
    case Op::Abs: return PTXGEN_UNARY(f32, canonical(hn::Abs(a)));
    case Op::Neg: return PTXGEN_UNARY(f32, canonical(hn::Neg(a)));
    default: return function_kernel<false>(operation.op);
  }
}

// Conversions.

template <Type Half>
HWY_INLINE Words narrow(Floats x) {
  Words bits = as<u32>(x);
  if constexpr (Half == Type::BF16) {
    bits = hn::ShiftRight<16>(
        hn::Add(hn::Add(bits, splat(0x7fffU)), hn::And(hn::ShiftRight<16>(bits), splat(1U))));
  } else {
    const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<f32>>(), x);
    bits = hn::PromoteTo(Tag<u32>(), hn::BitCast(hn::Rebind<u16, Tag<f32>>(), halves));
  }
  return hn::IfThenElse(hn::RebindMask(Tag<u32>(), hn::IsNaN(x)), splat(0x7fffU), bits);
}

template <Type Half>
LaneKernel narrowing_kernel(bool packs) {
  if (Half == Type::F16 && !kHasHalfConversions) return nullptr;
  return packs ? PTXGEN_BINARY(f32, hn::Or(hn::ShiftLeft<16>(narrow<Half>(a)), narrow<Half>(b)))
               : PTXGEN_UNARY(f32, narrow<Half>(a));
}

/// a × b + c for 16-bit floats, rounded to odd, so that narrowing it rounds only once.
HWY_INLINE Floats multiply_add_to_odd(Floats a, Floats b, Floats c) {
  const Floats product = hn::Mul(a, b);
  const Floats sum = hn::MulAdd(a, b, c);
  const Floats of_c = hn::Sub(sum, product);
  const Floats lost = hn::Add(hn::Sub(product, hn::Sub(sum, of_c)), hn::Sub(c, of_c));
  const Words is_too_large = hn::ShiftRight<31>(as<u32>(hn::Xor(lost, sum)));
  const Words odd = hn::Or(hn::Sub(as<u32>(sum), is_too_large), splat(1U));
  const auto is_inexact = hn::And(hn::Gt(hn::Abs(lost), splat(0.0F)), hn::IsFinite(lost));
  return hn::IfThenElse(is_inexact, as<f32>(odd), sum);
}

/// Arithmetic on both halves of each word. An f32 is wide enough that a sum or a product can be
/// rounded twice.
template <Type Half, Op Operation>
HWY_INLINE Words on_halves(Words a, Words b, Words c) {
  const auto one = [&](const auto& half_of) HWY_ATTR {
    const auto wide = [&](Words word) HWY_ATTR {
      return Half == Type::BF16 ? as<f32>(hn::ShiftLeft<16>(half_of(word)))
                                : widen_f16(Tag<u32>(), half_of(word));
    };
    return narrow<Half>(Operation == Op::Add   ? hn::Add(wide(a), wide(b))
                        : Operation == Op::Sub ? hn::Sub(wide(a), wide(b))
                        : Operation == Op::Mul ? hn::Mul(wide(a), wide(b))
                                               : multiply_add_to_odd(wide(a), wide(b), wide(c)));
  };
  return hn::Or(
      one([](Words word) HWY_ATTR { return hn::And(word, splat(0xffffU)); }),
      hn::ShiftLeft<16>(one([](Words word) HWY_ATTR { return hn::ShiftRight<16>(word); })));
}

template <Type Half>
LaneKernel pair_kernel(const isa::Operation& operation) {
  if (operation.flush || !kHasHalfConversions || HWY_NATIVE_FMA == 0) return nullptr;
  switch (operation.op) {
    case Op::Add: return PTXGEN_BINARY(u32, on_halves<Half, Op::Add>(a, b, b));
    case Op::Sub: return PTXGEN_BINARY(u32, on_halves<Half, Op::Sub>(a, b, b));
    case Op::Mul: return PTXGEN_BINARY(u32, on_halves<Half, Op::Mul>(a, b, b));
    case Op::Fma: return PTXGEN_TERNARY(u32, on_halves<Half, Op::Fma>(a, b, c));
    default: return nullptr;
  }
}

LaneKernel move_kernel(int bytes) {
  return bytes == 8 ? PTXGEN_UNARY(u64, a) : PTXGEN_UNARY(u32, a);
}

LaneKernel integer_conversion_kernel(Type to, Type from) {
  if (size_of(to) == size_of(from)) return move_kernel(size_of(to));
  if (size_of(to) == 8)
    return from == Type::S32 ? widen<s32> : is_signed(from) ? nullptr : widen<u32>;
  if (size_of(from) == 8) return size_of(to) == 4 ? truncate : nullptr;
  if (size_of(to) > size_of(from)) return is_signed(from) ? nullptr : move_kernel(4);
  return size_of(to) == 2 ? PTXGEN_UNARY(u32, hn::And(a, splat(0xffffU))) : nullptr;
}

LaneKernel conversion_kernel(const isa::Operation& operation) {
  const Type to = operation.type;
  const Type from = operation.source;
  if (operation.flush) return nullptr;
  if (is_integer(to) && is_integer(from)) return integer_conversion_kernel(to, from);
  if (to == Type::F32 && from == Type::S32) return PTXGEN_UNARY(s32, hn::ConvertTo(Tag<f32>(), a));
  if (to == Type::F32 && from == Type::F16)
    return PTXGEN_UNARY(u32, canonical(widen_f16(Tag<u32>(), a)));
  if (to == Type::F32 && from == Type::BF16)
    return PTXGEN_UNARY(u32, canonical(as<f32>(hn::ShiftLeft<16>(a))));
  if (from != Type::F32) return nullptr;
  if (to == Type::F16 || to == Type::F16x2) return narrowing_kernel<Type::F16>(to == Type::F16x2);
  return to == Type::BF16 || to == Type::BF16x2 ? narrowing_kernel<Type::BF16>(to == Type::BF16x2)
                                                : nullptr;
}

LaneKernel find_kernel(const isa::Operation& operation) {
  if (!is_ordinary(operation)) return nullptr;
  const int bytes = size_of(operation.type);
  if (operation.op == Op::Mov) return move_kernel(bytes);
  if (operation.op == Op::Selp) return bytes == 8 ? select<u64> : select<u32>;
  if (operation.op == Op::Cvt) return conversion_kernel(operation);
  if (operation.type == Type::F16x2) return pair_kernel<Type::F16>(operation);
  if (operation.type == Type::BF16x2) return pair_kernel<Type::BF16>(operation);
  if (is_float(operation.type))
    return operation.type == Type::F32 ? float_kernel(operation) : nullptr;
  return bytes == 4   ? integer_32_kernel(operation)
         : bytes == 8 ? integer_64_kernel(operation)
                      : nullptr;
}

#undef PTXGEN_KERNEL
#undef PTXGEN_UNARY
#undef PTXGEN_BINARY
#undef PTXGEN_TERNARY

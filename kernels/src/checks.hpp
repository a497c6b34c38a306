// Checks and small sums that the kernels' host sides share. Each check throws ArgumentError.
#pragma once

#include <fmt/format.h>

#include <bit>
#include <numeric>
#include <ptxgen/argument.hpp>
#include <ptxgen/detail/strides.hpp>
#include <ptxgen/error.hpp>
#include <ptxgen/target.hpp>
#include <ptxgen/tile/mma_atom.hpp>
#include <ptxgen/type.hpp>
#include <string_view>

namespace ptxgen::kernels {

/// The most that a size may be, so that a kernel can count it in 32 bits with room to spare.
constexpr s64 kMaxSize = 0x7fff'ffff;
/// The most elements that an operand may span.
constexpr s64 kMaxElements = s64{1} << 60;

inline void check_range(std::string_view kernel, std::string_view name, s64 value, s64 least = 0,
                        s64 most = kMaxSize) {
  if (value < least || value > most)
    throw ShapeError(
        fmt::format("{}: {} must be from {} to {}, not {}", kernel, name, least, most, value));
}

inline void check_type(std::string_view kernel, Type type) {
  if (type != Type::F32 && type != Type::F16 && type != Type::BF16) {
    throw ArgumentError(fmt::format("{} takes f32, f16 or bf16, not {}", kernel, name_of(type)));
  }
}

inline void check_index_type(std::string_view kernel, std::string_view name, Type type) {
  if (type != Type::S32 && type != Type::S64)
    throw ArgumentError(
        fmt::format("{}: {} must be s32 or s64, not {}", kernel, name, name_of(type)));
}

inline void check_alignment(std::string_view kernel, Type type, int alignment) {
  if (!is_fp8(type)) check_type(kernel, type);
  if (alignment < size_of(type) || alignment > 16 ||
      !std::has_single_bit(static_cast<unsigned>(alignment))) {
    throw ArgumentError(
        fmt::format("{}: the alignment of {} is a power of two from {} to 16 bytes, not {}", kernel,
                    name_of(type), size_of(type), alignment));
  }
}

/// The largest power of two, up to 16, that divides an address and the bytes in `elements`.
/// To ask about several counts of elements, `|` them together.
inline int alignment_of(u64 address, s64 elements, Type type) {
  return static_cast<int>(
      std::gcd(address | static_cast<u64>(elements) * static_cast<u64>(size_of(type)), u64{16}));
}

/// An alignment of one type's elements, as that of as many of another's. 16 bytes are always
/// enough.
inline int alignment_as(Type to, int alignment, Type from) {
  return std::min(alignment * size_of(to) / size_of(from), 16);
}
/// The most that an operand's alignment lets another's be, if accesses take as many elements of
/// each.
inline int alignment_allowed(Type to, int alignment, Type from) {
  return alignment == 16 ? 16 : alignment_as(to, alignment, from);
}

inline void check_aligned(std::string_view kernel, std::string_view name, int alignment,
                          int promised) {
  if (alignment >= promised) return;
  throw ArgumentError(
      fmt::format("{}: this kernel needs the address, strides and rows of {} aligned to {} bytes, "
                  "and they are aligned to {}; generate one with fit()",
                  kernel, name, promised, alignment));
}

inline bool has_tensor_cores(Type type, Target target) {
  return MmaAtom::find(MmaAtom::Team::Warp, type, type, target) != nullptr;
}

inline bool has_wgmma(Type type, Target target) {
  return MmaAtom::find(MmaAtom::Team::Warpgroup, type, type, target) != nullptr;
}

/// The team whose MMAs of that type TMA can feed.
inline std::optional<MmaAtom::Team> team_with_tma(Type type, Target target) {
  const std::optional<MmaAtom::Team> team = MmaAtom::team_with_tma(target);
  return team && MmaAtom::find(*team, type, type, target) != nullptr ? team : std::nullopt;
}

/// How the names of that team's tilings begin.
inline std::string_view prefix_for(MmaAtom::Team team) {
  using enum MmaAtom::Team;
  return team == Warpgroup ? "wgmma" : team == Thread ? "tcgen05" : "tma";
}

/// Whether a tensor map can have a stride of that many elements.
inline bool is_mappable(s64 stride, Type type) {
  return stride < (s64{1} << 40) / std::max(size_of(type), 1);
}

struct Axis {
  s64 size;
  s64 stride;
};

/// How many elements there are from an operand's first to its last.
template <class Axes = std::initializer_list<Axis>>
u64 reach_of(std::string_view kernel, std::string_view name, const Axes& axes) {
  detail::Reach reach(kMaxElements / 8);
  for (const auto& [size, stride] : axes) {
    if (!reach.add(size, stride))
      throw ShapeError(fmt::format("{}: {} cannot have a stride of {}", kernel, name, stride));
  }
  return reach.elements();
}

/// A product of sizes, as a number of blocks along x.
inline u32 blocks_in(std::string_view kernel, std::initializer_list<s64> factors) {
  s64 product = 1;
  for (const s64 factor : factors) product = std::min(product * factor, kMaxSize + 1);
  if (product > kMaxSize)
    throw ShapeError(fmt::format("{}: this call needs more than {} blocks", kernel, kMaxSize));
  return static_cast<u32>(product);
}

}  // namespace ptxgen::kernels

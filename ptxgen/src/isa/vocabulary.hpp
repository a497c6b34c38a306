// The words that instructions are made of: opcodes, modifiers and special registers.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ptxgen/target.hpp>
#include <ptxgen/type.hpp>
#include <span>
#include <string>
#include <string_view>

namespace ptxgen::isa {

enum class Op : std::uint8_t {
#define PTXGEN_OPCODE(name, spelling) name,
#include "isa/opcodes.def"
#undef PTXGEN_OPCODE
  Unknown,  ///< of an instruction that the table lacks
};

enum class Mod : std::uint8_t {
#define PTXGEN_MODIFIER(name, spelling, version, sm) name,
#include "isa/modifiers.def"
#undef PTXGEN_MODIFIER
  None,  ///< no modifier: adding it to a list does nothing
};

/// The lowest ISA version and target on which something exists.
struct Needs {
  Version ptx{};
  int sm = 0;

  void include(const Needs& other);
};

std::string_view name_of(Op op);
std::string_view name_of(Mod mod);
std::string_view name_of(Space space);
std::optional<Mod> modifier_named(std::string_view name);
Needs needs_of(Mod mod);

constexpr bool is_type(Mod mod) { return mod <= Mod::F64; }
/// Whether the meaning of a modifier depends on its place among the others of its group.
constexpr bool is_positional(Mod mod) { return mod <= Mod::Col; }
constexpr bool is_variant(Mod mod) { return mod >= Mod::Approx && mod <= Mod::To; }
constexpr Mod modifier_for(Type type) { return static_cast<Mod>(type); }
static_assert(modifier_for(Type::F64) == Mod::F64);
/// For an integer type of under 64 bits.
constexpr Type twice_as_wide(Type type) { return static_cast<Type>(static_cast<int>(type) + 1); }
constexpr Type untyped_of_size(int bytes) {
  return bytes == 1 ? Type::B8 : bytes == 2 ? Type::B16 : bytes == 4 ? Type::B32 : Type::B64;
}
Mod modifier_for(Space space);
std::optional<Space> space_of(Mod mod);

/// An instruction's modifiers, in the order written.
class Modifiers {
 public:
  static constexpr std::size_t kCapacity = 15;

  Modifiers() = default;
  Modifiers(std::initializer_list<Mod> mods);

  /// Returns false if the list is full.
  bool add(Mod mod);
  std::span<const Mod> all() const { return {mods_.data(), size_}; }

  bool has(Mod mod) const;
  /// The first of `choices` that is present, or Mod::None.
  Mod pick(std::initializer_list<Mod> choices) const;
  /// The nth type written, if there are that many.
  std::optional<Type> type(int n = 0) const;
  /// The nth state space written, or Generic.
  Space space(int n = 0) const;
  /// The count in `.v2`, `.x4` and the like, or 1.
  int width() const;

  bool operator==(const Modifiers&) const = default;

 private:
  std::array<Mod, kCapacity> mods_{};
  std::uint8_t size_ = 0;
};

struct Mnemonic {
  Op op = Op::Unknown;
  Modifiers modifiers;
};

/// Splits "ld.global.v4.f32" into words; nothing if any of them is unknown.
std::optional<Mnemonic> read_mnemonic(std::string_view text);
void append_mnemonic(std::string& out, Op op, const Modifiers& modifiers);

enum class Special : std::uint8_t {
  Tid,
  Ntid,
  Ctaid,
  Nctaid,
  Laneid,
  Warpid,
  Nwarpid,
  Smid,
  Nsmid,
  Gridid,
  LanemaskEq,
  LanemaskLe,
  LanemaskLt,
  LanemaskGe,
  LanemaskGt,
  Clock,
  ClockHi,
  Clock64,
  Globaltimer,
  GlobaltimerLo,
  GlobaltimerHi,
  DynamicSmemSize,
  TotalSmemSize,
  AggrSmemSize,
  Clusterid,
  Nclusterid,
  ClusterCtaid,
  ClusterNctaid,
  ClusterCtarank,
  ClusterNctarank,
  IsExplicitCluster,
  Envreg,
};

struct SpecialInfo {
  std::string_view name;
  Type type = Type::U32;
  bool has_axes = false;  ///< is followed by .x, .y or .z
};

const SpecialInfo& info_of(Special special);
std::optional<Special> special_named(std::string_view name);

}  // namespace ptxgen::isa

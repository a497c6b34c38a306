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

enum class Mod : std::uint16_t {
#define PTXGEN_MODIFIER(name, spelling, version, sm) name,
#include "isa/modifiers.def"
#undef PTXGEN_MODIFIER
  None,  ///< no modifier: adding it to a list does nothing
};

/// The lowest ISA version and target on which something exists.
struct Needs {
  /// What else limits it.
  enum class Limit : std::uint8_t {
    None,
    Specific,  ///< only on targets with an `a` or `f` suffix
    Hopper,    ///< only on sm_90a
    // These too are only on targets with such a suffix.
    TensorMemory,       ///< sm_100, sm_103 and sm_110
    TensorMemoryExact,  ///< the same, with `a`
    TensorIntegers,     ///< sm_100a and sm_110a
    Sm100Family,
    Sm120Family,
    BeforeVolta,   ///< gone from sm_70 and later, as of ISA 6.4
    BeforeIsa3_2,  ///< gone from sm_20 and later, as of ISA 3.2
    BeforeIsa6_3,  ///< gone as of ISA 6.3
  };

  Version ptx{};
  int sm = 0;
  Limit limit = Limit::None;

  void include(const Needs& other);
  /// Whether no target without a suffix has it.
  bool is_specific() const { return limit != Limit::None && limit < Limit::BeforeVolta; }
  /// The first version that has it for a target.
  Version version_on(Target target) const;
  /// Says what a module of this version and target lacks, as in "needs .target sm_90a".
  std::optional<std::string> find_lack(Version version, Target target) const;
};

/// `since(78, 90)` is ISA 7.8 and sm_90.
constexpr Needs since(int version, int sm, Needs::Limit limit = Needs::Limit::None) {
  return {{version / 10, version % 10}, sm, limit};
}

std::string_view name_of(Op op);
std::string_view name_of(Mod mod);
std::string_view name_of(Space space);
std::optional<Mod> modifier_named(std::string_view name);
Needs needs_of(Mod mod);

constexpr bool is_video(Op op) { return op >= Op::Vabsdiff && op <= Op::Vsub4; }
constexpr bool is_tcgen05(Op op) { return op >= Op::Tcgen05Alloc && op <= Op::Tcgen05WaitSt; }
constexpr bool is_type(Mod mod) { return mod <= Mod::F64; }
/// A type, or a format that no register can be declared with, such as .e4m3 or .s4.
constexpr bool is_format(Mod mod) { return mod <= Mod::S16x2; }
constexpr bool is_shape(Mod mod) { return mod >= Mod::M8n8 && mod <= Mod::M64n256k256; }
/// Whether the meaning of a modifier depends on its place among the others of its group.
constexpr bool is_positional(Mod mod) { return mod <= Mod::Col; }
constexpr bool is_variant(Mod mod) { return mod >= Mod::Approx && mod <= Mod::To; }
constexpr Mod modifier_for(Type type) {
  if (is_fp8(type)) return type == Type::E4M3 ? Mod::E4m3 : Mod::E5m2;
  return static_cast<Mod>(type);
}
static_assert(modifier_for(Type::F64) == Mod::F64);
/// For an integer type of under 64 bits.
constexpr Type twice_as_wide(Type type) { return static_cast<Type>(static_cast<int>(type) + 1); }
constexpr Type untyped_of_size(int bytes) {
  return bytes == 1 ? Type::B8 : bytes == 2 ? Type::B16 : bytes == 4 ? Type::B32 : Type::B64;
}
Mod modifier_for(Space space);
std::optional<Space> space_of(Mod mod);
/// The bits in one value of a format: 4 for .s4, 16 for .e4m3x2. An fp6 takes a byte.
int bits_in(Mod format);
/// The format itself if is_type(), or else the smallest untyped one that holds it.
Type type_holding(Mod format);

/// A is m by k, B is k by n, and C and D are m by n. `.m8n8` has no k.
struct MatrixShape {
  int m = 0;
  int n = 0;
  int k = 0;
};
MatrixShape shape_of(Mod shape);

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
  /// The nth type or other format written, or Mod::None.
  Mod format(int n = 0) const;
  /// The type that holds the nth format, if there are that many.
  std::optional<Type> type(int n = 0) const;
  /// The nth state space written, or Generic.
  Space space(int n = 0) const;
  /// The same as it is spelt, which tells Mod::SharedCluster from Mod::Shared; or Mod::None.
  Mod space_modifier(int n = 0) const;
  /// The numbers in `.m16n8k16` and the like, or zeros.
  MatrixShape shape() const;
  /// The number in `.2d` and the like, or 0.
  int rank() const;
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

/// The longest opcode that a mnemonic begins with: "cp.async.wait_all" is not a "cp.async".
Op leading_opcode(std::string_view mnemonic);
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
  Pm,
  Pm64,
  ReservedSmemOffsetBegin,
  ReservedSmemOffsetEnd,
  ReservedSmemOffsetCap,
  ReservedSmemOffset,
  CurrentGraphExec,
};

struct SpecialInfo {
  std::string_view name;
  Type type = Type::U32;
  bool has_axes = false;  ///< is followed by .x, .y or .z
  Needs needs{};
  int count = 0;              ///< if not 0, the name is followed by a number below this
  std::string_view suffix{};  ///< follows that number
};

const SpecialInfo& info_of(Special special);

/// A special register with its axis or number.
struct SpecialName {
  Special special;
  int detail = 0;
};

/// Reads a name such as "%laneid" or "%envreg3"; one with axes is named without its axis.
std::optional<SpecialName> special_named(std::string_view name);

}  // namespace ptxgen::isa

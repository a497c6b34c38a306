#include "isa/vocabulary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>

namespace ptxgen::isa {
namespace {

constexpr std::string_view kOpcodes[] = {
#define PTXGEN_OPCODE(name, spelling) spelling,
#include "isa/opcodes.def"
#undef PTXGEN_OPCODE
};

struct ModifierInfo {
  std::string_view name;
  Needs needs;
};

constexpr ModifierInfo kModifiers[] = {
#define PTXGEN_MODIFIER(name, spelling, version, sm) {spelling, since(version, sm)},
#include "isa/modifiers.def"
#undef PTXGEN_MODIFIER
};

constexpr Needs kClusters = since(78, 90);

constexpr SpecialInfo kSpecials[] = {
    {"%tid", Type::U32, true},
    {"%ntid", Type::U32, true},
    {"%ctaid", Type::U32, true},
    {"%nctaid", Type::U32, true},
    {"%laneid"},
    {"%warpid"},
    {"%nwarpid"},
    {"%smid"},
    {"%nsmid"},
    {"%gridid", Type::U64},
    {"%lanemask_eq"},
    {"%lanemask_le"},
    {"%lanemask_lt"},
    {"%lanemask_ge"},
    {"%lanemask_gt"},
    {"%clock"},
    {"%clock_hi", Type::U32, false, since(50, 20)},
    {"%clock64", Type::U64},
    {"%globaltimer", Type::U64, false, since(31, 30)},
    {"%globaltimer_lo", Type::U32, false, since(31, 30)},
    {"%globaltimer_hi", Type::U32, false, since(31, 30)},
    {"%dynamic_smem_size", Type::U32, false, since(41, 20)},
    {"%total_smem_size", Type::U32, false, since(41, 20)},
    {"%aggr_smem_size", Type::U32, false, since(81, 90)},
    {"%clusterid", Type::U32, true, kClusters},
    {"%nclusterid", Type::U32, true, kClusters},
    {"%cluster_ctaid", Type::U32, true, kClusters},
    {"%cluster_nctaid", Type::U32, true, kClusters},
    {"%cluster_ctarank", Type::U32, false, kClusters},
    {"%cluster_nctarank", Type::U32, false, kClusters},
    {"%is_explicit_cluster", Type::Pred, false, kClusters},
    {"%envreg", Type::B32, false, {}, 32},
    {"%pm", Type::U32, false, {}, 8},
    {"%pm", Type::U64, false, since(40, 50), 8, "_64"},
    {"%reserved_smem_offset_begin", Type::B32, false, since(76, 80)},
    {"%reserved_smem_offset_end", Type::B32, false, since(76, 80)},
    {"%reserved_smem_offset_cap", Type::B32, false, since(76, 80)},
    {"%reserved_smem_offset_", Type::B32, false, since(76, 80), 2},
    {"%current_graph_exec", Type::U64, false, since(80, 50)},
};
static_assert(std::size(kSpecials) == static_cast<std::size_t>(Special::CurrentGraphExec) + 1);

/// The only targets that have what is under some limit.
struct Reserved {
  Needs::Limit limit;
  std::array<int, 4> sms;
  bool has_families;
  std::string_view names;
};

constexpr Reserved kReserved[] = {
    {Needs::Limit::Hopper, {90}, false, "sm_90a"},
    {Needs::Limit::TensorMemory,
     {100, 101, 103, 110},
     true,
     "sm_100a, sm_103a or sm_110a, or the same with 'f'"},
    {Needs::Limit::TensorMemoryExact, {100, 101, 103, 110}, false, "sm_100a, sm_103a or sm_110a"},
    {Needs::Limit::TensorIntegers, {100, 101, 110}, false, "sm_100a or sm_110a"},
    {Needs::Limit::Sm100Family, {100, 103}, true, "sm_100a or sm_103a, or the same with 'f'"},
    {Needs::Limit::Sm120Family, {120, 121}, true, "sm_120a or sm_121a, or the same with 'f'"},
};

/// A hash table from spellings to the enumerators before `End`, filled by the compiler.
template <auto End>
class Dictionary {
 public:
  using Word = decltype(End);

  template <class Spell>
  constexpr explicit Dictionary(Spell spell) {
    for (std::size_t i = 0; i < static_cast<std::size_t>(End); ++i) {
      std::size_t place = hash(spell(i));
      while (words_[place] != 0) place = (place + 1) % kSize;
      words_[place] = static_cast<u16>(i + 1);
    }
  }

  std::optional<Word> find(std::string_view name) const {
    for (std::size_t place = hash(name); words_[place] != 0; place = (place + 1) % kSize) {
      const auto word = static_cast<Word>(words_[place] - 1);
      if (name_of(word) == name) return word;
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t kSize = 4 * std::bit_ceil(static_cast<std::size_t>(End));

  static constexpr std::size_t hash(std::string_view name) {
    std::size_t sum = 0;
    for (const char c : name) sum = sum * 131 + static_cast<u8>(c);
    return sum % kSize;
  }

  std::array<u16, kSize> words_{};  ///< one more than the enumerator, or 0
};

constexpr Dictionary<Op::Unknown> kOpcodesByName([](std::size_t i) { return kOpcodes[i]; });
constexpr Dictionary<Mod::None> kModifiersByName([](std::size_t i) { return kModifiers[i].name; });

}  // namespace

void Needs::include(const Needs& other) {
  ptx = std::max(ptx, other.ptx);
  sm = std::max(sm, other.sm);
  limit = std::max(limit, other.limit);
}

Version Needs::version_on(Target target) const {
  // What sm_89 shares with sm_90 came to it later.
  return sm == 89 && target.sm == 89 ? std::max(ptx, Version{8, 1}) : ptx;
}

std::optional<std::string> Needs::find_lack(Version version, Target target) const {
  const bool has_suffix = target.reach != Target::Reach::Forward;
  for (const auto& [own, sms, has_families, names] : kReserved) {
    if (own != limit) continue;
    if (std::find(sms.begin(), sms.end(), target.sm) == sms.end() ||
        !(has_families ? has_suffix : target.reach == Target::Reach::Exact))
      return fmt::format("needs .target {}", names);
  }
  if (limit == Limit::Specific && !(has_suffix && target.sm >= sm))
    return fmt::format("needs .target sm_{}a, or a later one that ends in 'a' or 'f'", sm);
  if (limit == Limit::BeforeVolta && target.sm >= 70 && version >= Version{6, 4})
    return "needs .sync on sm_70 and later";
  if (limit == Limit::BeforeIsa3_2 && target.sm >= 20 && version >= Version{3, 2})
    return "needs a rounding modifier from .version 3.2 on";
  if (limit == Limit::BeforeIsa6_3 && version >= Version{6, 3})
    return "needs .aligned from .version 6.3 on";
  if (target.sm < sm) return fmt::format("needs .target sm_{}", sm);
  if (version < version_on(target))
    return fmt::format("needs .version {}", version_on(target).text());
  return std::nullopt;
}

std::string_view name_of(Op op) { return kOpcodes[static_cast<std::size_t>(op)]; }
std::string_view name_of(Mod mod) { return kModifiers[static_cast<std::size_t>(mod)].name; }
std::string_view name_of(Space space) {
  return space == Space::Generic ? "generic" : name_of(modifier_for(space));
}
std::optional<Mod> modifier_named(std::string_view name) { return kModifiersByName.find(name); }
Needs needs_of(Mod mod) { return kModifiers[static_cast<std::size_t>(mod)].needs; }

Mod modifier_for(Space space) {
  constexpr Mod kBySpace[] = {Mod::None,  Mod::Global, Mod::Shared,
                              Mod::Local, Mod::Const,  Mod::Param};
  return kBySpace[static_cast<std::size_t>(space)];
}

std::optional<Space> space_of(Mod mod) {
  switch (mod) {
    case Mod::Global: return Space::Global;
    case Mod::Shared:
    case Mod::SharedCta:
    case Mod::SharedCluster: return Space::Shared;
    case Mod::Local: return Space::Local;
    case Mod::Const: return Space::Const;
    case Mod::Param:
    case Mod::ParamEntry:
    case Mod::ParamFunc: return Space::Param;
    default: return std::nullopt;
  }
}

int bits_in(Mod format) {
  switch (format) {
    case Mod::B1: return 1;
    case Mod::U2:
    case Mod::S2: return 2;
    case Mod::U4:
    case Mod::S4:
    case Mod::E2m1: return 4;
    case Mod::E4m3:
    case Mod::E5m2:
    case Mod::E2m3:
    case Mod::E3m2:
    case Mod::Ue4m3:
    case Mod::Ue8m0:
    case Mod::E2m1x2: return 8;
    case Mod::E4m3x2:
    case Mod::E5m2x2:
    case Mod::E2m3x2:
    case Mod::E3m2x2:
    case Mod::Ue8m0x2: return 16;
    case Mod::U16x2:
    case Mod::S16x2: return 32;
    case Mod::F32x2: return 64;
    default: return 8 * size_of(static_cast<Type>(format));
  }
}

Type type_holding(Mod format) {
  return is_type(format) ? static_cast<Type>(format)
                         : untyped_of_size(ceil_div(bits_in(format), 8));
}

MatrixShape shape_of(Mod shape) {
  MatrixShape numbers;
  int* number = &numbers.m;
  for (const char c : name_of(shape).substr(1)) {
    if (c == 'n' || c == 'k') {
      number = c == 'n' ? &numbers.n : &numbers.k;
    } else {
      *number = 10 * *number + (c - '0');
    }
  }
  return numbers;
}

Modifiers::Modifiers(std::initializer_list<Mod> mods) {
  for (const Mod mod : mods) add(mod);
}

bool Modifiers::add(Mod mod) {
  if (size_ == kCapacity) return false;
  if (mod != Mod::None) mods_[size_++] = mod;
  return true;
}

bool Modifiers::has(Mod mod) const {
  const auto mods = all();
  return std::find(mods.begin(), mods.end(), mod) != mods.end();
}

Mod Modifiers::pick(std::initializer_list<Mod> choices) const {
  for (const Mod choice : choices) {
    if (has(choice)) return choice;
  }
  return Mod::None;
}

Mod Modifiers::format(int n) const {
  for (const Mod mod : all()) {
    if (is_format(mod) && n-- == 0) return mod;
  }
  return Mod::None;
}

std::optional<Type> Modifiers::type(int n) const {
  for (const Mod mod : all()) {
    if (is_format(mod) && n-- == 0)
      return is_type(mod) ? static_cast<Type>(mod) : type_holding(mod);
  }
  return std::nullopt;
}

Space Modifiers::space(int n) const { return space_of(space_modifier(n)).value_or(Space::Generic); }

Mod Modifiers::space_modifier(int n) const {
  for (const Mod mod : all()) {
    if (space_of(mod) && n-- == 0) return mod;
  }
  return Mod::None;
}

MatrixShape Modifiers::shape() const {
  for (const Mod mod : all()) {
    if (is_shape(mod)) return shape_of(mod);
  }
  return {};
}

int Modifiers::rank() const {
  const Mod mod = pick({Mod::Rank1, Mod::Rank2, Mod::Rank3, Mod::Rank4, Mod::Rank5});
  return mod == Mod::None ? 0 : static_cast<int>(mod) - static_cast<int>(Mod::Rank1) + 1;
}

int Modifiers::width() const {
  for (const Mod mod : all()) {
    if (mod >= Mod::V2 && mod <= Mod::V8)
      return 2 << (static_cast<int>(mod) - static_cast<int>(Mod::V2));
    if (mod >= Mod::X1 && mod <= Mod::X128)
      return 1 << (static_cast<int>(mod) - static_cast<int>(Mod::X1));
  }
  return 1;
}

Op leading_opcode(std::string_view mnemonic) {
  constexpr std::size_t kLongest =
      std::max_element(std::begin(kOpcodes), std::end(kOpcodes), [](auto a, auto b) {
        return a.size() < b.size();
      })->size();
  mnemonic = mnemonic.substr(0, kLongest + 1);
  while (true) {
    if (const std::optional<Op> op = kOpcodesByName.find(mnemonic)) return *op;
    const std::size_t dot = mnemonic.rfind('.');
    if (dot == std::string_view::npos) return Op::Unknown;
    mnemonic = mnemonic.substr(0, dot);
  }
}

std::optional<Mnemonic> read_mnemonic(std::string_view text) {
  Mnemonic mnemonic{leading_opcode(text), {}};
  if (mnemonic.op == Op::Unknown) return std::nullopt;
  text.remove_prefix(name_of(mnemonic.op).size());
  while (!text.empty()) {
    const std::string_view word = text.substr(1, text.find('.', 1) - 1);
    const std::optional<Mod> mod = modifier_named(word);
    if (!mod || !mnemonic.modifiers.add(*mod)) return std::nullopt;
    text.remove_prefix(1 + word.size());
  }
  return mnemonic;
}

void append_mnemonic(std::string& out, Op op, const Modifiers& modifiers) {
  out += name_of(op);
  for (const Mod mod : modifiers.all()) {
    out += '.';
    out += name_of(mod);
  }
}

const SpecialInfo& info_of(Special special) { return kSpecials[static_cast<std::size_t>(special)]; }

std::optional<SpecialName> special_named(std::string_view name) {
  for (const SpecialInfo& info : kSpecials) {
    if (!name.starts_with(info.name)) continue;
    SpecialName found{static_cast<Special>(&info - kSpecials)};
    std::string_view rest = name.substr(info.name.size());
    if (info.count != 0) {
      const auto [end, error] = std::from_chars(rest.begin(), rest.end(), found.detail);
      if (error != std::errc{} || found.detail >= info.count) continue;
      rest = {end, rest.end()};
    }
    if (rest == info.suffix) return found;
  }
  return std::nullopt;
}

}  // namespace ptxgen::isa

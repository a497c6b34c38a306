#include "isa/vocabulary.hpp"

#include <algorithm>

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
#define PTXGEN_MODIFIER(name, spelling, version, sm) \
  {spelling, {{(version) / 10, (version) % 10}, sm}},
#include "isa/modifiers.def"
#undef PTXGEN_MODIFIER
};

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
    {"%clock_hi"},
    {"%clock64", Type::U64},
    {"%globaltimer", Type::U64},
    {"%globaltimer_lo"},
    {"%globaltimer_hi"},
    {"%dynamic_smem_size"},
    {"%total_smem_size"},
    {"%aggr_smem_size"},
    {"%clusterid", Type::U32, true},
    {"%nclusterid", Type::U32, true},
    {"%cluster_ctaid", Type::U32, true},
    {"%cluster_nctaid", Type::U32, true},
    {"%cluster_ctarank"},
    {"%cluster_nctarank"},
    {"%is_explicit_cluster", Type::Pred},
    {"%envreg"},
};
static_assert(std::size(kSpecials) == static_cast<std::size_t>(Special::Envreg) + 1);

/// The enumerator whose row in `rows` has that name.
template <class Enum, class Rows>
std::optional<Enum> find_named(const Rows& rows, std::string_view name) {
  for (std::size_t i = 0; i < std::size(rows); ++i) {
    if (rows[i].name == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

/// The longest opcode that the text begins with: "cp.async.wait_all" is not a "cp.async".
Op leading_opcode(std::string_view text) {
  Op best = Op::Unknown;
  std::size_t longest = 0;
  for (std::size_t i = 0; i < std::size(kOpcodes); ++i) {
    const std::string_view name = kOpcodes[i];
    if (name.size() <= longest || !text.starts_with(name)) continue;
    if (text.size() > name.size() && text[name.size()] != '.') continue;
    best = static_cast<Op>(i);
    longest = name.size();
  }
  return best;
}

}  // namespace

void Needs::include(const Needs& other) {
  ptx = std::max(ptx, other.ptx);
  sm = std::max(sm, other.sm);
}

std::string_view name_of(Op op) { return kOpcodes[static_cast<std::size_t>(op)]; }
std::string_view name_of(Mod mod) { return kModifiers[static_cast<std::size_t>(mod)].name; }
std::string_view name_of(Space space) {
  return space == Space::Generic ? "generic" : name_of(modifier_for(space));
}
std::optional<Mod> modifier_named(std::string_view name) {
  return find_named<Mod>(kModifiers, name);
}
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
    case Mod::SharedCta: return Space::Shared;
    case Mod::Local: return Space::Local;
    case Mod::Const: return Space::Const;
    case Mod::Param: return Space::Param;
    default: return std::nullopt;
  }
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

std::optional<Type> Modifiers::type(int n) const {
  for (const Mod mod : all()) {
    if (is_type(mod) && n-- == 0) return static_cast<Type>(mod);
  }
  return std::nullopt;
}

Space Modifiers::space(int n) const {
  for (const Mod mod : all()) {
    if (const auto space = space_of(mod); space && n-- == 0) return *space;
  }
  return Space::Generic;
}

int Modifiers::width() const {
  for (const Mod mod : all()) {
    if (mod == Mod::V2 || mod == Mod::X2) return 2;
    if (mod == Mod::V4 || mod == Mod::X4) return 4;
  }
  return 1;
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
std::optional<Special> special_named(std::string_view name) {
  return find_named<Special>(kSpecials, name);
}

}  // namespace ptxgen::isa

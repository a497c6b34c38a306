// What ptxas takes although the table has no row or rule for it: instructions that the table leaves
// out, and forms that the manual does not define. None of it may be called a fault.
#include <algorithm>

#include "isa/faults.hpp"

namespace ptxgen::isa {
namespace {

using ir::Atom;
using Role = OperandRule::Role;

/// Words of real instructions that the table leaves out, and the first target to have them.
struct Outsiders {
  std::string_view words;
  int sm;
};

constexpr Outsiders kOutsideOpcodes[] = {
    {"tex tld4 txq istypep suld sust sured suq", 0},
    {"multimem", 90},
    {"tcgen05.shift", 100},
};

constexpr Outsiders kOutsideModifiers[] = {
    {"sp sp::ordered_metadata", 80},
    {"rs cp_mask tile::gather4 tile::scatter4 im2col::w im2col::w::128 swizzle_atomicity s2f6x2 "
     "e2m1x4 e2m3x4 e3m2x4 e4m3x4 e5m2x4 scaled::n2::ue8m0 m8n16 m16n16 m16n8 b8x16 b6x16_p32 "
     "b4x16_p64 ws ashift 4x256b",
     100},
};

std::optional<int> first_target_of(std::string_view word, std::span<const Outsiders> lists) {
  for (const Outsiders& list : lists) {
    const std::vector<std::string_view> words = split(list.words, ' ');
    if (std::find(words.begin(), words.end(), word) != words.end()) return list.sm;
  }
  return std::nullopt;
}

struct OutsideForm {
  Op op;
  std::string_view modifiers;  ///< as in a row
  int sm = 0;
};

constexpr OutsideForm kOutsideForms[] = {
    // Since Hopper.
    {Op::Add, "$round? .sat? .f32 .f16|.bf16", 100},
    {Op::Sub, "$round? .sat? .f32 .f16|.bf16", 100},
    {Op::Fma, "$round .sat? .f32 .f16|.bf16", 100},
    {Op::Tcgen05Ld,
     ".red .sync .aligned .32x32b|.16x32bx2 .x2|.x4|.x8|.x16|.x32|.x64|.x128 .min|.max .abs? .NaN? "
     ".f32|$word",
     101},
    {Op::StAsync, ".mmio? .release $scope .global? $stored", 100},
    {Op::RedAsync, ".mmio? .release $scope .global? .add $int", 100},
    // Not in the manual.
    {Op::Ld, ".global|$anyshared|.local|.const|$param? .nc? .v8 .b8|.u8|.s8|.b16|.u16|.s16"},
    {Op::St, ".global|$anyshared|.local? .v8 .b8|.u8|.s8|.b16|.u16|.s16"},
    {Op::Addc, ".sat .s32"},
    {Op::Addc, ".u16|.s16"},
    {Op::Subc, ".sat .s32"},
    {Op::Subc, ".u16|.s16"},
    {Op::Madc, ".lo|.hi .u16|.s16"},
    {Op::Fma, ".rz|.rm|.rp .oob? .relu? $bhalf", 80},
    {Op::Fma, ".rn .oob .sat $half", 90},
    {Op::Rcp, "$round .ftz .f64"},
    {Op::Cvt, "$round .ftz? .f32 .bf16", 80},
    {Op::Cvt, "$round .f64 .bf16", 90},
    {Op::Set, ".lo|.ls|.hi|.hs $logic? .f16|.bf16 $unsigned", 53},
    {Op::Set, "$floatorder $logic? .bf16 .bf16", 90},
    {Op::Mapa, ".shared::cluster? .s32|.s64", 90},
    {Op::Getctarank, ".shared::cluster? .s32|.s64", 90},
    {Op::Setmaxnreg, ".inc|.dec .sync .aligned .s32", 90},
    {Op::Prefetch, ".L2::evict_last|.L2::evict_normal", 80},
    {Op::StAsync, ".weak|.cluster? $shared $completes .v2|.v4? $stored", 90},
    {Op::RedAsync, ".relaxed .cluster .shared::cluster? $completes .add .s64", 90},
    {Op::WmmaLoadC, ".sync .aligned $layout .m8n8k32|.m8n8k128 .global|$shared? .f32", 75},
    {Op::WmmaStore, ".sync .aligned $layout .m8n8k32|.m8n8k128 .global|$shared? .f32", 75},
    {Op::WmmaMma,
     ".sync .aligned $layout $layout .m16n16k16|.m8n32k16|.m32n8k16 .s32 .s8|.u8 .s8|.u8 .u32 "
     ".satfinite?",
     72},
};

/// ptxas lets some modifiers be said twice, and wgmma's `.aligned` not at all.
Modifiers as_ptxas_reads(const Mnemonic& words) {
  Modifiers tidy;
  for (const Mod mod : words.modifiers.all()) {
    const bool may_repeat = mod == Mod::Sync || mod == Mod::Uni || mod == Mod::Sat ||
                            mod == Mod::Cc || mod == Mod::Approx || mod == Mod::Shiftamt;
    if (!may_repeat || !tidy.has(mod)) tidy.add(mod);
  }
  const bool is_wgmma = words.op >= Op::WgmmaCommit && words.op <= Op::WgmmaWait;
  if (is_wgmma && !tidy.has(Mod::Aligned)) tidy.add(Mod::Aligned);
  return tidy;
}

/// One untyped register makes a whole vector untyped, whatever else of its size is in it.
bool is_untyped_vector(std::span<const Atom> atoms, const OperandRule& rule, Type want,
                       const ir::Function& function) {
  const auto untyped = std::find_if(atoms.begin(), atoms.end(), [&](const Atom& atom) {
    return atom.is_register() && is_untyped(function.type_of(atom));
  });
  if (untyped == atoms.end()) return false;
  const int bytes = size_of(function.type_of(*untyped));
  if (rule.may_be_wider ? bytes < size_of(want) : bytes != size_of(want)) return false;
  const auto has_that_size = [bytes](Type type) {
    return (type == Type::Pred ? 4 : size_of(type)) == bytes;
  };
  return std::all_of(atoms.begin(), atoms.end(), [&](const Atom& atom) {
    if (atom.is_register()) return has_that_size(function.type_of(atom));
    if (atom.kind == Atom::Kind::Special)
      return has_that_size(info_of(static_cast<Special>(atom.index)).type);
    return rule.is_written() ? atom.kind == Atom::Kind::Sink
                             : atom.is_literal() || atom.is_symbol();
  });
}

bool tolerates_register(const ir::Instruction& instruction, const OperandRule& rule, Type have,
                        Type want) {
  const Op op = instruction.op();
  if (rule.role == Role::Address)
    return (is_integer(have) || is_untyped(have)) && size_of(have) < 4;
  if (op == Op::Fns) return rule.role == Role::In && size_of(have) == 4;
  if (op == Op::Set && want == Type::BF16) return size_of(have) == 2 && is_integer(have);
  if (op == Op::Set && want == Type::BF16x2 && rule.is_written())
    return have == Type::Pred || size_of(have) == 4;
  // Where a word is only bits to ptxas, a predicate will do.
  const bool is_fragment = rule.count <= OperandRule::kMatrixA || op == Op::Ldmatrix ||
                           op == Op::Stmatrix || op == Op::Movmatrix;
  if (have == Type::Pred)
    return is_fragment ? want == Type::B32
                       : (op == Op::Set || op == Op::Setp) && want == Type::BF16x2;
  // In a vector, integers pass for floats.
  if (rule.count != 0 && instruction.modifiers.width() > 1 && is_integer(have) && is_float(want))
    return size_of(have) == size_of(want);
  if (is_fragment && want == Type::F64) return is_integer(have) && size_of(have) == 8;
  const bool packs_halves = op == Op::Cvt && instruction.modifiers.format(0) == Mod::F16x2 &&
                            instruction.modifiers.format(1) == Mod::F32;
  const bool may_be_wider = rule.may_be_wider || packs_halves || op == Op::CvtPack;
  // A pair of halves passes for an integer.
  if (have == Type::F16x2)
    return want == Type::Pred || register_fits(Type::U32, want, may_be_wider);
  return may_be_wider && (have == Type::B128 || register_fits(have, want, true));
}

bool tolerates(const ir::Instruction& instruction, const OperandRule& rule, const Atom& atom,
               Type want, const ir::Function& function) {
  const Op op = instruction.op();
  if (rule.role == Role::Literal)
    return atom.kind == Atom::Kind::Integer &&
           (op == Op::Lop3 || op == Op::CpAsyncWait || op == Op::CpAsyncBulkWait);
  if (atom.negated) return false;
  if (atom.is_register())
    return tolerates_register(instruction, rule, function.type_of(atom), want);
  if (atom.kind == Atom::Kind::Special) return rule.role == Role::Address;
  if (atom.kind == Atom::Kind::Sink) return rule.role == Role::Out && want == Type::TF32;
  return op == Op::Fns && rule.role == Role::In && atom.kind == Atom::Kind::Float32;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; start <= text.size(); start += pieces.back().size() + 1)
    pieces.push_back(text.substr(start, text.find(separator, start) - start));
  return pieces;
}

std::optional<int> first_target_of_opcode(std::string_view word) {
  return first_target_of(word, kOutsideOpcodes);
}

std::optional<int> first_target_of_modifier(std::string_view word) {
  return first_target_of(word, kOutsideModifiers);
}

std::vector<std::string_view> opcodes_outside_table() {
  std::vector<std::string_view> all;
  for (const Outsiders& list : kOutsideOpcodes) {
    for (const std::string_view opcode : split(list.words, ' ')) all.push_back(opcode);
  }
  return all;
}

std::optional<int> first_target_outside_table(const Mnemonic& words) {
  const Modifiers& modifiers = words.modifiers;
  if (const Modifiers tidy = as_ptxas_reads(words); tidy != modifiers) {
    if (const Form* form = find_form(words.op, tidy)) return form->needs.sm;
  }
  for (const OutsideForm& form : kOutsideForms) {
    if (form.op == words.op && modifiers_fit(compile_slots(form.modifiers), modifiers))
      return form.sm;
  }
  return std::nullopt;
}

bool is_tolerated(const ir::Instruction& instruction, std::size_t index,
                  const ir::Function& function) {
  const ir::Operand& operand = instruction.operands[index];
  const OperandRule& rule = instruction.form->operands[index];
  const Type want = operand_type(instruction, index);
  if (rule.role == Role::Address && !operand.elements.empty())
    return !operand.atom.is_literal() &&
           is_untyped_vector(operand.elements, {}, Type::S32, function);
  // A wide store may leave out some of its elements.
  if (is_32_byte_access(instruction.op(), instruction.modifiers) && rule.role == Role::In &&
      std::any_of(operand.elements.begin(), operand.elements.end(),
                  [](const Atom& atom) { return atom.kind == Atom::Kind::Sink; }))
    return true;
  if (operand.shape == ir::Operand::Shape::Vector && !rule.needs_register &&
      is_untyped_vector(operand.elements, rule, want, function))
    return true;
  const std::span<const Atom> atoms = operand.atoms();
  const auto is_like_first = [&](const Atom& atom) {
    return !atom.is_register() || !atoms[0].is_register() ||
           function.type_of(atom) == function.type_of(atoms[0]);
  };
  return std::all_of(atoms.begin(), atoms.end(), [&](const Atom& atom) {
    return is_like_first(atom) && tolerates(instruction, rule, atom, want, function);
  });
}

}  // namespace ptxgen::isa

// Gathers the rows of the instruction table, and compiles their patterns of modifiers.
#include "isa/table.hpp"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <stdexcept>

#include "isa/rows/rows.hpp"

namespace ptxgen::isa {
namespace {

// Lists of modifiers that many rows share. `$m64k16` and the like stand for wgmma's shapes.
constexpr std::pair<std::string_view, std::string_view> kLists[] = {
    {"$bits", ".b16|.b32|.b64"},
    {"$unsigned", ".u16|.u32|.u64"},
    {"$signed", ".s16|.s32|.s64"},
    {"$int", "$unsigned|$signed"},
    {"$anyint", "$int|.u8|.s8"},
    {"$carried", ".u32|.s32|.u64@43/20|.s64@43/20"},
    {"$word", ".u32|.s32"},
    {"$half", ".f16|.f16x2"},
    {"$bhalf", ".bf16|.bf16x2"},
    {"$fp8", ".e4m3|.e5m2"},
    {"$narrow", "$fp8|.e2m1|.e2m3|.e3m2"},
    {"$stored", "$bits|.b8|.b128|$anyint|.f32|.f64"},
    {"$truth", ".u32|.s32|.f32|.f16@42/53|.bf16@78/90"},
    {"$round", ".rn|.rz|.rm|.rp"},
    {"$roundint", ".rni|.rzi|.rmi|.rpi"},
    {"$order", ".eq|.ne|.lt|.le|.gt|.ge"},
    {"$floatorder", "$order|.equ|.neu|.ltu|.leu|.gtu|.geu|.num|.nan"},
    {"$logic", ".and|.or|.xor"},
    {"$shared", ".shared|.shared::cta"},
    {"$anyshared", "$shared|.shared::cluster"},
    {"$param", ".param|.param::entry|.param::func"},
    {"$window", ".global|$anyshared|.local|.const@31/0|.param@77/70|.param::entry@83/70"},
    {"$scope", ".cta|.cluster|.gpu|.sys"},
    {"$evict",
     ".L1::evict_normal|.L1::evict_unchanged|.L1::evict_first|.L1::evict_last|.L1::no_allocate"},
    {"$priority", ".L2::evict_normal|.L2::evict_unchanged|.L2::evict_first|.L2::evict_last"},
    {"$prefetch", ".L2::64B|.L2::128B|.L2::256B"},
    {"$atomic", ".relaxed|.acquire|.release|.acq_rel"},
    {"$completes", ".mbarrier::complete_tx::bytes"},
    {"$rank", ".1d|.2d|.3d|.4d|.5d"},
    {"$layout", ".row|.col"},
    {"$group", ".cta_group::1|.cta_group::2"},
};

/// Removes and returns the text before the next `separator`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), piece.size() + 1));
  return piece;
}

int number_in(std::string_view digits) {
  int number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

void add_wgmma_shapes(Slot& slot, int k) {
  for (auto i = static_cast<std::size_t>(Mod::M64n8k8); is_shape(static_cast<Mod>(i)); ++i) {
    if (shape_of(static_cast<Mod>(i)).k == k) slot.choices.set(i);
  }
}

void add_choices(Slot& slot, std::string_view choices, const Needs& outer_floor) {
  while (!choices.empty()) {
    std::string_view rest = take_until(choices, '|');
    const std::string_view word = take_until(rest, '@');
    const int version = number_in(take_until(rest, '/'));
    Needs floor = since(version, number_in(rest));
    floor.include(outer_floor);
    if (constexpr std::string_view kShapes = "$m64k"; word.starts_with(kShapes)) {
      add_wgmma_shapes(slot, number_in(word.substr(kShapes.size())));
    } else if (word.starts_with('$')) {
      const auto* list = std::find_if(std::begin(kLists), std::end(kLists),
                                      [&](const auto& entry) { return entry.first == word; });
      if (list == std::end(kLists)) throw std::logic_error("no modifier list " + std::string(word));
      add_choices(slot, list->second, floor);
    } else {
      const Mod mod = modifier_named(word.substr(1)).value();
      slot.choices.set(static_cast<std::size_t>(mod));
      if (floor.ptx != Version{}) slot.floors.emplace_back(mod, floor);
    }
  }
}

std::vector<Form> gather_rows() {
  std::vector<Form> forms;
  forms.reserve(896);
  for (const auto add :
       {rows::add_arithmetic, rows::add_conversions, rows::add_video, rows::add_memory,
        rows::add_synchronisation, rows::add_matrices, rows::add_tcgen05})
    add({forms});
  return forms;
}

}  // namespace

rows::Rules rows::operator+(const Rules& first, const OperandRule& last) {
  Rules all(first.size() + 1, last);
  std::copy(first.begin(), first.end(), all.begin());
  return all;
}

void rows::Row::operator()(Op op, std::string_view modifiers, Rules operands, Needs needs,
                           Effect effects) const {
  forms.push_back({op, std::string(modifiers), std::move(operands), needs, effects});
}

std::span<const Form> all_forms() {
  static const std::vector<Form> forms = gather_rows();
  return forms;
}

std::span<const Form* const> forms_of(Op op) {
  static const auto by_opcode = [] {
    std::array<std::vector<const Form*>, static_cast<std::size_t>(Op::Unknown) + 1> index;
    for (const Form& form : all_forms()) index[static_cast<std::size_t>(form.op)].push_back(&form);
    return index;
  }();
  return by_opcode[static_cast<std::size_t>(op)];
}

std::vector<Slot> compile_slots(std::string_view modifiers) {
  std::vector<Slot> slots;
  while (!modifiers.empty()) {
    std::string_view choices = take_until(modifiers, ' ');
    Slot& slot = slots.emplace_back();
    slot.optional = choices.ends_with('?');
    if (slot.optional) choices.remove_suffix(1);
    add_choices(slot, choices, {});
  }
  return slots;
}

const std::vector<Slot>& slots_of(const Form& form) {
  // A kernel uses few of the rows, so each is compiled when first needed.
  struct Compiled {
    std::once_flag once;
    std::vector<Slot> slots;
  };
  static std::vector<Compiled> rows(all_forms().size());
  Compiled& row = rows[static_cast<std::size_t>(&form - all_forms().data())];
  std::call_once(row.once, [&] { row.slots = compile_slots(form.modifiers); });
  return row.slots;
}

}  // namespace ptxgen::isa

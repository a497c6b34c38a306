// The rows of the instruction table. matching.cpp looks instructions up in it.
#include "isa/table.hpp"

#include <algorithm>
#include <mutex>
#include <stdexcept>

namespace ptxgen::isa {
namespace {

// Lists of modifiers that many rows share.
constexpr std::pair<std::string_view, std::string_view> kLists[] = {
    {"$bits", ".b16|.b32|.b64"},
    {"$unsigned", ".u16|.u32|.u64"},
    {"$signed", ".s16|.s32|.s64"},
    {"$int", "$unsigned|$signed"},
    {"$anyint", "$int|.u8|.s8"},
    {"$half", ".f16|.f16x2"},
    {"$bhalf", ".bf16|.bf16x2"},
    {"$stored", "$bits|.b8|$anyint|.f32|.f64"},
    {"$round", ".rn|.rz|.rm|.rp"},
    {"$roundint", ".rni|.rzi|.rmi|.rpi"},
    {"$order", ".eq|.ne|.lt|.le|.gt|.ge"},
    {"$floatorder", "$order|.equ|.neu|.ltu|.leu|.gtu|.geu|.num|.nan"},
    {"$logic", ".and|.or|.xor"},
    {"$shared", ".shared|.shared::cta"},
    {"$writable", ".global|$shared|.local|.param"},
    {"$scope", ".cta|.cluster|.gpu|.sys"},
    {"$evict",
     ".L1::evict_normal|.L1::evict_unchanged|.L1::evict_first|.L1::evict_last|.L1::no_allocate"},
    {"$prefetch", ".L2::64B|.L2::128B|.L2::256B"},
    {"$atomic", ".relaxed|.acquire|.release|.acq_rel"},
};

using enum Type;
using Role = OperandRule::Role;
using Rules = std::vector<OperandRule>;

constexpr TypeRule T = TypeRule::From::First;
constexpr TypeRule Source = TypeRule::From::Second;
constexpr TypeRule Wide = TypeRule::From::TwiceFirst;
constexpr int kPerModifier = OperandRule::kPerModifier;
constexpr int kParts = OperandRule::kParts;

constexpr OperandRule out(TypeRule type, int count = 0) { return {Role::Out, type, count}; }
constexpr OperandRule in(TypeRule type, int count = 0) { return {Role::In, type, count}; }
constexpr OperandRule literal() { return {Role::Literal, U32}; }
constexpr OperandRule address() { return {Role::Address, U64}; }
constexpr OperandRule label() { return {Role::Label, U32}; }

constexpr OperandRule with(OperandRule rule, bool OperandRule::*flag) {
  rule.*flag = true;
  return rule;
}
constexpr OperandRule optional(OperandRule rule) { return with(rule, &OperandRule::optional); }
constexpr OperandRule wider(OperandRule rule) { return with(rule, &OperandRule::may_be_wider); }
constexpr OperandRule symbolic(OperandRule rule) { return with(rule, &OperandRule::may_be_symbol); }
constexpr OperandRule paired(OperandRule rule) { return with(rule, &OperandRule::takes_predicate); }

/// `since(78, 90)` is ISA 7.8 and sm_90.
constexpr Needs since(int version, int sm) { return {{version / 10, version % 10}, sm}; }

Rules unary() { return {out(T), in(T)}; }
Rules binary() { return {out(T), in(T), in(T)}; }
Rules ternary() { return {out(T), in(T), in(T), in(T)}; }

class Table {
 public:
  Table() {
    forms_.reserve(256);
    integer_arithmetic();
    bit_operations();
    float_arithmetic();
    float_functions();
    comparisons();
    conversions();
    memory();
    atomics();
    synchronisation();
    matrices();
    control_flow();
  }

  const std::vector<Form>& forms() const { return forms_; }

 private:
  void row(Op op, std::string_view modifiers, Rules operands, Needs needs = {},
           Effect effects = Effect::None) {
    forms_.push_back({op, modifiers, std::move(operands), needs, effects});
  }

  void integer_arithmetic() {
    for (const Op op : {Op::Add, Op::Sub, Op::Div, Op::Rem, Op::Min, Op::Max})
      row(op, "$int", binary());
    for (const Op op : {Op::Add, Op::Sub}) row(op, ".sat .s32", binary());
    for (const Op op : {Op::Abs, Op::Neg}) row(op, "$signed", unary());
    row(Op::Mul, ".lo|.hi $int", binary());
    row(Op::Mul, ".wide .u16|.u32|.s16|.s32", {out(Wide), in(T), in(T)});
    row(Op::Mad, ".lo|.hi $int", ternary());
    row(Op::Mad, ".wide .u16|.u32|.s16|.s32", {out(Wide), in(T), in(T), in(Wide)});
  }

  void bit_operations() {
    for (const Op op : {Op::And, Op::Or, Op::Xor}) row(op, "$bits|.pred", binary());
    row(Op::Not, "$bits|.pred", unary());
    row(Op::Shl, "$bits", {out(T), in(T), in(U32)});
    row(Op::Shr, "$bits|$int", {out(T), in(T), in(U32)});
    row(Op::Shf, ".l|.r .clamp|.wrap .b32", {out(T), in(T), in(T), in(U32)}, since(31, 32));
    for (const Op op : {Op::Popc, Op::Clz}) row(op, ".b32|.b64", {out(U32), in(T)});
    row(Op::Brev, ".b32|.b64", unary());
    row(Op::Bfind, ".shiftamt? .u32|.u64|.s32|.s64", {out(U32), in(T)});
    row(Op::Bfe, ".u32|.u64|.s32|.s64", {out(T), in(T), in(U32), in(U32)});
    row(Op::Bfi, ".b32|.b64", {out(T), in(T), in(T), in(U32), in(U32)});
    row(Op::Bmsk, ".clamp|.wrap .b32", binary(), since(76, 70));
    row(Op::Lop3, ".b32", {out(T), in(T), in(T), in(T), literal()}, since(43, 50));
    row(Op::Prmt, ".b32", ternary());
  }

  void float_arithmetic() {
    for (const Op op : {Op::Add, Op::Sub, Op::Mul}) {
      row(op, "$round? .ftz? .sat? .f32", binary());
      row(op, "$round? .f64", binary());
      row(op, ".rn? .ftz? .sat? $half", binary(), since(42, 53));
      row(op, ".rn? $bhalf", binary(), since(78, 90));
    }
    for (const Op op : {Op::Fma, Op::Mad}) {
      row(op, "$round .ftz? .sat? .f32", ternary());
      row(op, "$round .f64", ternary());
    }
    row(Op::Fma, ".rn .ftz? .sat|.relu? $half", ternary(), since(42, 53));
    row(Op::Fma, ".rn .relu? $bhalf", ternary());
    row(Op::Div, "$round|.approx|.full .ftz? .f32", binary());
    row(Op::Div, "$round .f64", binary());
    for (const Op op : {Op::Min, Op::Max}) {
      row(op, ".ftz? .NaN? .f32", binary());
      row(op, ".f64", binary());
      row(op, ".ftz? .NaN? $half", binary(), since(70, 80));
      row(op, ".NaN? $bhalf", binary());
    }
    for (const Op op : {Op::Abs, Op::Neg}) {
      row(op, ".ftz? .f32", unary());
      row(op, ".f64|$bhalf", unary());
      row(op, ".ftz? $half", unary(), since(op == Op::Abs ? 65 : 60, 53));
    }
    row(Op::Copysign, ".f32|.f64", binary());
  }

  void float_functions() {
    for (const Op op : {Op::Rcp, Op::Sqrt}) {
      row(op, "$round|.approx .ftz? .f32", unary());
      row(op, "$round .f64", unary());
    }
    row(Op::Rcp, ".approx .ftz .f64", unary());
    row(Op::Rsqrt, ".approx .ftz? .f32|.f64", unary());
    for (const Op op : {Op::Sin, Op::Cos, Op::Lg2, Op::Ex2}) row(op, ".approx .ftz? .f32", unary());
    row(Op::Ex2, ".approx $half", unary(), since(70, 75));
    row(Op::Ex2, ".approx .ftz $bhalf", unary(), since(78, 90));
    row(Op::Tanh, ".approx .f32|$half", unary(), since(70, 75));
    row(Op::Tanh, ".approx $bhalf", unary(), since(78, 90));
  }

  void comparisons() {
    const Rules plain = {paired(out(Pred)), in(T), in(T)};
    row(Op::Setp, ".eq|.ne $bits", plain);
    row(Op::Setp, "$order $signed", plain);
    row(Op::Setp, "$order|.lo|.ls|.hi|.hs $unsigned", plain);
    row(Op::Setp, "$floatorder .ftz? .f32", plain);
    row(Op::Setp, "$floatorder .f64", plain);
    row(Op::Setp, "$floatorder .ftz? .f16", {out(Pred), in(T), in(T)}, since(42, 53));
    row(Op::Setp, "$floatorder .bf16", {out(Pred), in(T), in(T)}, since(78, 90));
    const Rules combined = {paired(out(Pred)), in(T), in(T), in(Pred)};
    row(Op::Setp, ".eq|.ne $logic $bits", combined);
    row(Op::Setp, "$order $logic $signed", combined);
    row(Op::Setp, "$order|.lo|.ls|.hi|.hs $logic $unsigned", combined);
    row(Op::Setp, "$floatorder $logic .ftz? .f32", combined);
    row(Op::Setp, "$floatorder $logic .f64", combined);
    row(Op::Selp, "$bits|$int|.f32|.f64", {out(T), in(T), in(T), in(Pred)});
  }

  void conversions() {
    row(Op::Mov, "$bits|$int", {out(T), symbolic(in(T))});
    row(Op::Mov, ".pred|.f32|.f64", {out(T), symbolic(in(T))});
    row(Op::Mov, "$bits", {out(T), in(T, kParts)});
    row(Op::Mov, "$bits", {out(T, kParts), in(T)});
    row(Op::Cvta, ".to? .global|$shared|.local|.const .u64", {out(T), symbolic(in(T))});
    row(Op::Cvta, ".to? .param .u64", {out(T), symbolic(in(T))}, since(77, 70));

    const Rules convert = {wider(out(T)), wider(in(Source))};
    row(Op::Cvt, ".sat? $anyint $anyint", {wider(out(T)), symbolic(wider(in(Source)))});
    row(Op::Cvt, "$roundint .ftz? .sat? $anyint .f32", convert);
    row(Op::Cvt, "$roundint .sat? $anyint .f16|.f64", convert);
    row(Op::Cvt, "$round .ftz? .sat? .f32 $anyint|.f64", convert);
    row(Op::Cvt, "$round .sat? .f16|.f64 $anyint", convert);
    row(Op::Cvt, "$round .ftz? .sat? .f16 .f32", convert);
    row(Op::Cvt, "$round .sat? .f16 .f64", convert);
    row(Op::Cvt, ".ftz? .sat? .f32 .f16", convert);
    row(Op::Cvt, ".ftz? .sat? .f64 .f32", convert);
    row(Op::Cvt, ".sat? .f64 .f16", convert);
    row(Op::Cvt, "$roundint? .ftz? .sat? .f32 .f32", convert);
    row(Op::Cvt, "$roundint? .sat? .f64 .f64", convert);
    row(Op::Cvt, "$roundint? .sat? .f16 .f16", convert);
    row(Op::Cvt, ".rn|.rz .relu? .f16|.bf16 .f32", {out(T), in(Source)});
    row(Op::Cvt, ".rn|.rz .relu? .f16x2|.bf16x2 .f32", {out(T), in(Source), in(Source)},
        since(70, 80));
    row(Op::Cvt, ".f32 .bf16", {out(T), in(Source)}, since(71, 80));
    row(Op::Cvt, ".rna .tf32 .f32", {out(T), in(Source)});
    row(Op::Cvt, ".rn|.rz .relu? .tf32 .f32", {out(T), in(Source)}, since(78, 90));
  }

  void memory() {
    const Rules load = {wider(out(T, kPerModifier)), address()};
    for (const std::string_view modifiers :
         {".weak? $writable|.const? .ca|.cg|.cs|.lu|.cv? .v2|.v4? $stored",
          ".weak? .global? .ca|.cg|.cs|.lu|.cv|$evict? $prefetch? .v2|.v4? $stored",
          ".global .ca|.cg|.cs|$evict? .nc $prefetch? .v2|.v4? $stored",
          ".volatile .global|$shared? .v2|.v4? $stored",
          ".relaxed|.acquire $scope .global|$shared? .v2|.v4? $stored"}) {
      row(Op::Ld, modifiers, load, {}, Effect::ReadsMemory);
    }
    const Rules store = {address(), wider(in(T, kPerModifier))};
    for (const std::string_view modifiers :
         {".weak? $writable? .wb|.cg|.cs|.wt? .v2|.v4? $stored",
          ".weak? .global? $evict .v2|.v4? $stored", ".volatile .global|$shared? .v2|.v4? $stored",
          ".relaxed|.release $scope .global|$shared? .v2|.v4? $stored"}) {
      row(Op::St, modifiers, store, {}, Effect::WritesMemory);
    }

    const Effect copies = Effect::ReadsMemory | Effect::WritesMemory | Effect::Asynchronous;
    row(Op::CpAsync, ".ca|.cg $shared .global $prefetch?",
        {address(), address(), literal(), optional(in(U32))}, since(70, 80), copies);
    row(Op::CpAsyncCommit, "", {}, since(70, 80), Effect::Asynchronous);
    row(Op::CpAsyncWait, "", {literal()}, since(70, 80), Effect::OrdersMemory);
    row(Op::CpAsyncWaitAll, "", {}, since(70, 80), Effect::OrdersMemory);
  }

  void atomics() {
    const Effect updates = Effect::ReadsMemory | Effect::WritesMemory;
    const Rules atom = {out(T), address(), in(T)};
    row(Op::Atom, "$atomic? $scope? .global|$shared? $logic|.exch .b32|.b64", atom, {}, updates);
    row(Op::Atom, "$atomic? $scope? .global|$shared? .add .u32|.s32|.u64|.f32|.f64", atom, {},
        updates);
    row(Op::Atom, "$atomic? $scope? .global|$shared? .min|.max .u32|.s32|.u64|.s64", atom, {},
        updates);
    row(Op::Atom, "$atomic? $scope? .global|$shared? .inc|.dec .u32", atom, {}, updates);
    row(Op::Atom, "$atomic? $scope? .global|$shared? .add .noftz $half", atom, since(63, 70),
        updates);
    row(Op::Atom, "$atomic? $scope? .global|$shared? .cas .b32|.b64",
        {out(T), address(), in(T), in(T)}, {}, updates);
    const Rules red = {address(), in(T)};
    row(Op::Red, ".relaxed|.release? $scope? .global|$shared? $logic .b32|.b64", red, {}, updates);
    row(Op::Red, ".relaxed|.release? $scope? .global|$shared? .add .u32|.s32|.u64|.f32|.f64", red,
        {}, updates);
    row(Op::Red, ".relaxed|.release? $scope? .global|$shared? .min|.max .u32|.s32|.u64|.s64", red,
        {}, updates);
    row(Op::Red, ".relaxed|.release? $scope? .global|$shared? .inc|.dec .u32", red, {}, updates);
    row(Op::Red, ".relaxed|.release? $scope? .global|$shared? .add .noftz $half", red,
        since(63, 70), updates);
    row(Op::Fence, ".sc|.acq_rel? $scope", {}, since(60, 70), Effect::OrdersMemory);
    row(Op::Membar, ".cta|.gl|.sys", {}, {}, Effect::OrdersMemory);
  }

  void synchronisation() {
    const Effect meets = Effect::WarpCollective;
    const Effect orders = meets | Effect::OrdersMemory;
    const Rules sync = {in(U32), optional(in(U32))};
    row(Op::Bar, ".sync", sync, {}, orders);
    row(Op::Bar, ".cta .sync", sync, since(78, 0), orders);
    row(Op::Bar, ".arrive", {in(U32), in(U32)}, {}, orders);
    row(Op::Barrier, ".sync .aligned?", sync, since(60, 30), orders);
    row(Op::Barrier, ".cta .sync .aligned?", sync, since(78, 30), orders);
    row(Op::Barrier, ".arrive .aligned?", {in(U32), in(U32)}, since(60, 30), orders);
    row(Op::BarWarp, ".sync", {in(B32)}, since(60, 30), orders);

    row(Op::Activemask, ".b32", {out(T)}, since(62, 30), meets);
    row(Op::Shfl, ".sync .up|.down|.bfly|.idx .b32", {paired(out(T)), in(T), in(T), in(T), in(B32)},
        since(60, 30), meets);
    row(Op::Vote, ".sync .all|.any|.uni .pred", {out(T), in(Pred), in(B32)}, since(60, 30), meets);
    row(Op::Vote, ".sync .ballot .b32", {out(T), in(Pred), in(B32)}, since(60, 30), meets);
    row(Op::Match, ".any .sync .b32|.b64", {out(B32), in(T), in(B32)}, since(60, 70), meets);
    row(Op::Redux, ".sync .add|.min|.max .u32|.s32", {out(T), in(T), in(B32)}, since(70, 80),
        meets);
    row(Op::Redux, ".sync $logic .b32", {out(T), in(T), in(B32)}, since(70, 80), meets);
  }

  void matrices() {
    const Effect meets = Effect::WarpCollective;
    row(Op::Ldmatrix, ".sync .aligned .m8n8 .x1|.x2|.x4 .trans? $shared? .b16",
        {out(B32, kPerModifier), address()}, since(65, 75), meets | Effect::ReadsMemory);
    const Rules deep = {out(F32, 4), in(B32, 4), in(B32, 2), in(F32, 4)};
    const Rules shallow = {out(F32, 4), in(B32, 2), in(B32, 1), in(F32, 4)};
    row(Op::Mma, ".sync .aligned .m16n8k16 .row .col .f32 .f16 .f16 .f32", deep, since(70, 80),
        meets);
    row(Op::Mma, ".sync .aligned .m16n8k16 .row .col .f32 .bf16 .bf16 .f32", deep, since(70, 80),
        meets);
    row(Op::Mma, ".sync .aligned .m16n8k8 .row .col .f32 .tf32 .tf32 .f32", deep, since(70, 80),
        meets);
    row(Op::Mma, ".sync .aligned .m16n8k8 .row .col .f32 .f16 .f16 .f32", shallow, since(65, 75),
        meets);
    row(Op::Mma, ".sync .aligned .m16n8k8 .row .col .f32 .bf16 .bf16 .f32", shallow, since(70, 80),
        meets);
  }

  void control_flow() {
    row(Op::Bra, ".uni?", {label()}, {}, Effect::ControlFlow);
    row(Op::Ret, ".uni?", {}, {}, Effect::ControlFlow);
    row(Op::Exit, "", {}, {}, Effect::ControlFlow);
    row(Op::Trap, "", {}, {}, Effect::ControlFlow);
  }

  std::vector<Form> forms_;
};

/// Removes and returns the text before the next `separator`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), piece.size() + 1));
  return piece;
}

void add_choices(Slot& slot, std::string_view choices) {
  while (!choices.empty()) {
    const std::string_view word = take_until(choices, '|');
    if (word.starts_with('$')) {
      const auto* list = std::find_if(std::begin(kLists), std::end(kLists),
                                      [&](const auto& entry) { return entry.first == word; });
      if (list == std::end(kLists)) throw std::logic_error("no modifier list " + std::string(word));
      add_choices(slot, list->second);
    } else {
      slot.choices.set(static_cast<std::size_t>(modifier_named(word.substr(1)).value()));
    }
  }
}

std::vector<Slot> compile(std::string_view pattern) {
  std::vector<Slot> slots;
  while (!pattern.empty()) {
    std::string_view choices = take_until(pattern, ' ');
    Slot& slot = slots.emplace_back();
    slot.optional = choices.ends_with('?');
    if (slot.optional) choices.remove_suffix(1);
    add_choices(slot, choices);
  }
  return slots;
}

}  // namespace

std::span<const Form> all_forms() {
  static const Table table;
  return table.forms();
}

const std::vector<Slot>& slots_of(const Form& form) {
  // A kernel uses few of the rows, so each is compiled when first needed.
  struct Compiled {
    std::once_flag once;
    std::vector<Slot> slots;
  };
  static std::vector<Compiled> rows(all_forms().size());
  Compiled& row = rows[static_cast<std::size_t>(&form - all_forms().data())];
  std::call_once(row.once, [&] { row.slots = compile(form.modifiers); });
  return row.slots;
}

}  // namespace ptxgen::isa

// Rows for barriers, fences, exchanges within a warp, and control flow.
#include "isa/rows/rows.hpp"

namespace ptxgen::isa::rows {
namespace {

using enum Purpose;

constexpr Effect kMeets = Effect::WarpCollective;
constexpr Effect kOrders = Effect::OrdersMemory;
constexpr OperandRule kMembers = in(U32, MemberMask);

void barriers(Row row) {
  const OperandRule id = in(U32, BarrierId, {0, 15, 1});
  const OperandRule threads = in(U32, Count, {0, std::numeric_limits<int>::max(), kWarpSize});
  for (const Op op : {Op::Bar, Op::Barrier}) {
    const auto barrier = [&](std::string_view kind, const Rules& operands) {
      row(op, std::string(".cta@78/0? ").append(kind).append(op == Op::Bar ? "" : " .aligned?"),
          operands, op == Op::Bar ? Needs{} : since(60, 30), kMeets | kOrders);
    };
    barrier(".sync", {id, optional(threads)});
    barrier(".arrive", {id, threads});
    for (const std::string_view kind : {".red .popc .u32", ".red .and|.or .pred"}) {
      barrier(kind, {out(T), id, in(Pred)});
      barrier(kind, {out(T), id, threads, in(Pred)});
    }
  }
  row(Op::BarWarp, ".sync", {kMembers}, since(60, 30), kMeets | kOrders);
  row(Op::BarrierClusterArrive, ".release@80/0|.relaxed@80/0? .aligned?", {}, since(78, 90),
      kMeets | kOrders);
  row(Op::BarrierClusterWait, ".acquire@80/0? .aligned?", {}, since(78, 90), kMeets | kOrders);
  row(Op::Griddepcontrol, ".launch_dependents|.wait", {}, since(78, 90), kOrders);
}

void fences(Row row) {
  row(Op::Membar, ".cta|.gl|.sys", {}, {}, kOrders);
  row(Op::Fence, ".sc|.acq_rel|.acquire|.release? $scope", {}, since(60, 70), kOrders);
  row(Op::Fence, ".mbarrier_init .release .cluster", {}, since(80, 90), kOrders);
  row(Op::MembarProxy, ".alias", {}, since(75, 60), kOrders);
  row(Op::FenceProxy, ".alias", {}, since(75, 70), kOrders);
  row(Op::FenceProxy, ".async .global|.shared::cta|.shared::cluster?", {}, since(80, 90), kOrders);
  row(Op::FenceProxy, ".tensormap::generic .release $scope", {}, since(83, 90), kOrders);
  row(Op::FenceProxy, ".tensormap::generic .acquire $scope",
      {address(TensorMap), literal({128, 128, 1}, Size)}, since(83, 90), kOrders);
  for (const std::string_view order : {".acquire .sync_restrict::shared::cluster .cluster",
                                       ".release .sync_restrict::shared::cta .cluster"}) {
    row(Op::Fence, order, {}, since(86, 90), kOrders);
    row(Op::FenceProxy, std::string(".async::generic ").append(order), {}, since(86, 90), kOrders);
  }
}

void mbarriers(Row row) {
  constexpr Effect kUpdates = Effect::ReadsMemory | Effect::WritesMemory;
  constexpr Needs kAmpere = since(70, 80);
  const OperandRule mbarrier = address(Mbarrier);
  const OperandRule count = in(U32, Count);
  row(Op::MbarrierInit, "$shared? .b64", {mbarrier, count}, kAmpere, Effect::WritesMemory);
  row(Op::MbarrierInval, "$shared? .b64", {mbarrier}, kAmpere, Effect::WritesMemory);
  for (const Op op : {Op::MbarrierExpectTx, Op::MbarrierCompleteTx})
    row(op, ".relaxed? .cta|.cluster? $anyshared? .b64", {mbarrier, count}, since(80, 90),
        kUpdates);
  for (const Op op : {Op::MbarrierArrive, Op::MbarrierArriveDrop}) {
    const std::string where =
        ".release@80/0|.relaxed@86/90? .cta|.cluster? $shared|.shared::cluster@80/0? .b64";
    const Rules arrive = {sinkable(out(U64)), mbarrier};
    row(op, where, arrive, kAmpere, kUpdates | kOrders);
    row(op, where, arrive + count, since(78, 90), kUpdates | kOrders);
    row(op, ".expect_tx " + where, arrive + count, since(80, 90), kUpdates | kOrders);
    row(op, ".noComplete .release@80/0? .cta? $shared? .b64", arrive + count, kAmpere,
        kUpdates | kOrders);
  }
  for (const bool by_parity : {false, true}) {
    const std::string where =
        std::string(by_parity ? ".parity " : "")
            .append(".acquire@80/0|.relaxed@86/90? .cta|.cluster? $shared? .b64");
    const Rules wait = {out(Pred), mbarrier, in(by_parity ? U32 : U64)};
    row(Op::MbarrierTestWait, where, wait, kAmpere, Effect::ReadsMemory | kOrders);
    row(Op::MbarrierTryWait, where, wait + optional(in(U32)), since(78, 90),
        Effect::ReadsMemory | kOrders);
  }
  row(Op::MbarrierPendingCount, ".b64", {out(U32), in(U64)}, kAmpere, Effect::Machine);
}

void exchanges(Row row) {
  const Rules shuffle = {paired(out(T)), in(T), in(T), in(T)};
  row(Op::Shfl, ".sync .up|.down|.bfly|.idx .b32", shuffle + kMembers, since(60, 30), kMeets);
  row(Op::Shfl, ".up|.down|.bfly|.idx .b32", shuffle, since(30, 30, Limit::BeforeVolta), kMeets);
  for (const std::string_view kind : {".all|.any|.uni .pred", ".ballot .b32"}) {
    row(Op::Vote, std::string(".sync ").append(kind), {out(T), in(Pred), kMembers}, since(60, 30),
        kMeets);
    row(Op::Vote, kind, {out(T), in(Pred)}, since(0, 0, Limit::BeforeVolta), kMeets);
  }
  row(Op::Activemask, ".b32", {out(T)}, since(62, 30), kMeets);
  row(Op::Match, ".any .sync .b32|.b64", {out(U32), in(T), kMembers}, since(60, 70), kMeets);
  row(Op::Match, ".all .sync .b32|.b64", {paired(sinkable(out(U32))), in(T), kMembers},
      since(60, 70), kMeets);
  row(Op::Redux, ".sync .add|.min|.max .u32|.s32", unary() + kMembers, since(70, 80), kMeets);
  row(Op::Redux, ".sync $logic .b32", unary() + kMembers, since(70, 80), kMeets);
  row(Op::Redux, ".sync .min|.max .abs? .NaN? .f32", unary() + kMembers,
      since(86, 100, Limit::Sm100Family), kMeets);
  row(Op::Elect, ".sync", {always_paired(sinkable(out(U32))), kMembers}, since(80, 90), kMeets);
}

void control_flow(Row row) {
  constexpr Effect kJumps = Effect::ControlFlow;
  const OperandRule targets{Role::Targets};
  row(Op::Bra, ".uni?", {{Role::Label, U32}}, {}, kJumps);
  row(Op::BrxIdx, ".uni?", {in(U32), targets}, since(60, 30), kJumps);
  row(Op::Ret, ".uni?", {}, {}, kJumps);
  for (const Op op : {Op::Exit, Op::Trap, Op::Brkpt}) row(op, "", {}, {}, kJumps);

  const OperandRule callee = symbolic(in(U64, Callee));
  const OperandRule arguments{Role::Arguments};
  for (const Rules& start : {Rules{callee}, Rules{{Role::Results}, callee}}) {
    row(Op::Call, ".uni?", start + optional(arguments) + optional(targets), {}, kJumps);
    row(Op::Call, ".uni?", start + targets, {}, kJumps);
  }
}

void launch_control(Row row) {
  constexpr Needs kBlackwell = since(86, 100);
  constexpr Effect kAnswers = Effect::WritesMemory | Effect::Asynchronous;
  const std::string request = ".async .shared::cta? $completes ";
  const Rules places = {address(Destination), address(Mbarrier)};
  row(Op::ClusterTryCancel, request + ".b128", places, kBlackwell, kAnswers);
  row(Op::ClusterTryCancel, request + ".multicast::cluster::all .b128", places,
      since(86, 100, Limit::Specific), kAnswers);
  const auto query = [&](std::string_view modifiers, int count) {
    row(Op::ClusterQueryCancel, modifiers, {out(T, count), in_register(in(Second))}, kBlackwell,
        Effect::Machine);
  };
  query(".is_canceled .pred .b128", 0);
  query(".get_first_ctaid .v4 .b32 .b128", kPerModifier);
  query(".get_first_ctaid::x|.get_first_ctaid::y|.get_first_ctaid::z .b32 .b128", 0);
}

void machine(Row row) {
  constexpr Needs kStack = since(73, 52);
  row(Op::Stacksave, ".u32|.u64", {out(T)}, kStack, Effect::Machine);
  row(Op::Stackrestore, ".u32|.u64", {in(T)}, kStack, Effect::Machine);
  row(Op::Alloca, ".u32|.u64", unary() + optional(literal()), kStack, Effect::Machine);
  row(Op::Setmaxnreg, ".inc|.dec .sync .aligned .u32", {literal({24, 256, 8})},
      since(80, 90, Limit::Specific), Effect::Machine | kMeets);
  row(Op::Nanosleep, ".u32", {in(T)}, since(62, 70), Effect::Hint);
  row(Op::Pmevent, "", {literal({0, 15, 1})}, {}, Effect::Hint);
  row(Op::Pmevent, ".mask", {literal({0, 0xFFFF, 1})}, since(30, 20), Effect::Hint);
}

}  // namespace

void add_synchronisation(Row row) {
  barriers(row);
  fences(row);
  mbarriers(row);
  exchanges(row);
  control_flow(row);
  launch_control(row);
  machine(row);
}

}  // namespace ptxgen::isa::rows

// Rows for loads, stores, atomic operations and asynchronous copies.
#include "isa/rows/rows.hpp"

namespace ptxgen::isa::rows {
namespace {

using enum Purpose;

constexpr Effect kUpdates = Effect::ReadsMemory | Effect::WritesMemory;
constexpr Effect kCopies = kUpdates | Effect::Asynchronous;
constexpr Needs kHopper = since(80, 90);

/// Adds a row, and its twin that takes a cache policy.
void hinted(Row row, Op op, std::string_view modifiers, const Rules& operands, Needs needs,
            Effect effects) {
  row(op, modifiers, operands, needs, effects);
  row(op, std::string(modifiers).append(" .L2::cache_hint"), operands + in(U64, CachePolicy), needs,
      effects);
}

void loads(Row row) {
  const Rules load = {wider(out(T, kPerModifier)), address(Source)};
  for (const std::string_view modifiers :
       {".weak? .global? .ca|.cg|.cs|.lu|.cv|$evict? $prefetch? .v2|.v4? $stored",
        ".global .ca|.cg|.cs|$evict? .nc $prefetch? .v2|.v4? $stored",
        ".relaxed|.acquire $scope .global? $evict? $prefetch? .v2|.v4? $stored"}) {
    hinted(row, Op::Ld, modifiers, load, {}, Effect::ReadsMemory);
  }
  for (const std::string_view modifiers :
       {".weak? $anyshared|.local|.const|$param .ca|.cg|.cs|.lu|.cv? .v2|.v4? $stored",
        ".volatile .global? $prefetch? .v2|.v4? $stored", ".volatile $anyshared .v2|.v4? $stored",
        ".relaxed|.acquire $scope $anyshared .v2|.v4? $stored",
        ".mmio .relaxed .sys .global? $stored"}) {
    row(Op::Ld, modifiers, load, {}, Effect::ReadsMemory);
  }
  row(Op::Ldu, ".global? .v2|.v4? $stored", load, {}, Effect::ReadsMemory);
}

void stores(Row row) {
  const Rules store = {address(Destination), wider(in(T, kPerModifier))};
  for (const std::string_view modifiers :
       {".weak? .global? .wb|.cg|.cs|.wt|$evict? .v2|.v4? $stored",
        ".relaxed|.release $scope .global? $evict? .v2|.v4? $stored"}) {
    hinted(row, Op::St, modifiers, store, {}, Effect::WritesMemory);
  }
  for (const std::string_view modifiers :
       {".weak? $anyshared|.local|.param|.param::func .wb|.cg|.cs|.wt? .v2|.v4? $stored",
        ".volatile .global|$anyshared? .v2|.v4? $stored",
        ".relaxed|.release $scope $anyshared .v2|.v4? $stored",
        ".mmio .relaxed .sys .global? $stored"}) {
    row(Op::St, modifiers, store, {}, Effect::WritesMemory);
  }
  row(Op::StAsync,
      ".weak|.cluster? .shared::cluster? $completes .v2|.v4? "
      ".b32|.b64|.u32|.u64|.s32|.s64|.f32|.f64",
      {address(Destination), in(T, kPerModifier), address(Mbarrier)}, since(81, 90),
      Effect::WritesMemory | Effect::Asynchronous);
}

/// Those of 32 bytes. The rows above have the rest of them, as `.v4` of 64 bits.
void wide_accesses(Row row) {
  const Rules load = {wider(out(T, kPerModifier)), address(Source)};
  const Rules store = {address(Destination), wider(in(T, kPerModifier))};
  const std::string priority = " .L2::evict_normal|.L2::evict_first|.L2::evict_last";
  const std::string words = " .v8 .b32|$word|.f32";
  for (const std::string& vector :
       {(priority + "?").append(words), priority + " .v4 .b64|.u64|.s64|.f64"}) {
    for (const char* start : {".weak? .global? .ca|.cg|.cs|.lu|.cv|$evict? $prefetch?",
                              ".global .ca|.cg|.cs|$evict? .nc $prefetch?",
                              ".relaxed|.acquire $scope .global? $evict? $prefetch?"})
      hinted(row, Op::Ld, start + vector, load, {}, Effect::ReadsMemory);
    for (const char* start :
         {".weak? .global? .wb|.cg|.cs|.wt|$evict?", ".relaxed|.release $scope .global? $evict?"})
      hinted(row, Op::St, start + vector, store, {}, Effect::WritesMemory);
  }
  row(Op::Ld, ".volatile .global? $prefetch?" + words, load, {}, Effect::ReadsMemory);
  row(Op::St, ".volatile .global?" + words, store, {}, Effect::WritesMemory);
  row(Op::StBulk, ".weak? .shared::cta?",
      {address(Destination), wider(in(U32, Size, {0, 1 << 24, 8})), literal({0, 0, 1})},
      since(86, 100), Effect::WritesMemory);
}

void caches(Row row) {
  const Rules line = {address(Other)};
  row(Op::Prefetch, ".global|.local? .L1|.L2", line, {}, Effect::Hint);
  row(Op::Prefetch, ".global .L2::evict_last|.L2::evict_normal", line, {}, Effect::Hint);
  row(Op::Prefetch, ".const|.param? .tensormap", line, kHopper, Effect::Hint);
  row(Op::Prefetchu, ".L1", line, {}, Effect::Hint);
  const OperandRule line_bytes = literal({128, 128, 1}, Size);
  row(Op::Applypriority, ".global? .L2::evict_normal", line + line_bytes, {}, Effect::Hint);
  row(Op::Discard, ".global? .L2", {address(Destination), line_bytes}, since(74, 80),
      Effect::WritesMemory);
  row(Op::Createpolicy, ".range .global? $priority .L2::evict_first|.L2::evict_unchanged? .b64",
      {out(T), address(Other), in(U32), in(U32)}, {}, Effect::Hint);
  row(Op::Createpolicy, ".fractional $priority .L2::evict_first|.L2::evict_unchanged? .b64",
      {out(T), optional(in(F32))}, {}, Effect::Hint);
  row(Op::Createpolicy, ".cvt .L2 .b64", unary(), since(74, 80), Effect::Hint);
}

void atomics(Row row) {
  for (const Op op : {Op::Atom, Op::Red}) {
    const bool returns = op == Op::Atom;
    const std::string order =
        returns ? "$atomic? $scope@50/60? " : ".relaxed|.release? $scope@50/60? ";
    const auto operands = [&](int count) {
      return returns ? Rules{sinkable(out(T, count)), address(Updated), in(T, count)}
                     : Rules{address(Updated), in(T, count)};
    };
    const auto scalar = [&](std::string_view operation) {
      hinted(row, op, (order + ".global? ").append(operation), operands(0), {}, kUpdates);
      row(op, (order + "$anyshared ").append(operation), operands(0), {}, kUpdates);
    };
    scalar("$logic .b32|.b64@31/32");
    scalar(".add .u32|.s32|.u64|.f32|.f64@50/60");
    scalar(".min|.max .u32|.s32|.u64@31/32|.s64@31/32");
    scalar(".inc|.dec .u32");
    scalar(".add .noftz .f16@63/70|.f16x2@62/60|$bhalf@78/90");
    if (returns) {
      scalar(".exch .b32|.b64|.b128@83/90");
      row(op, order + ".global|$anyshared? .cas .b16@63/70|.b32|.b64|.b128@83/90",
          operands(0) + in(T), {}, kUpdates);
    }
    for (const std::string_view operation :
         {".add .v2|.v4 .f32", ".add|.min|.max .noftz .v2|.v4|.v8 .f16|.bf16",
          ".add|.min|.max .noftz .v2|.v4 .f16x2|.bf16x2"}) {
      hinted(row, op, (order + ".global? ").append(operation), operands(kPerModifier),
             since(81, 90), kUpdates);
    }
  }
  for (const std::string_view operation :
       {".inc|.dec .u32", ".min|.max .u32|.s32", "$logic .b32", ".add .u32|.s32|.u64"}) {
    row(Op::RedAsync,
        std::string(".relaxed .cluster .shared::cluster? $completes ").append(operation),
        {address(Updated), in(T), address(Mbarrier)}, since(81, 90), kCopies);
  }
}

void small_copies(Row row) {
  constexpr std::string_view kModifiers = ".ca|.cg $shared .global $prefetch?";
  constexpr Needs kAmpere = since(70, 80);
  const Rules copy = {address(Destination), address(Source, 1), literal({4, 16, 4}, Size)};
  hinted(row, Op::CpAsync, kModifiers, copy, kAmpere, kCopies);
  hinted(row, Op::CpAsync, kModifiers, copy + in(U32, SourceSize, {0, 16, 1}), kAmpere, kCopies);
  hinted(row, Op::CpAsync, kModifiers, copy + in(Pred, IgnoreSource), since(75, 80), kCopies);
  row(Op::CpAsyncCommit, "", {}, kAmpere, Effect::Asynchronous);
  row(Op::CpAsyncWait, "", {literal(kNotNegative)}, kAmpere, Effect::OrdersMemory);
  row(Op::CpAsyncWaitAll, "", {}, kAmpere, Effect::OrdersMemory);
  row(Op::CpAsyncMbarrierArrive, ".noinc? $shared? .b64", {address(Mbarrier)}, kAmpere,
      kCopies | Effect::OrdersMemory);
}

void bulk_copies(Row row) {
  const OperandRule size = in(U32, Size, {0, std::numeric_limits<int>::max(), 16});
  const Rules out_of_shared = {address(Destination), address(Source, 1), size};
  const Rules into_shared = out_of_shared + address(Mbarrier);
  hinted(row, Op::CpAsyncBulk, ".shared::cluster|.shared::cta@86/0 .global $completes", into_shared,
         kHopper, kCopies);
  hinted(row, Op::CpAsyncBulk, ".shared::cluster .global $completes .multicast::cluster",
         into_shared + in(U16, CtaMask), kHopper, kCopies);
  row(Op::CpAsyncBulk, ".shared::cluster .shared::cta $completes", into_shared, kHopper, kCopies);
  hinted(row, Op::CpAsyncBulk, ".global .shared::cta .bulk_group", out_of_shared, kHopper, kCopies);
  hinted(row, Op::CpAsyncBulkPrefetch, ".L2 .global", {address(Other), size}, kHopper,
         Effect::Hint);
  row(Op::CpAsyncBulkCommit, "", {}, kHopper, Effect::Asynchronous);
  row(Op::CpAsyncBulkWait, ".read?", {literal(kNotNegative)}, kHopper, Effect::OrdersMemory);

  const Rules reduce = {address(Updated), address(Source, 1), size};
  for (const std::string_view operation :
       {".inc|.dec .u32", ".min|.max .u32|.s32", "$logic .b32", ".add .u32|.s32|.u64"}) {
    row(Op::CpReduceAsyncBulk,
        std::string(".shared::cluster .shared::cta $completes ").append(operation),
        reduce + address(Mbarrier), kHopper, kCopies);
  }
  for (const std::string_view operation :
       {".inc|.dec .u32", ".min|.max .u32|.s32|.u64|.s64|.f16|.bf16", "$logic .b32|.b64",
        ".add .u32|.s32|.u64|.f32|.f64", ".add .noftz .f16|.bf16"}) {
    hinted(row, Op::CpReduceAsyncBulk,
           std::string(".global .shared::cta .bulk_group ").append(operation), reduce, kHopper,
           kCopies);
  }
}

void tensor_copies(Row row) {
  OperandRule tensor = address(TensorMap, OperandRule::kAlwaysGeneric);
  tensor.count = OperandRule::kPerRank;
  OperandRule offsets = in(U16, Im2colOffsets);
  offsets.count = OperandRule::kPerInnerRank;

  for (const bool is_im2col : {false, true}) {
    const std::string mode = is_im2col ? ".3d|.4d|.5d .im2col " : "$rank .tile? ";
    const auto with_offsets = [&](const Rules& rules) {
      return is_im2col ? rules + offsets : rules;
    };
    const Rules load = with_offsets({address(Destination), tensor, address(Mbarrier)});
    for (const auto& [group, needs] : {std::pair("", kHopper), {" $group", kTensorMemory}}) {
      hinted(row, Op::CpAsyncBulkTensor,
             mode + ".shared::cluster|.shared::cta@86/0 .global $completes" + group, load, needs,
             kCopies);
      hinted(row, Op::CpAsyncBulkTensor,
             mode + ".shared::cluster .global $completes .multicast::cluster" + group,
             load + in(U16, CtaMask), needs, kCopies);
    }
    hinted(row, Op::CpAsyncBulkPrefetchTensor, mode + ".L2 .global", with_offsets({tensor}),
           kHopper, Effect::Hint);

    const std::string store =
        std::string(is_im2col ? ".3d|.4d|.5d .im2col_no_offs" : "$rank .tile?")
            .append(" .global .shared::cta .bulk_group");
    hinted(row, Op::CpAsyncBulkTensor, store, {tensor, address(Source, 1)}, kHopper, kCopies);
    hinted(row, Op::CpReduceAsyncBulkTensor, store + " .add|.min|.max|.inc|.dec|$logic",
           {tensor, address(Source, 1)}, kHopper, kCopies);
  }
}

void tensor_maps(Row row) {
  const auto replace = [&](std::string_view field, const Rules& operands) {
    row(Op::TensormapReplace, std::string(".tile .global|.shared::cta? .b1024 ").append(field),
        operands, since(83, 90, Limit::Specific), Effect::WritesMemory);
  };
  const Rules map = {address(Destination)};
  const OperandRule dimension = literal({0, 4, 1});
  replace(".global_address .b64", map + in(T));
  replace(".rank .b32", map + in(T));
  replace(".box_dim|.global_dim|.element_stride .b32", map + dimension + in(T));
  replace(".global_stride .b64", map + dimension + in(T));
  replace(".elemtype|.interleave_layout|.swizzle_mode|.fill_mode .b32", map + literal({0, 15, 1}));
  row(Op::TensormapCpFenceproxy,
      ".global .shared::cta .tensormap::generic .release $scope .sync .aligned",
      {address(Destination), address(Source, 1), literal({128, 128, 1}, Size)}, since(83, 90),
      kUpdates | Effect::OrdersMemory | Effect::WarpCollective);
}

}  // namespace

void add_memory(Row row) {
  loads(row);
  stores(row);
  wide_accesses(row);
  caches(row);
  atomics(row);
  small_copies(row);
  bulk_copies(row);
  tensor_copies(row);
  tensor_maps(row);
}

}  // namespace ptxgen::isa::rows

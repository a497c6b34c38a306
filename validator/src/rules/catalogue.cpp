// What each rule means, with an example. A test lints both sides of every example.
#include <fmt/format.h>

#include <algorithm>
#include <ptxgen/error.hpp>
#include <ptxgen/validator/rules.hpp>

#include "rules/names.hpp"

namespace ptxgen {
namespace {

namespace rule = validator::rule;

struct Description {
  std::string_view name;
  Severity severity;
  std::string_view summary;
  std::string_view explanation;
  /// Lines that begin with `-` are only in the faulty example, and with `+` in the corrected one.
  /// Unless it has a `.version`, it is the body of kFrame.
  std::string_view example;
};

constexpr std::string_view kFrame = R"(.version 8.0
.target sm_90a
.address_size 64
.visible .entry example(.param .u64 data) .reqntid 128
{{
  .reg .pred %p;
  .reg .b32 %t, %own, %at, %x;
  .reg .b64 %data;
  .shared .align 16 .b32 tile[128];
  ld.param.u64 %data, [data];
  mov.u32 %t, %tid.x;
  mov.u32 %own, tile;
  mad.lo.u32 %own, %t, 4, %own;  // the address of tile[t]

{}  ret;
}}
)";

using enum Severity;

constexpr Description kDescriptions[] = {
    {rule::kSyntax, Error, "text that is not PTX",
     "Parsing resumes at the next statement, so one run shows every mistake. A function that has "
     "one is not analysed further.",
     R"(
- add.u32 %x, %t, 1
+ add.u32 %x, %t, 1;
)"},
    {rule::kUndeclaredName, Error, "a register, variable or label that is not declared",
     "The range %r<4> declares %r0 to %r3. A name declared within braces ends with them.", R"(
- add.u32 %y, %t, 1;
+ add.u32 %x, %t, 1;
)"},
    {rule::kInvalidOperand, Error, "an operand of the wrong type, shape or number",
     "A register must have the size of the instruction's type, and be of its kind or untyped.", R"(
- add.u64 %data, %data, %t;
+ mad.wide.u32 %data, %t, 1, %data;
)"},
    {rule::kInvalidInstruction, Error,
     "a misspelt instruction, or modifiers that do not go together",
     "An opcode or modifier that is one or two letters from a known one is taken for a slip.", R"(
- ld.shard.u32 %x, [%own];
+ ld.shared.u32 %x, [%own];
)"},
    {rule::kUnavailableInstruction, Error, "an instruction that the .target or .version lacks",
     "Raise the directive that the message names, or use an older instruction.", R"(
.version 7.0
-.target sm_75
+.target sm_80
.address_size 64
.visible .entry example()
{
  cp.async.wait_all;
  ret;
}
)"},
    {rule::kInvalidDeclaration, Error, "a directive or declaration that ptxas refuses",
     "This covers the module's header, variables, and the signatures of functions.", R"(
.version 8.0
.target sm_80
.address_size 64
-.shared .b32 counter = 0;
+.global .b32 counter = 0;
.visible .entry example() { ret; }
)"},
    {rule::kSharedMemoryLimit, Error, "more shared memory than the target allows",
     "Static arrays may take 48 KiB on most targets. Beyond that, use dynamic shared memory, which "
     "--shared adds to the count.",
     R"(
- .shared .b32 table[65536];
+ .shared .b32 table[4096];
  st.shared.u32 [table], 0;
)"},
    {rule::kMissingEntryPoint, Error, "a module with no .entry",
     "Nothing in it can be launched. Disable this rule for a library of device functions.", R"(
.version 8.0
.target sm_80
.address_size 64
-.visible .func example() { ret; }
+.visible .entry example() { ret; }
)"},
    {rule::kUninitializedRegister, Error, "a register read that no write reaches",
     "The value is followed through moves and selections, which compilers make of undefined "
     "values, to where it "
     "is used. A write on any one path, under any predicate, satisfies the rule.",
     R"(
+ mov.u32 %x, 0;
  st.shared.u32 [%own], %x;
)"},
    {rule::kSharedU64Address, Error, "a .shared access through a 64-bit register",
     "A .shared access takes an offset into the block's shared memory. A generic address, from "
     "cvta.shared or a pointer parameter, is an error there. A true offset in a 64-bit register "
     "works but wastes a register, and is a warning.",
     R"(
- cvta.shared.u64 %data, tile;
- ld.shared.u32 %x, [%data];
+ ld.shared.u32 %x, [tile];
)"},
    {rule::kWrongAddressSpace, Error, "an address of one state space used in another",
     "The address of a .shared, .local, .const or .param variable is an offset into that space. "
     "cvta makes a generic address of it, and cvta.to turns it back.",
     R"(
  mov.u64 %data, tile;
+ cvta.shared.u64 %data, %data;
  ld.u32 %x, [%data];
)"},
    {rule::kMissingBarrier, Error, "two threads touch the same shared memory with nothing between",
     "One of the two writes, and no block, named or warp barrier and no mbarrier orders them. The "
     "lanes of a warp race like any other threads, and neither a shuffle nor .volatile orders "
     "them, nor a .relaxed arrival or wait without a fence. Two atomics whose scopes reach each "
     "other, or two stores of the same value, are no race. A histogram such as "
     "bins[key]++ needs an atomic, since two threads may have the same key. In a cluster, a block "
     "must also outlast every access to its memory.",
     R"(
  st.shared.u32 [%own], %t;
+ bar.sync 0;
  ld.shared.u32 %x, [tile];
  red.global.add.u32 [%data], %x;
)"},
    {rule::kDivergentBarrier, Error, "a block barrier that only some live threads reach",
     "bar.sync without a thread count must be reached by the whole block at the same instruction. "
     "A thread may exit early instead, but not if it goes round the barrier and then uses shared "
     "memory, or if others then read what it never wrote. Nor may data that each thread loads for "
     "itself decide whether it comes: vote on it with bar.red (__syncthreads_or).",
     R"(
  setp.ge.u32 %p, %t, 64;
+ bar.sync 0;
  @%p bra rejoin;
- bar.sync 0;
  st.shared.u32 [%own], %t;
rejoin:
  bar.sync 0;
)"},
    {rule::kBarrierDeadlock, Error, "a barrier or mbarrier that can never complete",
     "Every live thread waits, and none can go on: a count is wrong, an arrival is missing, or the "
     "bytes that an mbarrier expects are not those that are copied. An arrival inside a loop is "
     "missing when the loop runs zero times.",
     R"(
  .shared .b64 ready;
  setp.eq.u32 %p, %t, 0;
- @%p mbarrier.init.shared.b64 [ready], 256;
+ @%p mbarrier.init.shared.b64 [ready], 128;
  bar.sync 0;
  mbarrier.arrive.shared.b64 _, [ready];
wait:
  mbarrier.try_wait.parity.shared.b64 %p, [ready], 0;
  @!%p bra wait;
)"},
    {rule::kMissingAsyncWait, Error, "asynchronous work whose memory or result is used too soon",
     "What cp.async, a bulk copy or wgmma writes may not be touched, and what it reads may not be "
     "overwritten, until a wait has covered it. That goes for wgmma's registers too. A block "
     "barrier is no such wait, and cp.async.bulk.wait_group.read frees only a store's source. Nor "
     "may a block exit before its bulk stores have read their source.",
     R"(
  mad.wide.u32 %data, %t, 4, %data;
  cp.async.ca.shared.global [%own], [%data], 4;
  cp.async.commit_group;
+ cp.async.wait_group 0;
  ld.shared.u32 %x, [%own];
  st.global.u32 [%data], %x;
)"},
    {rule::kMissingProxyFence, Error, "an ordinary access, then an asynchronous one, with no fence",
     "Bulk copies, TMA and wgmma reach memory through the async proxy, which barriers alone do not "
     "order with ld and st. They need fence.proxy.async to see an ordinary store, and to overwrite "
     "shared memory that an ordinary load has read. The fence must cover the state space. A "
     "tensor map that the kernel writes needs both halves of fence.proxy.tensormap.",
     R"(
  st.shared.u32 [%own], %t;
+ fence.proxy.async;
  bar.sync 0;
  setp.eq.u32 %p, %t, 0;
  @%p cp.async.bulk.global.shared::cta.bulk_group [%data], [tile], 512;
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
)"},
    {rule::kMissingWgmmaFence, Error, "wgmma uses registers with no wgmma.fence since their use",
     "wgmma.fence must come before a warpgroup's first wgmma, and between any other access to an "
     "accumulator or a fragment of A and the wgmma that uses it.",
     R"(
  .reg .f32 %d<4>;
  st.shared.u32 [%own], 0;
  fence.proxy.async;
  bar.sync 0;
  mov.u64 %data, tile;
  shr.u64 %data, %data, 4;
+ wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%d0, %d1, %d2, %d3}, %data, %data, 0, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
)"},
    {rule::kTensorMemoryAllocation, Error, "tensor memory is used while not allocated, or leaked",
     "A block may use only the columns that tcgen05.alloc has given it, and must free them all "
     "before it exits. With .cta_group::2, one warp of each block of the pair does both.",
     R"(
.version 8.6
.target sm_100a
.address_size 64
.visible .entry example() .reqntid 32
{
  .reg .b32 %columns;
  .shared .align 4 .b32 address;
  tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [address], 32;
  ld.shared.b32 %columns, [address];
+ tcgen05.dealloc.cta_group::1.sync.aligned.b32 %columns, 32;
  ret;
}
)"},
    {rule::kTensorMemoryLanes, Error, "a warp names another warp's lanes of tensor memory",
     "With tcgen05.ld and tcgen05.st, each warp of a warpgroup reaches only its own 32 of the 128 "
     "lanes. The lane is in the upper 16 bits of the address.",
     R"(
.version 8.6
.target sm_100a
.address_size 64
.visible .entry example() .reqntid 128
{
  .reg .pred %is_first;
  .reg .b32 %t, %lane, %columns, %own;
  .shared .align 4 .b32 address;
  mov.u32 %t, %tid.x;
  setp.lt.u32 %is_first, %t, 32;
  @%is_first tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [address], 32;
  bar.sync 0;
  ld.shared.b32 %columns, [address];
- mov.b32 %own, %columns;
+ and.b32 %lane, %t, 96;
+ mad.lo.u32 %own, %lane, 0x10000, %columns;
  tcgen05.st.sync.aligned.32x32b.x1.b32 [%own], {%t};
  tcgen05.wait::st.sync.aligned;
  bar.sync 0;
  @%is_first tcgen05.dealloc.cta_group::1.sync.aligned.b32 %columns, 32;
  ret;
}
)"},
    {rule::kRegisterBudget, Error, "setmaxnreg asks for more registers than the block has",
     "A block starts with what .maxnreg gives each thread, or else its share of 65,536. "
     "setmaxnreg.inc waits until other warps have given back enough, which may be for ever. ptxas "
     "does not add the numbers up.",
     R"(
.version 8.0
.target sm_90a
.address_size 64
.visible .entry example() .reqntid 384 .minnctapersm 1
{
  .reg .pred %is_producer;
  .reg .b32 %t;
  mov.u32 %t, %tid.x;
  setp.lt.u32 %is_producer, %t, 128;
  @%is_producer bra produce;
- setmaxnreg.inc.sync.aligned.u32 248;
+ setmaxnreg.inc.sync.aligned.u32 240;
  ret;
produce:
  setmaxnreg.dec.sync.aligned.u32 24;
  ret;
}
)"},
    {rule::kSharedOutOfBounds, Error, "a shared access provably outside its array",
     "An index that comes from a parameter or from data is the caller's business, and is not "
     "reported. Dynamic shared memory ends where --shared says, or else at the target's limit.",
     R"(
  setp.lt.u32 %p, %t, 127;
- ld.shared.u32 %x, [%own+4];
+ @%p ld.shared.u32 %x, [%own+4];
)"},
    {rule::kMisalignedAccess, Error, "an access provably not aligned to its size",
     "A vector must be aligned to its whole size. A global access is reported only if no value of "
     "the pointer could make all its uses aligned.",
     R"(
- mad.wide.u32 %data, %t, 12, %data;
+ mad.wide.u32 %data, %t, 8, %data;
  st.global.v2.u32 [%data], {%t, %t};
)"},
    {rule::kBankConflict, Note, "lanes of a warp queue for one bank of shared memory",
     "Words that are a multiple of 128 bytes apart share a bank, which serves one at a time. Pad "
     "the rows, or swizzle them.",
     R"(
  .shared .b32 rows[4224];
  mov.u32 %at, rows;
- mad.lo.u32 %at, %t, 128, %at;
+ mad.lo.u32 %at, %t, 132, %at;
  st.shared.u32 [%at], %t;
)"},
    {rule::kUncoalescedAccess, Note, "a global access that uses little of what it moves",
     "Global memory moves in 32-byte sectors. The note is for a warp that uses a quarter of them "
     "or less, although the cache may keep the rest for its next instructions.",
     R"(
- mad.wide.u32 %data, %t, 128, %data;
+ mad.wide.u32 %data, %t, 4, %data;
  st.global.u32 [%data], %t;
)"},
    {rule::kLocalMemory, Note, "a function that keeps data in local memory",
     "Local memory is as slow as global memory. Compilers put an array there when its index is not "
     "a constant.",
     R"(
- .local .b32 saved;
- st.local.u32 [saved], %t;
+ mov.u32 %x, %t;
)"},
    {rule::kUnknownInstruction, Note, "an instruction that the table lacks",
     "It may well be valid. Its results count as unknown data, and if it may synchronise, the "
     "simulation stops there.",
     R"(
- addc.sat.s32 %x, %t, %t;
+ add.sat.s32 %x, %t, %t;
)"},
    {rule::kIncompleteAnalysis, Note, "the simulation did not see all of a kernel",
     "It ran out of budget, met a call that it could not follow, or found no parameters that lead "
     "to some shared access or barrier. Silence about that code means nothing, so this note fails "
     "a run with --werror. Naming the block with --block often helps. To accept the gap, disable "
     "this rule.",
     R"(
  mov.u32 %x, 0;
again:
  add.u32 %x, %x, 1;
- setp.lt.u32 %p, %x, 1000000000;
+ setp.lt.u32 %p, %x, 10;
  @%p bra again;
  st.shared.u32 [%own], %x;
)"},
};

/// What only a run can show. A test runs both sides as one block, with 512 unwritten bytes of data.
constexpr Description kDescriptionsOfRuns[] = {
    {rule::kGlobalRace, Error, "two threads touch the same global memory with nothing between",
     "One of the two writes. Within a block a barrier orders them. Between blocks it takes a "
     "release and an acquire of one flag, each with a scope that reaches the other thread: "
     "st.release.gpu and ld.acquire.gpu, or relaxed atomics with a fence before the write and "
     "another after the read. Two atomics race if either scope is too narrow. A volatile load and "
     "store do not make an atomic update.",
     R"(
  st.global.u32 [%data], 0;
  bar.sync 0;
- ld.volatile.global.u32 %x, [%data];
- add.u32 %x, %x, 1;
- st.volatile.global.u32 [%data], %x;
+ red.global.add.u32 [%data], 1;
)"},
    {rule::kMissingGridWait, Error, "a dependent launch touches what an earlier kernel still uses",
     "With programmatic dependent launch, a kernel may start while earlier ones on its stream "
     "still "
     "run. Until griddepcontrol.wait, it may not read what they write, nor write what they read or "
     "write. A kernel that lets its dependents start before its own wait leaves them overlapping "
     "its predecessor too. The example is launched twice, as its own dependent.",
     R"(
+ griddepcontrol.wait;
  mad.wide.u32 %data, %t, 4, %data;
  st.global.u32 [%data], %t;
)"},
    {rule::kUninitializedMemory, Error, "a value that nothing has written is used",
     "Shared memory and new buffers hold no defined value. Loading one is harmless, until it "
     "reaches a store, an address or a branch. An mbarrier must be initialised before any use.",
     R"(
+ st.shared.u32 [%own], 0;
  ld.shared.u32 %x, [%own];
  mad.wide.u32 %data, %t, 4, %data;
  st.global.u32 [%data], %x;
)"},
    {rule::kOutOfBounds, Error, "an access outside its buffer",
     "Each global access must lie within one allocation, and each local, constant or parameter "
     "access within that memory.",
     R"(
  mad.wide.u32 %data, %t, 4, %data;
- st.global.u32 [%data+4], %t;
+ st.global.u32 [%data], %t;
)"},
    {rule::kUseAfterFree, Error, "an access to a freed buffer, or to a block that may have exited",
     "A buffer must outlive the kernels that use it. A block's shared memory ends with its last "
     "thread, so in a cluster it must wait for every access that others make to it. The example "
     "is launched as a cluster of two.",
     R"(
  mov.u32 %x, %cluster_ctarank;
  xor.b32 %x, %x, 1;
  mapa.shared::cluster.u32 %at, %own, %x;
  barrier.cluster.arrive;
  barrier.cluster.wait;
  st.shared::cluster.u32 [%at], %t;
+ barrier.cluster.arrive;
+ barrier.cluster.wait;
)"},
    {rule::kStackOverflow, Error, "recursion or alloca needs more than a thread's stack",
     "The interpreter gives each thread 64 KiB for these. A GPU's default is 1 KiB.", R"(
- alloca.u64 %data, 1000000;
+ alloca.u64 %data, 100;
)"},
    {rule::kStepLimit, Error, "a warp still loops after --max-steps instructions",
     "Either the loop never ends, or the limit is too low for this input.", R"(
  mov.u32 %x, 0;
again:
  add.u32 %x, %x, 2;
- setp.ne.u32 %p, %x, 9;
+ setp.lt.u32 %p, %x, 9;
  @%p bra again;
)"},
    {rule::kTrap, Error, "a thread ran trap or brkpt, or failed an assertion",
     "The kernel itself asked to stop. A failed assert gives its text, file and line.", R"(
- setp.ge.u32 %p, %t, 100;
+ setp.ge.u32 %p, %t, 128;
  @%p trap;
)"},
    {rule::kIllegalOperation, Error, "something else that PTX leaves undefined",
     "The message names it: a lane outside its own member mask, a count beyond an mbarrier's "
     "range, a bulk copy of an odd size, and the like.",
     R"(
  mov.u32 %x, 0xffffffff;
- shr.u32 %x, %x, 16;
  shfl.sync.idx.b32 %at, %t, 0, 31, %x;
)"},
};

/// One side of an example: that whose own lines begin with `mark`.
std::string side_of(std::string_view example, char mark) {
  const bool is_whole = example.find(".version") != std::string_view::npos;
  std::string text;
  for (example.remove_prefix(1); !example.empty();) {
    const std::string_view line = example.substr(0, example.find('\n') + 1);
    example.remove_prefix(line.size());
    if (line[0] == mark) {
      text += fmt::format("{}{}", line[1] == ' ' ? " " : "", line.substr(1));
    } else if (line[0] != '+' && line[0] != '-') {
      text += line;
    }
  }
  return is_whole ? text : fmt::format(kFrame, text);
}

}  // namespace

std::span<const Rule> all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    const auto add = [&](std::span<const Description> descriptions, bool needs_a_run) {
      for (const auto& [name, severity, summary, explanation, example] : descriptions) {
        all.push_back({name, severity, summary, explanation, side_of(example, '-'),
                       side_of(example, '+'), needs_a_run});
      }
    };
    add(kDescriptions, false);
    add(kDescriptionsOfRuns, true);
    return all;
  }();
  return rules;
}

const Rule& rule_named(std::string_view name) {
  for (const Rule& rule : all_rules()) {
    if (rule.name == name) return rule;
  }
  throw ArgumentError(fmt::format("there is no rule '{}'; ptx-lint --list-rules names them", name));
}

}  // namespace ptxgen

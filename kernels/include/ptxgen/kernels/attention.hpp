// O = softmax(scale × Q × Kᵀ) × V, without the scores ever reaching global memory.
// docs/kernels.md has the design.
#pragma once

#include <array>
#include <optional>
#include <ptxgen/kernel.hpp>
#include <ptxgen/tile/hook.hpp>
#include <ptxgen/tile/mma_atom.hpp>
#include <string>
#include <vector>

namespace ptxgen::kernels {

/// How the TMA kernel divides the scores.
struct TmaAttentionTiling {
  int rows = 0;    ///< queries for a block: 64 for each consumer, or in tensor memory, 128
  int keys = 0;    ///< in one step
  int blocks = 1;  ///< in a cluster; two share their tiles of K and V
  MmaAtom::Team team = MmaAtom::Team::Warpgroup;

  auto operator<=>(const TmaAttentionTiling&) const = default;
};

/// How attention is computed, apart from what it computes.
struct AttentionSchedule {
  bool few_queries = false;  ///< tiles suited to decoding
  bool splits = false;       ///< blocks share out the keys too
  /// If set, the kernel is the one that TMA feeds, with a block on each processor. It takes only
  /// calls with keys and a positive scale.
  std::optional<TmaAttentionTiling> tma{};
  int processors = 0;  ///< that either of those two keeps busy

  std::string name() const;
  auto operator<=>(const AttentionSchedule&) const = default;
};

// These take the sequence's rank in the batch, the query's head, and the query's and the key's
// positions in their sequence.

/// Takes a score too, first, after the scale and any softcap.
using ScoreMod = Hook<f32(f32, s32, s32, s32, s32)>;
/// Says whether the query sees the key.
using MaskMod = Hook<bool(s32, s32, s32, s32)>;

/// What is fixed when attention is generated. Lengths and strides are not.
struct AttentionSpec {
  Type type = Type::F32;  ///< F32, F16 or BF16
  int head_dim = 64;      ///< a multiple of 8, up to 256
  /// The last query lines up with the last key, and none sees a key after its own. A query that
  /// sees no key gives zeros.
  bool causal = false;
  /// If not 0, K and V are pools of pages of this many keys, reached through a block table.
  int page_size = 0;
  /// One of tilings(), for fit() to take in place of its own choice.
  std::string tiling{};
  int value_dim = 0;  ///< the head dimension of V and O, if it is not `head_dim`
  /// Has fit() choose so that a sequence's bits do not depend on the rest of its batch.
  bool batch_invariant = false;
  /// With both, they must have the same inputs.
  ScoreMod score_mod{};
  MaskMod mask_mod{};
  std::optional<Type> cache{};  ///< E4M3 or E5M2, if K and V have that type

  // fit() sets the rest from a call. Leave them to it: they may change in any release.
  int group = 1;  ///< query heads for each key-value head
  bool window = false;
  bool key_lengths = false;
  bool log_sum_exp = false;
  bool aligned = true;  ///< every row of Q, K, V and O begins at a multiple of 16 bytes
  bool packed = false;
  bool softcap = false;
  bool sinks = false;
  std::optional<Type> mask{};
  bool mask_pairs = false;  ///< two keys of the mask can be loaded at once
  AttentionSchedule schedule{};

  auto operator<=>(const AttentionSpec&) const = default;
};

/// A [batch, head, position, head_dim] array whose last axis is contiguous. Its strides count
/// elements, and are dense if not given. For a pool of pages, the first axis counts pages.
struct AttentionOperand {
  DeviceSpan data{};
  std::optional<std::array<s64, 3>> strides{};
};

/// A [batch, head, query, key] array. Of U8, it hides the keys at which it is 0. Of F32, F16 or
/// BF16, it is added to the scores.
struct AttentionMask {
  DeviceSpan data{};
  Type type = Type::U8;
  std::array<s64, 4> strides{};  ///< in elements; 0 repeats it along that axis
};

struct AttentionCall {
  AttentionOperand q{};
  AttentionOperand k{};
  AttentionOperand v{};
  AttentionOperand o{};  ///< must not overlap the others, or itself
  s64 batch = 1;
  s64 heads = 1;
  std::optional<s64> kv_heads{};  ///< divides `heads`; equal to it if not given
  s64 queries = 0;
  s64 keys = 0;                ///< with `key_lengths`, the most that a sequence may have
  std::optional<f32> scale{};  ///< 1/√head_dim if not given

  /// If not 0, a causal query sees only this many keys, its own among them.
  s64 window = 0;
  /// s32 [batch]: each sequence's keys, read when the kernel runs. One outside 0 to `keys` faults.
  DeviceSpan key_lengths{};
  /// s32 [batch, ceil(keys / page_size)]: each sequence's pages. Only the entries for keys that
  /// some query sees are read, and one that is not below `pages` faults.
  DeviceSpan block_table{};
  std::optional<s64> table_stride{};  ///< between its rows, if they are not dense
  s64 pages = 0;
  /// f32 [batch, heads, queries], written: the log of the sum of exp(score), or -∞ with no keys.
  DeviceSpan log_sum_exp{};

  /// If not 0, each score becomes softcap × tanh(score / softcap), after the scale.
  f32 softcap = 0;
  AttentionMask mask{};  ///< applied after that
  /// f32 [heads]: one more logit for each head, which has no value.
  DeviceSpan sinks{};
  /// s32 [batch + 1], from 0: where each sequence begins, if they lie end to end. The arrays then
  /// have a batch of 1, and `queries` and `keys` count all their positions. Queries past the last
  /// sequence see no key. Offsets that fall, or that pass the arrays, fault.
  DeviceSpan query_offsets{};
  DeviceSpan key_offsets{};
  std::vector<HookOperand> inputs{};  ///< of the hooks
};

/// The spec that suits a call on a device with that many processors. Unless it is given a target,
/// the spec suits them all.
AttentionSpec fit(AttentionSpec spec, const AttentionCall& call, int processors,
                  Target target = {});

/// The names of the tilings that can take a call, with fit()'s own choice first.
std::vector<std::string> tilings(const AttentionSpec& spec, const AttentionCall& call,
                                 int processors, Target target);
/// The name of the one that a fitted spec has.
std::string tiling_of(const AttentionSpec& spec);

/// Generates the kernel, whose entry is `flash_attention` or `flash_attention_causal`. Throws
/// ArgumentError.
Kernel attention(const AttentionSpec& spec, Target target);

Arguments arguments(const AttentionSpec& spec, const AttentionCall& call);

}  // namespace ptxgen::kernels

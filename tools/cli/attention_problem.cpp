#include <fmt/format.h>

#include <cmath>
#include <ptxgen/ops/tuning.hpp>
#include <tuple>

#include "cli/model_shapes.hpp"
#include "cli/problem.hpp"
#include "cli/tiling_names.hpp"
#include "stored_tilings.hpp"
#include "support/reference.hpp"

namespace ptxgen::tools {
namespace {

class AttentionProblem final : public TiledProblem {
 public:
  /// The shapes are [batch, heads, positions, head_dim], or the last two or three of those.
  AttentionProblem(const KernelOptions& options, Shape of_q, Shape of_k,
                   std::optional<s64> value_dim = {})
      : of_q_(std::move(of_q)),
        of_k_(std::move(of_k)),
        value_dim_(value_dim.value_or(of_q_.back())),
        has_mask_(options.tensors.contains("mask")),
        has_sinks_(options.tensors.contains("sinks")),
        spec_{options.dtype.value(), static_cast<int>(std::min<s64>(of_q_.back(), INT32_MAX)),
              options.attention.causal},
        call_{.batch = size(of_q_, 4),
              .heads = size(of_q_, 3),
              .kv_heads = size(of_k_, 3),
              .queries = size(of_q_, 2),
              .keys = size(of_k_, 2),
              .scale = options.attention.scale,
              .window = options.attention.window,
              .softcap = options.attention.softcap.value_or(0)} {
    // Each of these counts as given by its address alone.
    constexpr DeviceSpan kAligned{256};
    if (has_mask_ && call_.keys != 0) call_.mask = {kAligned, spec_.type, {0, 0, call_.keys, 1}};
    if (has_sinks_) call_.sinks = kAligned;
    if (value_dim_ != of_q_.back()) {
      if (value_dim_ == 0) throw ShapeError("attention: the rows of V are empty");
      spec_.value_dim = static_cast<int>(std::min<s64>(value_dim_, INT32_MAX));
    }
    spec_.batch_invariant = options.attention.batch_invariant;
    // With rows of no elements there is nothing to launch, and any kernel will do.
    if (spec_.head_dim == 0 && value_dim_ == 0)
      std::tie(spec_.head_dim, call_.batch) = std::pair(8, 0);
    spec_ = fit(spec_, call_, 1);
    confine(options.tiling);
  }

  std::vector<std::string> tilings(Target target, int processors) const override {
    return kernels::tilings(spec_, call_, processors, target);
  }
  std::string shape_class() const override { return ops::shape_class(spec_, call_); }
  void adopt_tuning(const Device& device) override {
    if (tiling_.empty()) confine(ops::fit_tuned(spec_, call_, device).tiling);
  }

  std::string name() const override {
    std::string text =
        fmt::format("attention {} {}x{}x{} heads={}x{}:{}", name_of(spec_.type), call_.queries,
                    call_.keys, spec_.head_dim, call_.batch, call_.heads, size(of_k_, 3));
    if (spec_.value_dim != 0) text += fmt::format(" values={}", value_dim_);
    if (spec_.causal) text += " causal";
    if (spec_.window) text += fmt::format(" window={}", call_.window);
    if (spec_.softcap) text += fmt::format(" softcap={}", call_.softcap);
    if (has_mask_) text += " mask";
    if (has_sinks_) text += " sinks";
    if (spec_.batch_invariant) text += " batch-invariant";
    return tiling_.empty() ? text : text + ' ' + tiling_;
  }

  Type type() const override { return spec_.type; }
  std::vector<Operand> inputs() const override {
    std::vector<Operand> all{{"q", of_q_, 2}, {"k", of_k_}, {"v", of_values(of_k_)}};
    if (has_mask_) all.push_back({"mask", {call_.queries, call_.keys}});
    if (has_sinks_) all.push_back({"sinks", {call_.heads}, 3, Type::F32});
    return all;
  }
  Operand output() const override { return {"o", of_values(of_q_)}; }

  double flops() const override {
    double pairs = 0;
    for (s64 query = 0; query < call_.queries; ++query)
      pairs += static_cast<double>(end_of_keys(query) - first_key(query));
    return 2 * pairs * static_cast<double>(call_.batch * call_.heads) *
           static_cast<double>(spec_.head_dim + value_dim_);
  }

  Kernel generate(Target target, int processors) const override {
    kernels::AttentionSpec spec = spec_;
    spec.tiling = tiling_;
    return kernels::attention(fit(spec, call_, processors_.value_or(processors), target), target);
  }

  Arguments arguments(const std::vector<DeviceSpan>& inputs,
                      const DeviceSpan& output) const override {
    kernels::AttentionCall call = call_;
    call.q.data = inputs[0];
    call.k.data = inputs[1];
    call.v.data = inputs[2];
    call.o.data = output;
    if (spec_.mask) call.mask.data = inputs[3];
    if (has_sinks_) call.sinks = inputs.back();
    return kernels::arguments(spec_, call);
  }

  std::vector<double> reference_rows(const std::vector<Array>& inputs,
                                     std::span<const std::size_t> rows) const override {
    const std::array values{inputs[0].values(), inputs[1].values(), inputs[2].values()};
    const auto width = static_cast<std::size_t>(spec_.head_dim);
    const double scale = call_.scale ? *call_.scale : 1 / std::sqrt(spec_.head_dim);
    const double cap = call_.softcap;
    const std::vector<double> mask = has_mask_ ? inputs[3].values() : std::vector<double>();
    const std::vector<double> sinks = has_sinks_ ? inputs.back().values() : std::vector<double>();
    std::vector<double> o;
    for (const std::size_t number : rows) {
      const auto row = static_cast<s64>(number);
      const s64 kv_head = row / call_.queries / spec_.group;
      const s64 query = row % call_.queries;
      const auto head_in = [&](const std::vector<double>& all, s64 cols) {
        return reference::Matrix{all.data() + kv_head * call_.keys * cols,
                                 static_cast<std::size_t>(cols), 1};
      };
      const auto logit = [&](double dot, std::size_t key) {
        const double score = cap != 0 ? cap * std::tanh(scale * dot / cap) : scale * dot;
        return has_mask_ ? score + mask[static_cast<std::size_t>(query * call_.keys) + key] : score;
      };
      const auto head = static_cast<std::size_t>(row / call_.queries % call_.heads);
      const std::vector<double> result = reference::attend(
          {&values[0][number * width], width}, head_in(values[1], spec_.head_dim),
          head_in(values[2], value_dim_), static_cast<std::size_t>(value_dim_), first_key(query),
          end_of_keys(query), logit, has_sinks_ ? sinks[head] : -HUGE_VAL);
      o.insert(o.end(), result.begin(), result.end());
    }
    return o;
  }

  Peer peer(const Device& /*device*/, const std::vector<Array>& /*inputs*/) const override {
    throw Unsupported("BLAS has no attention");
  }

 private:
  static s64 size(const Shape& shape, std::size_t from_end) {
    return from_end <= shape.size() ? shape[shape.size() - from_end] : 1;
  }
  Shape of_values(Shape shape) const {
    shape.back() = value_dim_;
    return shape;
  }
  s64 first_key(s64 query) const {
    return spec_.window ? std::max<s64>(end_of_keys(query) - call_.window, 0) : 0;
  }
  s64 end_of_keys(s64 query) const {
    return spec_.causal ? std::max<s64>(query + 1 + call_.keys - call_.queries, 0) : call_.keys;
  }

  Shape of_q_;
  Shape of_k_;
  s64 value_dim_;
  bool has_mask_;
  bool has_sinks_;
  kernels::AttentionSpec spec_;
  kernels::AttentionCall call_;
};

std::unique_ptr<Problem> from_options(const KernelOptions& options) {
  const Shape of_q{options.size("batch", 1), options.size("heads", 1), options.size("seq"),
                   options.size("head-dim")};
  return std::make_unique<AttentionProblem>(
      options, of_q,
      Shape{of_q[0], options.size("kv-heads", of_q[1]), options.size("seq-kv", of_q[2]), of_q[3]},
      options.size("value-dim", of_q[3]));
}

std::unique_ptr<Problem> from_files(const KernelOptions& options,
                                    const std::vector<FileShape>& files) {
  const bool has_mask = options.tensors.contains("mask");
  const bool has_sinks = options.tensors.contains("sinks");
  require_files(options, files,
                fmt::format("Q.npy K.npy V.npy{}{}", has_mask ? " MASK.npy" : "",
                            has_sinks ? " SINKS.npy" : ""));
  const Shape& q = files[0].shape;
  const Shape& k = files[1].shape;
  const auto require = [&](bool holds, std::string_view rule) {
    if (!holds) refuse_shapes(files[0], files[1], rule);
  };
  require(q.size() >= 2 && q.size() <= 4 && q.size() == k.size(),
          "both must be [batch, heads, seq, head_dim], or the same last 2 or 3 of those");
  require(q.back() == k.back(), "their head dimensions differ");
  require(q.size() < 4 || q[0] == k[0], "their batches differ");
  if (q.size() > 2) {
    const std::size_t heads = q.size() - 3;
    require(k[heads] == 0 ? q[heads] == 0 : q[heads] % k[heads] == 0,
            "the heads of K must divide those of Q");
  }
  const Shape& v = files[2].shape;
  if (v.size() != k.size() || !std::equal(k.begin(), k.end() - 1, v.begin()))
    refuse_shapes(files[1], files[2], "K and V must have the same shape, but for the last axis");
  if (const Shape scores{q[q.size() - 2], k[k.size() - 2]};
      has_mask && (files[3].shape != scores || !files[3].has_floats)) {
    refuse_shapes(files[0], files[3],
                  fmt::format("the mask must hold floats, with shape {}", text_of(scores)));
  }
  if (const Shape heads{q.size() > 2 ? q[q.size() - 3] : 1};
      has_sinks && files.back().shape != heads)
    refuse_shapes(files[0], files.back(),
                  fmt::format("the sinks must have shape {}", text_of(heads)));
  return std::make_unique<AttentionProblem>(options, q, k, v.back());
}

/// Adds each tiling of the TMA kernel, with more steps than stages. Types and groups take turns.
void add_tma(Problems& cases, Target target) {
  KernelOptions options;
  for (const s64 width : {40, 64, 80, 96, 128, 192, 256}) {
    for (const bool is_causal : {false, true}) {
      options.attention.causal = is_causal;
      const auto make = [&] {
        options.dtype = cases.size() % 2 == 0 ? Type::F16 : Type::BF16;
        return std::make_unique<AttentionProblem>(
            options, Shape{1, 2, 203, width}, Shape{1, cases.size() % 3 == 0 ? 1 : 2, 397, width});
      };
      for (const std::string& tiling : make()->tilings(target, 1)) {
        if (!is_fed_by_tma(tiling)) continue;
        auto problem = make();
        problem->confine(tiling, 2);
        cases.push_back(std::move(problem));
      }
    }
  }
}

/// Adds a window, a softcap, a mask and sinks, alone and all together, to a prefill and a decode.
void add_features(Problems& cases) {
  for (const unsigned features : {1U, 2U, 4U, 8U, 15U}) {
    for (const s64 queries : {137, 2}) {
      KernelOptions options;
      options.dtype = cases.size() % 3 == 0 ? Type::F16 : Type::BF16;
      options.attention.causal = (features & 1) != 0;
      options.attention.window = options.attention.causal ? 290 : 0;
      if ((features & 2) != 0) options.attention.softcap = 3;
      options.want("mask", (features & 4) != 0);
      options.want("sinks", (features & 8) != 0);
      const s64 width = features == 8 ? 192 : 64;
      cases.push_back(std::make_unique<AttentionProblem>(options, Shape{1, 2, queries, width},
                                                         Shape{1, 1, 390, width},
                                                         std::min<s64>(width, 128)));
    }
  }
}

Problems test_cases(Target target) {
  Problems cases;
  KernelOptions options;
  for (const Type type : {Type::F32, Type::F16, Type::BF16}) {
    options.dtype = type;
    for (const s64 width : {8, 64, 88, 128, 168, 256}) {
      // Many queries, a few with the keys split, and more queries than keys.
      for (const auto& [queries, keys] : {std::pair(137, 150), {3, 391}, {29, 21}}) {
        options.attention.causal = cases.size() % 4 != 1;
        const s64 group = cases.size() % 2 == 0 ? 1 : 2;
        cases.push_back(std::make_unique<AttentionProblem>(options, Shape{1, 2, queries, width},
                                                           Shape{1, 2 / group, keys, width}));
      }
    }
  }
  add_features(cases);
  add_tma(cases, target);
  return cases;
}

struct Lengths {
  s64 kv_heads;
  s64 queries;
  s64 keys;
};

/// Small calls on which a fitted spec fills the card in the same way as on `call`.
std::vector<Lengths> miniatures(const kernels::AttentionSpec& spec,
                                const kernels::AttentionCall& call, s64 processors) {
  // A full grid, in whose last round most blocks are idle.
  if (spec.schedule.tma &&
      ceil_div<s64>(call.queries, spec.schedule.tma->rows) * call.heads * call.batch > processors)
    return {{processors / spec.group + 2, 9, 21}};
  if (!spec.schedule.few_queries) return {{1, 137, 150}};
  if (!spec.schedule.splits) return {{2, 1, 150}};
  // The keys limit the splits of the first, and the card those of the second.
  return {{1, 1, 393}, {8, 1, 128 * (2 * processors / 8) + 9}};
}

Problems model_cases(const Card& card) {
  Problems cases;
  for (const auto& [given, call] : model_attentions()) {
    const kernels::AttentionSpec spec = fit(given, call, card.processors, card.target);
    KernelOptions options;
    options.dtype = spec.type;
    options.attention.causal = spec.causal;
    options.tiling = tiling_of(spec);
    for (const auto& [kv_heads, queries, keys] : miniatures(spec, call, card.processors)) {
      cases.push_back(std::make_unique<AttentionProblem>(
          options, Shape{1, kv_heads * spec.group, queries, spec.head_dim},
          Shape{1, kv_heads, keys, spec.head_dim}));
    }
  }
  return cases;
}

std::vector<KernelOptions> bench_cases(const KernelOptions& options, const Device& device) {
  std::vector<KernelOptions> cases;
  for (const s64 width : {64, 128}) {
    KernelOptions& one = cases.emplace_back(options);
    one.dtype = options.dtype.value_or(Type::BF16);
    one.sizes = {{"seq", device.is_gpu() ? 4096 : 1024},
                 {"head-dim", width},
                 {"heads", device.is_gpu() ? 32 : 2}};
  }
  KernelOptions decode = cases.back();
  decode.sizes = {{"seq", 1},
                  {"seq-kv", device.is_gpu() ? 32768 : 4096},
                  {"head-dim", 128},
                  {"heads", 32},
                  {"kv-heads", 8}};
  cases.push_back(decode);
  return cases;
}

}  // namespace

Family attention_family() {
  return {"attention",
          "softmax(scale x Q x K') x V: flash attention, causal or not, with grouped heads",
          "--seq --seq-kv --head-dim --value-dim --batch --heads --kv-heads --tiling " +
              flags_of<ops::declared::Attention>(),
          from_options,
          from_files,
          test_cases,
          model_cases,
          bench_cases};
}

}  // namespace ptxgen::tools

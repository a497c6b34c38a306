#include <fmt/format.h>

#include <cmath>
#include <ptxgen/ops/tuning.hpp>
#include <tuple>

#include "cli/model_shapes.hpp"
#include "cli/problem.hpp"
#include "stored_tilings.hpp"
#include "support/reference.hpp"

namespace ptxgen::tools {
namespace {

class AttentionProblem final : public TiledProblem {
 public:
  /// The shapes are [batch, heads, positions, head_dim], or the last two or three of those.
  AttentionProblem(const KernelOptions& options, Shape of_q, Shape of_k)
      : of_q_(std::move(of_q)),
        of_k_(std::move(of_k)),
        spec_{options.dtype.value(), static_cast<int>(std::min<s64>(of_q_.back(), INT32_MAX)),
              options.causal},
        call_{.batch = size(of_q_, 4),
              .heads = size(of_q_, 3),
              .kv_heads = size(of_k_, 3),
              .queries = size(of_q_, 2),
              .keys = size(of_k_, 2),
              .scale = options.scale} {
    // With rows of no elements there is nothing to launch, and any kernel will do.
    if (spec_.head_dim == 0) std::tie(spec_.head_dim, call_.batch) = std::pair(8, 0);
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
    return fmt::format("attention {} {}x{}x{} heads={}x{}:{}{}{}", name_of(spec_.type),
                       call_.queries, call_.keys, spec_.head_dim, call_.batch, call_.heads,
                       size(of_k_, 3), spec_.causal ? " causal" : "",
                       tiling_.empty() ? "" : ' ' + tiling_);
  }

  Type type() const override { return spec_.type; }
  std::vector<Operand> inputs() const override {
    return {{"q", of_q_, 2}, {"k", of_k_}, {"v", of_k_}};
  }
  Operand output() const override { return {"o", of_q_}; }

  double flops() const override {
    double pairs = 0;
    for (s64 query = 0; query < call_.queries; ++query)
      pairs += static_cast<double>(keys_seen_by(query));
    return 4 * pairs * static_cast<double>(call_.batch * call_.heads) * spec_.head_dim;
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
    return kernels::arguments(spec_, call);
  }

  std::vector<double> reference_rows(const std::vector<Array>& inputs,
                                     std::span<const std::size_t> rows) const override {
    const std::array values{inputs[0].values(), inputs[1].values(), inputs[2].values()};
    const auto width = static_cast<std::size_t>(spec_.head_dim);
    const double scale = call_.scale ? *call_.scale : 1 / std::sqrt(spec_.head_dim);
    std::vector<double> o;
    for (const std::size_t number : rows) {
      const auto row = static_cast<s64>(number);
      const s64 kv_head = row / call_.queries / spec_.group;
      const auto head_in = [&](const std::vector<double>& all) {
        return reference::Matrix{all.data() + kv_head * call_.keys * spec_.head_dim, width, 1};
      };
      const std::vector<double> result =
          reference::attend({&values[0][number * width], width}, head_in(values[1]),
                            head_in(values[2]), 0, keys_seen_by(row % call_.queries), scale)
              .first;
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
  s64 keys_seen_by(s64 query) const {
    return spec_.causal ? std::max<s64>(query + 1 + call_.keys - call_.queries, 0) : call_.keys;
  }

  Shape of_q_;
  Shape of_k_;
  kernels::AttentionSpec spec_;
  kernels::AttentionCall call_;
};

std::unique_ptr<Problem> from_options(const KernelOptions& options) {
  const Shape of_q{options.size("batch", 1), options.size("heads", 1), options.size("seq"),
                   options.size("head-dim")};
  return std::make_unique<AttentionProblem>(
      options, of_q,
      Shape{of_q[0], options.size("kv-heads", of_q[1]), options.size("seq-kv", of_q[2]), of_q[3]});
}

std::unique_ptr<Problem> from_files(const KernelOptions& options,
                                    const std::vector<FileShape>& files) {
  require_files(options, files, "Q.npy K.npy V.npy");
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
  if (files[2].shape != k) refuse_shapes(files[1], files[2], "K and V must have the same shape");
  return std::make_unique<AttentionProblem>(options, q, k);
}

/// Adds each tiling of the sm_90a kernel, with more steps than stages. Types and groups take turns.
void add_wgmma(Problems& cases, Target target) {
  KernelOptions options;
  for (const s64 width : {40, 64, 80, 96, 128, 192, 256}) {
    for (const bool is_causal : {false, true}) {
      options.causal = is_causal;
      const auto make = [&] {
        options.dtype = cases.size() % 2 == 0 ? Type::F16 : Type::BF16;
        return std::make_unique<AttentionProblem>(
            options, Shape{1, 2, 203, width}, Shape{1, cases.size() % 3 == 0 ? 1 : 2, 397, width});
      };
      for (const std::string& tiling : make()->tilings(target, 1)) {
        if (!tiling.starts_with("wgmma")) continue;
        auto problem = make();
        problem->confine(tiling, 2);
        cases.push_back(std::move(problem));
      }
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
        options.causal = cases.size() % 4 != 1;
        const s64 group = cases.size() % 2 == 0 ? 1 : 2;
        cases.push_back(std::make_unique<AttentionProblem>(options, Shape{1, 2, queries, width},
                                                           Shape{1, 2 / group, keys, width}));
      }
    }
  }
  add_wgmma(cases, target);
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
  if (spec.wgmma &&
      ceil_div<s64>(call.queries, spec.wgmma->rows) * call.heads * call.batch > processors)
    return {{processors / spec.group + 2, 9, 21}};
  if (!spec.few_queries) return {{1, 137, 150}};
  if (spec.split_for == 0) return {{2, 1, 150}};
  // The keys limit the splits of the first, and the card those of the second.
  return {{1, 1, 393}, {8, 1, 128 * (2 * processors / 8) + 9}};
}

Problems model_cases(const Card& card) {
  Problems cases;
  for (const auto& [given, call] : model_attentions()) {
    const kernels::AttentionSpec spec = fit(given, call, card.processors, card.target);
    KernelOptions options;
    options.dtype = spec.type;
    options.causal = spec.causal;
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
          "--seq --seq-kv --head-dim --batch --heads --kv-heads --causal --scale --tiling ",
          from_options,
          from_files,
          test_cases,
          model_cases,
          bench_cases};
}

}  // namespace ptxgen::tools

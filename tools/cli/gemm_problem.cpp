#include <fmt/format.h>

#include <cmath>
#include <ptxgen/ops/tuning.hpp>

#include "cli/blas.hpp"
#include "cli/model_shapes.hpp"
#include "cli/tiling_names.hpp"
#include "stored_tilings.hpp"
#include "support/reference.hpp"

namespace ptxgen::tools {
namespace {

using kernels::GemmCall;
using kernels::GemmSpec;
using kernels::GemmVariant;
using kernels::TileSize;

/// Dense operands. One without a batch axis, or with a batch of 1, serves the whole batch.
struct GemmShape {
  s64 m = 0;
  s64 n = 0;
  s64 k = 0;
  std::optional<s64> batch_of_a{};
  std::optional<s64> batch_of_b{};

  std::optional<s64> batch() const {
    return batch_of_a.value_or(1) != 1 || !batch_of_b ? batch_of_a : batch_of_b;
  }
};

Shape stacked(std::optional<s64> batch, s64 rows, s64 cols, bool is_transposed = false) {
  Shape shape{is_transposed ? cols : rows, is_transposed ? rows : cols};
  if (batch) shape.insert(shape.begin(), *batch);
  return shape;
}

class GemmProblem final : public TiledProblem {
 public:
  GemmProblem(const KernelOptions& options, const GemmShape& shape, f32 beta = 0)
      : spec_{.type = options.dtype.value(),
              .trans_a = options.trans_a,
              .trans_b = options.trans_b,
              .bias = options.tensors.contains("bias"),
              .activation = options.matmul.activation,
              .variant = options.variant,
              .residual = options.tensors.contains("residual") ? options.dtype : std::nullopt,
              .batch_invariant = options.matmul.batch_invariant},
        tile_(options.tile),
        shape_(shape),
        call_{.m = shape.m,
              .n = shape.n,
              .k = shape.k,
              .batch = shape.batch().value_or(1),
              .alpha = options.matmul.alpha,
              .beta = beta} {
    if (shape.batch_of_a.value_or(1) == 1) call_.a.batch_stride = 0;
    if (shape.batch_of_b.value_or(1) == 1) call_.b.batch_stride = 0;
    spec_ = fit(spec_, call_, 1);
    if (tile_ && !options.tiling.empty())
      throw ArgumentError("--tile and --tiling both choose the tiles, so give only one");
    confine(options.tiling);
  }

  std::vector<std::string> tilings(Target target, int processors) const override {
    return kernels::tilings(spec_, call_, processors, target);
  }
  std::string shape_class() const override { return ops::shape_class(spec_, call_); }
  void adopt_tuning(const Device& device) override {
    if (!tile_ && tiling_.empty()) confine(ops::fit_tuned(spec_, call_, device).tiling);
  }

  std::string name() const override {
    std::string text =
        fmt::format("gemm {} {}x{}x{}", name_of(spec_.type), call_.m, call_.n, call_.k);
    if (call_.batch != 1) text += fmt::format(" batch={}", call_.batch);
    text += fmt::format(" {}{}", spec_.trans_a ? 't' : 'n', spec_.trans_b ? 't' : 'n');
    if (spec_.variant != GemmVariant::Auto)
      text += spec_.variant == GemmVariant::Tiled ? " tiled" : " tensor-core";
    if (tile_)
      text += tile_ == TileSize::Small    ? " small"
              : tile_ == TileSize::Medium ? " medium"
                                          : " large";
    if (!tiling_.empty()) text += ' ' + tiling_;
    if (spec_.input_alignment != 16) text += fmt::format(" align={}", spec_.input_alignment);
    if (updates_in_place()) text += " beta";
    if (spec_.bias) text += " bias";
    if (spec_.activation != kernels::Activation::None)
      text += fmt::format(" {}", name_of(spec_.activation));
    if (spec_.residual) text += " residual";
    if (spec_.batch_invariant) text += " batch-invariant";
    return text;
  }

  Type type() const override { return spec_.type; }
  bool updates_in_place() const override { return call_.beta != 0; }
  Operand output() const override { return {"c", stacked(shape_.batch(), call_.m, call_.n)}; }

  std::vector<Operand> inputs() const override {
    // B is scaled so that the sums stay where the activations bend.
    std::vector<Operand> all{{"a", stacked(shape_.batch_of_a, call_.m, call_.k, spec_.trans_a)},
                             {"b", stacked(shape_.batch_of_b, call_.k, call_.n, spec_.trans_b),
                              1 / std::sqrt(static_cast<double>(call_.k) + 1)}};
    if (spec_.bias) all.push_back({"bias", {call_.n}});
    if (spec_.residual) all.push_back({"residual", output().shape});
    if (updates_in_place()) all.push_back(output());
    return all;
  }

  double flops() const override {
    return 2 * static_cast<double>(call_.m * call_.n) * static_cast<double>(call_.k * call_.batch);
  }

  Kernel generate(Target target, int processors) const override {
    GemmSpec spec = spec_;
    spec.tiling = tiling_;
    // The tile sizes are those of the kernels that suit every target.
    spec = fit(spec, call_, processors_.value_or(processors), tile_ ? Target{} : target);
    spec.schedule.tile = tile_.value_or(spec.schedule.tile);
    if (tile_) spec.schedule.vector_rows = 0;
    return kernels::gemm(spec, target);
  }

  Arguments arguments(const std::vector<DeviceSpan>& inputs,
                      const DeviceSpan& output) const override {
    GemmCall call = call_;
    call.a.data = inputs[0];
    call.b.data = inputs[1];
    call.c.data = output;
    if (spec_.bias) call.bias = inputs[2];
    if (spec_.residual) call.residual.data = inputs[residual_place()];
    return kernels::arguments(spec_, call);
  }

  std::vector<double> reference_rows(const std::vector<Array>& inputs,
                                     std::span<const std::size_t> rows) const override {
    const auto [m, n, k] =
        std::array{static_cast<std::size_t>(call_.m), static_cast<std::size_t>(call_.n),
                   static_cast<std::size_t>(call_.k)};
    const std::vector<double> a = inputs[0].values();
    const std::vector<double> b = inputs[1].values();
    const std::vector<double> bias = spec_.bias ? inputs[2].values() : std::vector<double>();
    const std::vector<double> old_c =
        updates_in_place() ? inputs.back().values() : std::vector<double>();
    const std::vector<double> residual =
        spec_.residual ? inputs[residual_place()].values() : std::vector<double>();
    std::vector<double> c;
    c.reserve(rows.size() * n);
    while (!rows.empty()) {
      // The rows that are of one item of the batch, gathered from its A.
      const std::size_t item = rows.front() / m;
      const double* left = a.data() + (call_.a.batch_stride ? 0 : item * m * k);
      const double* right = b.data() + (call_.b.batch_stride ? 0 : item * k * n);
      const auto of_a =
          spec_.trans_a ? reference::Matrix{left, 1, m} : reference::Matrix{left, k, 1};
      std::vector<double> gathered;
      std::size_t count = 0;
      for (; count < rows.size() && rows[count] / m == item; ++count) {
        for (std::size_t l = 0; l < k; ++l) gathered.push_back(of_a.at(rows[count] % m, l));
      }
      const std::vector<double> sums = reference::product(
          {gathered.data(), k, 1},
          spec_.trans_b ? reference::Matrix{right, 1, k} : reference::Matrix{right, n, 1}, count, n,
          k);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        const std::size_t place = rows[i / n] * n + i % n;
        const auto own_in = [&](const std::vector<double>& all) {
          return all.empty() ? 0 : all[place];
        };
        const double sum =
            call_.alpha * sums[i] + call_.beta * own_in(old_c) + (spec_.bias ? bias[i % n] : 0);
        c.push_back(reference::activate(spec_.activation, sum) + own_in(residual));
      }
      rows = rows.subspan(count);
    }
    return c;
  }

  Peer peer(const Device& device, const std::vector<Array>& inputs) const override {
    if (spec_.bias || spec_.activation != kernels::Activation::None)
      throw Unsupported("BLAS has no fused bias or activation");
    if (spec_.residual || call_.alpha != 1)
      throw Unsupported("the peer takes no residual or alpha");
    const BlasProduct product{spec_.type,
                              spec_.trans_a,
                              spec_.trans_b,
                              static_cast<int>(call_.m),
                              static_cast<int>(call_.n),
                              static_cast<int>(call_.k),
                              static_cast<int>(call_.batch)};
    return blas_peer(device, product, inputs[0], inputs[1]);
  }

 private:
  std::size_t residual_place() const { return spec_.bias ? 3 : 2; }

  GemmSpec spec_;
  std::optional<TileSize> tile_;
  GemmShape shape_;
  GemmCall call_;
};

std::unique_ptr<Problem> from_options(const KernelOptions& options) {
  const std::optional<s64> batch =
      options.sizes.contains("batch") ? std::optional(options.size("batch")) : std::nullopt;
  return std::make_unique<GemmProblem>(
      options, GemmShape{options.size("m"), options.size("n"), options.size("k"), batch, batch});
}

std::unique_ptr<Problem> from_files(const KernelOptions& options,
                                    const std::vector<FileShape>& files) {
  const bool has_residual = options.tensors.contains("residual");
  const bool has_bias = options.tensors.contains("bias") || files.size() > (has_residual ? 3 : 2);
  require_files(options, files,
                fmt::format("A.npy B.npy{}{}", has_bias ? " BIAS.npy" : "",
                            has_residual ? " RESIDUAL.npy" : ""));
  const Shape& a = files[0].shape;
  const Shape& b = files[1].shape;
  if (a.size() < 2 || a.size() > 3 || b.size() < 2 || b.size() > 3)
    refuse_shapes(files[0], files[1], "each must be a matrix, or a batch of them");
  const auto rows = [](const Shape& shape, bool is_transposed) {
    return shape[shape.size() - (is_transposed ? 1 : 2)];
  };
  const auto batch = [](const Shape& shape) {
    return shape.size() == 3 ? std::optional(shape[0]) : std::nullopt;
  };
  const GemmShape shape{rows(a, options.trans_a), rows(b, !options.trans_b),
                        rows(a, !options.trans_a), batch(a), batch(b)};
  if (rows(b, options.trans_b) != shape.k) {
    refuse_shapes(
        files[0], files[1],
        fmt::format("as {} and {}, they give K as both {} and {}",
                    options.trans_a ? "K x M" : "M x K", options.trans_b ? "N x K" : "K x N",
                    shape.k, rows(b, options.trans_b)));
  }
  if (shape.batch_of_b.value_or(1) != 1 && shape.batch_of_b != shape.batch())
    refuse_shapes(files[0], files[1], "their batches differ");

  KernelOptions completed = options;
  completed.want("bias", has_bias);
  if (const Shape c = stacked(shape.batch(), shape.m, shape.n);
      has_residual && files.back().shape != c)
    refuse_shapes(files[0], files.back(),
                  fmt::format("the residual must have shape {}", text_of(c)));
  if (has_bias && files[2].shape != Shape{shape.n} && files[2].shape != Shape{1, shape.n}) {
    refuse_shapes(files[1], files[2],
                  fmt::format("the bias must have shape {}", text_of({shape.n})));
  }
  return std::make_unique<GemmProblem>(completed, shape);
}

/// The epilogue's options take turns.
void vary_epilogue(KernelOptions& options, std::size_t turn) {
  options.want("bias", turn % 3 != 0);
  options.want("residual", turn % 13 < 2);
  options.matmul.activation = kernels::all_activations()[turn % kernels::all_activations().size()];
  options.matmul.alpha = turn % 11 < 4 ? 0.75F : 1;
}

/// Adds the four layouts of one design at one alignment.
void add_layouts(Problems& cases, KernelOptions options, s64 aligned_elements, GemmShape size) {
  // Odd multiples have just that alignment.
  const auto ragged = [&](s64 least) {
    return least < 8 ? least : (least / aligned_elements | 1) * aligned_elements;
  };
  for (const int layout : {0, 1, 2, 3}) {
    const std::size_t turn = cases.size();
    options.trans_a = (layout & 1) != 0;
    options.trans_b = (layout & 2) != 0;
    vary_epilogue(options, turn);
    const std::optional<s64> batch = turn % 7 == 0 ? std::optional(2) : std::nullopt;
    cases.push_back(std::make_unique<GemmProblem>(
        options, GemmShape{ragged(size.m), ragged(size.n), ragged(size.k), batch, batch},
        turn % 11 < 4 ? -0.5F : 0));
  }
}

/// Adds the four layouts of each tiling of the TMA kernel. Types and epilogues take turns.
void add_tma(Problems& cases, Target target) {
  // An odd number of tile rows leaves a block of a pair with none. The depth passes any ring.
  constexpr GemmShape kSize{264, 264, 536};
  KernelOptions options;
  std::size_t turn = 0;
  for (const std::string& tiling : kernels::tilings(
           {.type = Type::F16}, {.m = kSize.m, .n = kSize.n, .k = kSize.k}, 1, target)) {
    for (int layout = 0; layout < 4 && is_fed_by_tma(tiling); ++layout, ++turn) {
      options.dtype = (turn + turn / 4) % 2 == 0 ? Type::F16 : Type::BF16;
      options.trans_a = (layout & 1) != 0;
      options.trans_b = (layout & 2) != 0;
      vary_epilogue(options, turn);
      GemmShape shape = kSize;
      if (tiling == "wgmma-128x192-pingpong-pairs") {  // which has no registers for more
        options.want("residual", false);
        options.matmul.activation = kernels::Activation::Gelu;
      }
      if (turn % 7 == 0) shape.batch_of_a = shape.batch_of_b = 2;
      auto problem = std::make_unique<GemmProblem>(options, shape);
      problem->confine(tiling, 2);
      cases.push_back(std::move(problem));
    }
  }
  if (turn == 0) return;

  // Odd widths, and a last wave in parts. Rows of 261 leave without TMA.
  options.trans_a = false;
  options.trans_b = true;
  for (const std::string& tiling :
       tilings_on(target, {"wgmma-64x48-pingpong", "wgmma-64x112-pingpong-split",
                           "wgmma-64x256-pingpong-split", "wgmma-128x80-split",
                           "wgmma-128x160-pairs", "wgmma-128x224", "wgmma-128x256-split",
                           "wgmma-128x128-pingpong-pairs-split", "tcgen05-128x256-pairs-split",
                           "tcgen05-128x64-split", "tma-128x128-pingpong-split"})) {
    for (const s64 cols : {264, 261}) {
      options.dtype = ++turn % 4 < 2 ? Type::F16 : Type::BF16;
      vary_epilogue(options, turn);
      auto problem = std::make_unique<GemmProblem>(options, GemmShape{kSize.m, cols, kSize.k},
                                                   turn % 5 < 2 ? -0.5F : 0);
      problem->confine(tiling, tiling.find("pairs") != std::string::npos ? 8 : 4);
      cases.push_back(std::move(problem));
    }
  }

  for (const auto& [tiling, rows] : {std::pair("wgmma-16x64-swapped", 8),
                                     {"wgmma-32x64-swapped-split", 24},
                                     {"wgmma-64x40-pingpong-split", 40},
                                     {"wgmma-64x128-swapped-split", 56}}) {
    for (int layout = 0; layout < 4 && !tilings_on(target, {tiling}).empty(); ++layout) {
      options.dtype = ++turn % 3 == 0 ? Type::F16 : Type::BF16;
      options.trans_a = (layout & 1) != 0;
      options.trans_b = (layout & 2) != 0;
      if (rows == 40 && !options.trans_b) continue;
      vary_epilogue(options, turn);
      auto problem = std::make_unique<GemmProblem>(options, GemmShape{rows, kSize.n, 1096},
                                                   turn % 5 < 2 ? -0.5F : 0);
      problem->confine(tiling, 2);
      cases.push_back(std::move(problem));
    }
  }
}

Problems test_cases(Target target) {
  // More than one of the largest tiles, and more steps than any pipeline has stages.
  constexpr GemmShape kTiles{136, 264, 280};
  Problems cases;
  KernelOptions options;
  for (const Type type : {Type::F32, Type::F16, Type::BF16}) {
    options.dtype = type;
    for (const GemmVariant variant : {GemmVariant::TensorCore, GemmVariant::Tiled}) {
      if (variant == GemmVariant::TensorCore &&
          kernels::choose_variant({.type = type}, target) != variant)
        continue;
      options.variant = variant;
      for (const TileSize tile : {TileSize::Small, TileSize::Medium, TileSize::Large}) {
        if (variant == GemmVariant::Tiled && tile == TileSize::Large)
          continue;  // the same as Medium
        options.tile = tile;
        for (s64 elements = 16 / size_of(type); elements >= 1; elements /= 2)
          add_layouts(cases, options, elements, kTiles);
      }
    }
    // A few rows, and a depth that is split among blocks.
    options.variant = GemmVariant::Auto;
    options.tile.reset();
    add_layouts(cases, options, 8, {1, 200, 296});
    add_layouts(cases, options, 1, {2, 45, 1100});
    add_layouts(cases, options, 8, {3, 72, 1100});
    add_layouts(cases, options, 8, {24, 72, 1100});
  }
  add_tma(cases, target);
  return cases;
}

/// Small shapes on which a fitted spec has the same alignments as on `call`, and fills the card in
/// the same way.
std::vector<GemmShape> miniatures(const GemmSpec& spec, const GemmCall& call, s64 processors) {
  // Given a multiple of 8, adds as little as makes it as aligned as the model's size.
  const auto like = [](s64 model, s64 size) { return size + (model & -model & 7); };
  const auto shape = [&](s64 m, s64 n, s64 k, std::optional<s64> batch = {}) {
    return GemmShape{spec.schedule.vector_rows != 0 ? spec.schedule.vector_rows
                     : spec.trans_a                 ? like(call.m, m)
                                                    : m,
                     like(call.n, n), like(call.k, k), batch};
  };
  const bool is_narrow =
      spec.schedule.tma && (spec.schedule.tma->swapped || spec.schedule.tma->cols % 16 != 0);
  if (spec.schedule.tma) {
    const s64 height = s64{spec.schedule.tma->rows} * spec.schedule.tma->blocks;
    const s64 clusters = std::max<s64>(processors / spec.schedule.tma->blocks, 1);
    const s64 tiles = ceil_div(call.m, height) * ceil_div<s64>(call.n, spec.schedule.tma->cols);
    // A full grid, in whose last round most blocks are idle, or have parts of tiles.
    const s64 depth = spec.schedule.splits ? 520 : 72;
    const GemmShape full = is_narrow ? shape(8, spec.schedule.tma->cols * (clusters + 2) + 8, depth)
                                     : shape(height * (clusters + 2) + 8, 24, depth);
    if (tiles * call.batch > clusters) return {full};
    if (spec.schedule.splits) return {full, shape(8, 136, 776)};
  }
  if (is_narrow) return {shape(8, 264, 72)};
  if (!spec.schedule.splits) return {shape(136, 264, 72)};
  // The depth limits the splits of the first, and the card those of the second.
  const s64 batch = std::max<s64>(processors / 32, 1);
  const s64 parts = processors / batch;
  return {shape(8, 136, 776), shape(8, 136, std::max(256 * parts, 24 * parts * parts) + 8, batch)};
}

Problems model_cases(const Card& card) {
  Problems cases;
  for (const auto& [given, call] : model_gemms()) {
    const GemmSpec spec = fit(given, call, card.processors, card.target);
    KernelOptions options;
    options.dtype = spec.type;
    options.trans_a = spec.trans_a;
    options.trans_b = spec.trans_b;
    options.tiling = tiling_of(spec);
    for (const GemmShape& shape : miniatures(spec, call, card.processors))
      cases.push_back(std::make_unique<GemmProblem>(options, shape));
  }
  return cases;
}

std::vector<KernelOptions> bench_cases(const KernelOptions& options, const Device& device) {
  std::vector<KernelOptions> cases;
  for (const Type type : {Type::BF16, Type::F16, Type::F32}) {
    if (options.dtype.value_or(type) != type ||
        (type == Type::F32 && options.variant == GemmVariant::TensorCore))
      continue;
    for (s64 size = 1024; size <= (device.is_gpu() ? 4096 : 1024); size *= 2) {
      KernelOptions& one = cases.emplace_back(options);
      one.dtype = type;
      one.sizes = {{"m", size}, {"n", size}, {"k", size}};
    }
  }
  return cases;
}

}  // namespace

Family gemm_family() {
  return {"gemm",
          "activation(A x B + bias): on tensor cores for f16 and bf16, register-tiled for f32",
          "--m --n --k --batch --variant --tile --tiling --trans-a --trans-b " +
              flags_of<ops::declared::Matmul>(),
          from_options,
          from_files,
          test_cases,
          model_cases,
          bench_cases};
}

}  // namespace ptxgen::tools

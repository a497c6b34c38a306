// A language model's products: with quantised weights, in fp8, and in groups.
#include <fmt/format.h>

#include <cmath>
#include <ptxgen/kernels/linear.hpp>

#include "cli/described_problem.hpp"
#include "cli/tiling_names.hpp"
#include "support/reference.hpp"

namespace ptxgen::tools {
namespace {

using kernels::GemmScaling;

struct Sizes {
  s64 m;
  s64 n;
  s64 k;
  s64 groups = 1;

  static Sizes of(const KernelOptions& options) {
    return {options.size("m"), options.size("n"), options.size("k"), options.size("batch", 1)};
  }
  std::string text() const { return fmt::format("{}x{}x{}", m, n, k); }
  double flops() const {
    return 2 * static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
  }
  double deviation() const { return 1 / std::sqrt(static_cast<double>(std::max<s64>(k, 1))); }

  /// For some rows of a row-major A, and a B that is stored N×K if `is_transposed`.
  Values product(const double* a, const double* b, s64 rows, bool is_transposed) const {
    const auto depth = static_cast<std::size_t>(k);
    const auto cols = static_cast<std::size_t>(n);
    return reference::product(
        {a, depth, 1},
        is_transposed ? reference::Matrix{b, 1, depth} : reference::Matrix{b, cols, 1},
        static_cast<std::size_t>(rows), cols, depth);
  }
};

std::string with_tiling(const std::string& name, const KernelOptions& options) {
  return options.tiling.empty() ? name : name + ' ' + options.tiling;
}

/// Which of a problem's inputs each name is.
struct Numbering {
  std::vector<Problem::Operand> operands;

  template <class T>
  const T* find(const std::vector<T>& all, std::string_view name) const {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].name == name) return &all[i];
    }
    return nullptr;
  }
  DeviceSpan span(const Spans& all, std::string_view name) const {
    const DeviceSpan* found = find(all, name);
    return found != nullptr ? *found : DeviceSpan{};
  }
};

Values linear_reference(const KernelOptions& options, Sizes sizes, const Numbering& in,
                        const std::vector<Array>& all) {
  const WeightMatrix weights(options.format, sizes.n, sizes.k);
  Values x = all[0].values();
  if (const Array* norm = in.find(all, "norm")) {
    const Values gamma = norm->values();
    for (std::size_t first = 0; first < x.size(); first += gamma.size()) {
      reference::normalize({&x[first], gamma.size()}, false, options.linear.eps);
      for (std::size_t j = 0; j < gamma.size(); ++j) x[first + j] *= gamma[j];
    }
  }
  const auto times = [&](const Array& w) {
    return sizes.product(x.data(), weights.values(w).data(), sizes.m, true);
  };
  Values y = times(all[1]);
  const auto or_all = [&](std::string_view name, double value) {
    const Array* given = in.find(all, name);
    return given == nullptr ? Values{value} : name == "up" ? times(*given) : given->values();
  };
  const Values bias = or_all("bias", 0);
  const Values up = or_all("up", 1);
  const Values residual = or_all("residual", 0);
  for (std::size_t i = 0; i < y.size(); ++i) {
    y[i] = reference::activate(options.linear.activation, y[i] + bias[i % bias.size()]) *
               up[i % up.size()] +
           residual[i % residual.size()];
  }
  return y;
}

Description linear(const KernelOptions& options, Sizes sizes) {
  const Type type = options.dtype.value();
  const WeightMatrix weights(options.format, sizes.n, sizes.k);
  Numbering in{{{"x", {sizes.m, sizes.k}}, weights.operand("w", sizes.deviation())}};
  std::string name = fmt::format("linear {} {}{}", name_of(type),
                                 options.format.empty() ? "" : options.format + ' ', sizes.text());
  for (const Problem::Operand& more : {weights.operand("up", sizes.deviation()),
                                       {"bias", {sizes.n}},
                                       {"norm", {sizes.k}},
                                       {"residual", {sizes.m, sizes.n}}}) {
    if (!options.tensors.contains(more.name)) continue;
    in.operands.push_back(more);
    name += ' ' + more.name;
  }
  const auto type_if = [&](const char* tensor) {
    return options.tensors.contains(tensor) ? std::optional(type) : std::nullopt;
  };
  kernels::LinearSpec spec{.type = type,
                           .depth = static_cast<int>(std::min<s64>(sizes.k, INT32_MAX)),
                           .parts = {{weights.format(), type, type_if("bias")}},
                           .gated = options.tensors.contains("up"),
                           .activation = options.linear.activation,
                           .residual = type_if("residual"),
                           .constant_weights = true,
                           .batch_invariant = options.linear.batch_invariant,
                           .tiling = options.tiling};
  if (type_if("norm")) {
    spec.inputs = {{type, 1}};
    spec.prologue =
        kernels::LinearPrologue(kernels::rms_norm_prologue(0, options.linear.eps), spec.inputs);
  }
  const auto call = [=](const Spans& all) {
    kernels::LinearCall own{
        {all[0]},
        sizes.m,
        {{{all[1]}, {in.span(all, "up")}, sizes.n, in.span(all, "bias"), {all.back()}}},
        {in.span(all, "residual")}};
    if (spec.prologue) own.inputs = {{in.span(all, "norm"), type, {sizes.k}, {1}}};
    return own;
  };
  return {with_tiling(name, options),
          type,
          in.operands,
          {"y", {sizes.m, sizes.n}},
          [=](const Spans& all, Card card) {
            return kernels::linear(fit(spec, call(all), card.processors, card.target), card.target);
          },
          [=](const Spans& all) { return arguments(spec, call(all)); },
          [=](const std::vector<Array>& all) { return linear_reference(options, sizes, in, all); },
          sizes.flops() * (spec.gated ? 2 : 1)};
}

/// Completes the description of a GEMM.
Description with_gemm(Description description, const kernels::GemmSpec& spec,
                      const std::function<kernels::GemmCall(const Spans&)>& call) {
  description.generate = [=](const Spans& all, Card card) {
    return kernels::gemm(fit(spec, call(all), card.processors, card.target), card.target);
  };
  description.arguments = [=](const Spans& all) { return arguments(spec, call(all)); };
  return description;
}

u8 fp8_bits(Type type, double value) {
  return type == Type::E4M3 ? e4m3(value).bits : e5m2(value).bits;
}

/// Floats that are rounded to fp8, and if asked, transposed.
Problem::Operand fp8_operand(std::string name, Type type, const Shape& shape, bool transposes) {
  const Shape stored = transposes ? Shape{shape[1], shape[0]} : shape;
  const auto round = [=](const Array& given) {
    Array bytes = Array::zeros(Element::of(Type::U8), stored);
    const auto rows = static_cast<std::size_t>(shape[0]);
    const auto cols = static_cast<std::size_t>(shape[1]);
    const Values values = given.values();
    for (std::size_t i = 0; i < values.size(); ++i)
      bytes.data[transposes ? i % cols * rows + i / cols : i] =
          std::byte{fp8_bits(type, values[i])};
    return bytes;
  };
  return {.name = std::move(name),
          .shape = shape,
          .type = Type::F32,
          .stored = {{type, stored, round}}};
}

Description scaled_gemm(const KernelOptions& options, Sizes sizes) {
  if (!options.format.empty() && options.format != "e4m3" && options.format != "e5m2")
    throw ArgumentError(
        fmt::format("scaled-gemm's format is e4m3 or e5m2, not '{}'", options.format));
  const Type type = options.format == "e5m2" ? Type::E5M2 : Type::E4M3;
  // What one scale covers, in A and in B.
  constexpr s64 kAll = INT32_MAX;
  constexpr s64 kBlock = kernels::kScaleBlock;
  const std::array<Shape, 2> covered =
      options.scaling == "blocks" ? std::array{Shape{1, kBlock}, Shape{kBlock, kBlock}}
      : options.scaling == "rows" ? std::array{Shape{1, kAll}, Shape{kAll, 1}}
                                  : std::array{Shape{kAll, kAll}, Shape{kAll, kAll}};
  const std::array<Shape, 2> shapes{Shape{sizes.m, sizes.k}, Shape{sizes.k, sizes.n}};
  std::vector inputs{fp8_operand("a", type, shapes[0], false),
                     fp8_operand("b", type, shapes[1], true)};
  for (std::size_t i = 0; i < 2; ++i) {
    const Shape shape{std::max<s64>(ceil_div(shapes[i][0], covered[i][0]), 1),
                      std::max<s64>(ceil_div(shapes[i][1], covered[i][1]), 1)};
    const auto narrow = [](const Array& given) {
      return given.converted_to(Element::of(Type::F32));
    };
    inputs.push_back({.name = inputs[i].name + "_scale",
                      .shape = shape,
                      .type = Type::F32,
                      .stored = {{Type::F32, shape, narrow}}});
  }
  const auto reference = [=](const std::vector<Array>& all) {
    std::array<Values, 2> scaled{all[0].values(), all[1].values()};
    for (std::size_t i = 0; i < 2; ++i) {
      const Values scales = all[2 + i].values();
      s64 place = 0;
      for (double& value : scaled[i]) {
        const s64 scale = place / shapes[i][1] / covered[i][0] * all[2 + i].shape[1] +
                          place % shapes[i][1] / covered[i][1];
        value = (type == Type::E4M3 ? f32(e4m3(value)) : f32(e5m2(value))) *
                scales[static_cast<std::size_t>(scale)];
        ++place;
      }
    }
    return sizes.product(scaled[0].data(), scaled[1].data(), sizes.m, false);
  };
  const Type output = options.dtype.value();
  const std::string name = fmt::format("scaled-gemm {} {} {} {}", name_of(output), name_of(type),
                                       sizes.text(), options.scaling);
  // The tensor cores' partial sums have about the bits of an f16.
  return with_gemm(
      {with_tiling(name, options),
       output,
       inputs,
       {"c", {sizes.m, sizes.n}},
       {},
       {},
       reference,
       sizes.flops(),
       output == Type::BF16 ? Type::BF16 : Type::F16},
      {.type = type,
       .output = output,
       .trans_b = true,
       .tiling = options.tiling,
       .scaling = options.scaling == "blocks" ? GemmScaling::Blocks : GemmScaling::Outer},
      [=](const Spans& all) {
        const auto scale = [&](std::size_t i) {
          const Shape& shape = inputs[i].shape;
          return kernels::GemmScale{all[i], {shape[0] > 1 ? shape[1] : 0, shape[1] > 1 ? 1 : 0}};
        };
        return kernels::GemmCall{.a = {all[0]},
                                 .b = {all[1]},
                                 .c = {all[4]},
                                 .m = sizes.m,
                                 .n = sizes.n,
                                 .k = sizes.k,
                                 .a_scale = scale(2),
                                 .b_scale = scale(3)};
      });
}

Description grouped_gemm(const KernelOptions& options, Sizes sizes) {
  const Type type = options.dtype.value();
  const bool is_transposed = options.trans_b;
  const auto reference = [=](const std::vector<Array>& all) {
    const Values a = all[0].values();
    const Values b = all[1].values();
    Values c;
    s64 start = 0;
    const double* of_group = b.data();
    for (const double end : all[2].values()) {
      const Values rows = sizes.product(a.data() + start * sizes.k, of_group,
                                        static_cast<s64>(end) - start, is_transposed);
      c.insert(c.end(), rows.begin(), rows.end());
      start = static_cast<s64>(end);
      of_group += sizes.k * sizes.n;
    }
    c.resize(count_of({sizes.m, sizes.n}));
    return c;
  };
  const std::string name = fmt::format("grouped-gemm {} {} in {} {}", name_of(type), sizes.text(),
                                       sizes.groups, is_transposed ? "nt" : "nn");
  const Shape of_b =
      is_transposed ? Shape{sizes.groups, sizes.n, sizes.k} : Shape{sizes.groups, sizes.k, sizes.n};
  return with_gemm(
      {with_tiling(name, options),
       type,
       {{"a", {sizes.m, sizes.k}},
        {"b", of_b, sizes.deviation()},
        indices("offsets", sizes.groups, sizes.m, true)},
       {"c", {sizes.m, sizes.n}},
       {},
       {},
       reference,
       sizes.flops()},
      {.type = type, .trans_b = is_transposed, .tiling = options.tiling, .grouped = true},
      [=](const Spans& all) {
        return kernels::GemmCall{.a = {all[0]},
                                 .b = {all[1]},
                                 .c = {all[3]},
                                 .m = sizes.m,
                                 .n = sizes.n,
                                 .k = sizes.k,
                                 .batch = sizes.groups,
                                 .offsets = all[2]};
      });
}

template <auto Describe>
std::unique_ptr<Problem> from_options(const KernelOptions& options) {
  return problem_of(Describe(options, Sizes::of(options)));
}

std::unique_ptr<Problem> linear_from_files(const KernelOptions& options,
                                           const std::vector<FileShape>& files) {
  return problem_of(
      linear(options, {size_in(files, 0, 2, 0), size_in(files, 1, 2, 0), size_in(files, 0, 2, 1)}),
      files);
}

std::unique_ptr<Problem> scaled_from_files(const KernelOptions& options,
                                           const std::vector<FileShape>& files) {
  return problem_of(scaled_gemm(options, {size_in(files, 0, 2, 0), size_in(files, 1, 2, 1),
                                          size_in(files, 0, 2, 1)}),
                    files);
}

std::unique_ptr<Problem> grouped_from_files(const KernelOptions& options,
                                            const std::vector<FileShape>& files) {
  return problem_of(
      grouped_gemm(options, {size_in(files, 0, 2, 0), size_in(files, 1, 3, options.trans_b ? 1 : 2),
                             size_in(files, 0, 2, 1), size_in(files, 1, 3, 0)}),
      files);
}

/// Each format meets each type, and between them they take tilings of every shape.
Problems linear_cases(Target target) {
  struct Case {
    s64 tokens;
    const char* tiling;
    std::set<std::string, std::less<>> tensors;
  };
  std::vector<std::string> formats{""};
  for (const kernels::GgufType& type : kernels::GgufType::all())
    formats.push_back(type.format.name);
  Problems cases;
  std::size_t turn = 0;
  for (const Type type : {Type::F32, Type::F16, Type::BF16}) {
    std::vector<Case> kinds{
        {1, "warps-1x16", {"norm", "up"}}, {3, "warps-4x32", {"bias", "residual"}},
        {2, "warps-2x64", {"norm"}},       {19, "warps-16x128", {"up", "bias"}},
        {7, "warps-8x32", {"residual"}},   {70, "", {}}};
    const bool has_wgmma =
        type != Type::F32 && MmaAtom::team_with_tma(target) == MmaAtom::Team::Warpgroup;
    const std::array<Case, 3> of_hopper{{{150, "wgmma-128x128", {"up"}},
                                         {40, "wgmma-64x128", {"bias"}},
                                         {33, "wgmma-32x128", {"residual"}}}};
    for (const std::string& format : formats) {
      std::vector own{kinds[turn % kinds.size()]};
      if (has_wgmma) own.push_back(of_hopper.at(turn % of_hopper.size()));
      ++turn;
      for (const auto& [tokens, tiling, tensors] : own) {
        KernelOptions options{
            .dtype = type, .tiling = tiling, .format = format, .tensors = tensors};
        options.linear.activation =
            tensors.contains("up") ? kernels::Activation::Silu : kernels::Activation::None;
        cases.push_back(problem_of(linear(
            options, {tokens, tokens % 2 == 0 ? 136 : 75, format.ends_with('k') ? 1280 : 1184})));
      }
    }
  }
  return cases;
}

Problems scaled_cases(Target target) {
  const std::vector<std::string> tilings = tilings_on(
      target, {"small", "medium", "wgmma-128x128-pairs", "wgmma-64x32-pingpong", "wgmma-128x64",
               "tcgen05-128x128-pairs", "tcgen05-128x64", "tma-128x128", "tma-64x64-pingpong"});
  Problems cases;
  for (const std::string& tiling : tilings) {
    for (const char* scaling : {"rows", "blocks"}) {
      const Type type = std::array{Type::BF16, Type::F32, Type::F16}.at(cases.size() % 3);
      const KernelOptions options{.dtype = type,
                                  .tiling = tiling,
                                  .format = cases.size() % 4 == 1 ? "e5m2" : "e4m3",
                                  .scaling = scaling};
      cases.push_back(problem_of(scaled_gemm(options, {131, 136, 272})));
    }
  }
  cases.push_back(problem_of(scaled_gemm({.dtype = Type::BF16}, {5, 33, 131})));
  return cases;
}

Problems grouped_cases(Target target) {
  const std::vector<std::pair<Type, const char*>> kinds{{Type::F32, "small"},
                                                        {Type::F16, "medium"},
                                                        {Type::BF16, "small"},
                                                        {Type::BF16, "wgmma-128x256"},
                                                        {Type::F16, "wgmma-128x128-pingpong"},
                                                        {Type::BF16, "wgmma-32x64-swapped"},
                                                        {Type::BF16, "tcgen05-128x256"},
                                                        {Type::F16, "tma-128x128-pingpong"}};
  Problems cases;
  for (const auto& [type, tiling] : kinds) {
    if (tilings_on(target, {tiling}).empty()) continue;
    const KernelOptions options{.dtype = type, .tiling = tiling, .trans_b = cases.size() % 2 == 1};
    cases.push_back(
        problem_of(grouped_gemm(options, {300, 136, 200, cases.size() % 3 == 2 ? 40 : 3})));
  }
  return cases;
}

Problems no_cases(const Card& /*card*/) { return {}; }

/// On a GPU, the shapes of a model of 8 billion weights.
template <bool HasFormats, s64 Groups>
std::vector<KernelOptions> bench_cases(const KernelOptions& options, const Device& device) {
  KernelOptions one = options;
  one.dtype = options.dtype.value_or(Type::BF16);
  if (HasFormats && options.format.empty()) one.format = "q4_0";
  const s64 side = device.is_gpu() ? 4096 : 512;
  one.sizes = {{"m", HasFormats ? 1 : side},
               {"n", HasFormats ? 7 * side / 2 : side},
               {"k", side},
               {"batch", Groups}};
  return {one};
}

}  // namespace

std::vector<Family> product_families() {
  return {{"linear", "X times the transpose of weights, which may be quantised",
           "--m --n --k --format --tiling " + flags_of<ops::declared::Linear>(),
           from_options<linear>, linear_from_files, linear_cases, no_cases, bench_cases<true, 1>},
          {"scaled-gemm", "A times B in fp8, with scales",
           "--m --n --k --format --scaling --tiling ", from_options<scaled_gemm>, scaled_from_files,
           scaled_cases, no_cases, bench_cases<false, 1>, 0b1111},
          {"grouped-gemm", "each group of A's rows times a B of its own",
           "--m --n --k --batch --trans-b --tiling ", from_options<grouped_gemm>,
           grouped_from_files, grouped_cases, no_cases, bench_cases<false, 8>, 0b100}};
}

}  // namespace ptxgen::tools

// RoPE, the embedding, and the choice of a token.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ptxgen/kernels/tokens.hpp>

#include "cli/described_problem.hpp"
#include "support/reference.hpp"

namespace ptxgen::tools {
namespace {

int narrowed(s64 size) { return static_cast<int>(std::min<s64>(size, INT32_MAX)); }

Description rope(const KernelOptions& options, const Shape& shape) {
  constexpr s64 kLastPosition = INT32_MAX;
  const Type type = options.dtype.value();
  const s64 width = shape[2];
  const kernels::RopeSpec spec{.type = type,
                               .output = type,
                               .width = narrowed(width),
                               .interleaved = options.rope.interleaved,
                               .base = options.rope.base,
                               .aligned = width % 8 == 0};
  const auto reference = [=](const std::vector<Array>& all) {
    Values y = all[0].values();
    const Values positions = all[1].values();
    const auto half = static_cast<std::size_t>(width / 2);
    for (std::size_t first = 0; first < y.size(); first += 2 * half) {
      for (std::size_t i = 0; i < half; ++i) {
        const double angle =
            positions[first / (y.size() / positions.size())] *
            std::pow(spec.base, -static_cast<double>(i) / static_cast<double>(half));
        double& a = y[first + (spec.interleaved ? 2 * i : i)];
        double& b = y[first + (spec.interleaved ? 2 * i + 1 : i + half)];
        std::tie(a, b) = std::pair(a * std::cos(angle) - b * std::sin(angle),
                                   b * std::cos(angle) + a * std::sin(angle));
      }
    }
    return y;
  };
  return {fmt::format("rope {} {}x{}x{}{}", name_of(type), shape[0], shape[1], width,
                      spec.interleaved ? " interleaved" : ""),
          type,
          {{"x", shape}, indices("positions", shape[0], kLastPosition)},
          {"y", shape},
          [=](const Spans& /*all*/, Card card) { return kernels::rope(spec, card.target); },
          [=](const Spans& all) {
            const s64 of_token = shape[1] * width;
            return arguments(
                spec,
                {{all[0], of_token, width}, {all[2], of_token, width}, shape[0], shape[1], all[1]});
          },
          reference};
}

/// The shape is the table's, and then the number of tokens.
Description embedding(const KernelOptions& options, const Shape& shape) {
  const Type type = options.dtype.value();
  const s64 cols = shape[1];
  const WeightMatrix table(options.format, shape[0], cols);
  const kernels::EmbeddingSpec spec{.table = type,
                                    .format = table.format(),
                                    .output = type,
                                    .depth = narrowed(cols),
                                    .aligned = cols % 8 == 0};
  const auto reference = [=](const std::vector<Array>& all) {
    const Values rows = table.values(all[0]);
    Values y;
    for (const double id : all[1].values()) {
      const auto first = rows.begin() + static_cast<s64>(id) * cols;
      y.insert(y.end(), first, first + cols);
    }
    return y;
  };
  return {fmt::format("embedding {} {}{} of {}x{}", name_of(type),
                      spec.format ? options.format + ' ' : "", shape[2], shape[0], cols),
          type,
          {table.operand("table", 1), indices("ids", shape[2], shape[0] - 1)},
          {"y", {shape[2], cols}},
          [=](const Spans& /*all*/, Card card) { return kernels::embedding(spec, card.target); },
          [=](const Spans& all) {
            return arguments(spec, {{all[0]}, shape[0], all[1], shape[2], {all[2]}});
          },
          reference};
}

/// The `index`th output of SplitMix64.
u64 splitmix(u64 state, u64 index) {
  u64 bits = state + (index + 1) * 0x9e37'79b9'7f4a'7c15;
  bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
  bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
  return bits ^ bits >> 31;
}

/// Sorts the row to find its candidates, and races them with the kernel's random numbers.
double draw_from(std::span<const double> logits, const ops::SampleOptions& options, u64 row) {
  Values sorted(logits.begin(), logits.end());
  std::sort(sorted.begin(), sorted.end(), std::greater());
  if (options.top_k > 0 && options.top_k < std::ssize(sorted))
    std::erase_if(sorted, [least = sorted[static_cast<std::size_t>(options.top_k - 1)]](double x) {
      return x < least;
    });
  Values shares = sorted;
  for (double& share : shares) share /= options.temperature;
  reference::softmax(shares);
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  const auto last = options.top_p < 1
                        ? std::lower_bound(shares.begin(), shares.end() - 1, options.top_p)
                        : shares.end() - 1;
  const double least = sorted[static_cast<std::size_t>(last - shares.begin())];

  const u64 state = splitmix(splitmix(splitmix(options.seed, 0), 0), row);
  Values scores;
  for (const double logit : logits) {
    const double u = (static_cast<double>(splitmix(state, scores.size()) >> 33) + 0.5) * 0x1p-31;
    scores.push_back(logit < least ? -HUGE_VAL
                                   : logit / options.temperature - std::log(-std::log1p(-u)));
  }
  return static_cast<double>(std::max_element(scores.begin(), scores.end()) - scores.begin());
}

Description choice(const KernelOptions& options, const Shape& shape, bool is_sample) {
  const Type type = options.dtype.value();
  const ops::SampleOptions& wanted = options.sample;
  const kernels::ChoiceSpec spec{type, is_sample && wanted.temperature != 0};
  const auto call = [=](const Spans& all) {
    return kernels::ChoiceCall{{all[0]},           all[1],       shape[0],    shape[1],
                               wanted.temperature, wanted.top_k, wanted.top_p};
  };
  const auto reference = [=](const std::vector<Array>& all) {
    const Values logits = all[0].values();
    Values chosen;
    for (auto first = logits.begin(); first != logits.end(); first += shape[1]) {
      const std::span row(first, first + shape[1]);
      const auto nan = std::find_if(row.begin(), row.end(), [](double x) { return std::isnan(x); });
      const auto best = nan != row.end() ? nan : std::max_element(row.begin(), row.end());
      chosen.push_back(!spec.draws         ? static_cast<double>(best - row.begin())
                       : *best > -HUGE_VAL ? draw_from(row, wanted, chosen.size())
                                           : -1);
    }
    return chosen;
  };
  return {fmt::format("{} {} {}x{}{}{}", is_sample ? "sample" : "argmax", name_of(type), shape[0],
                      shape[1], is_sample && wanted.top_k != 0 ? " top-k" : "",
                      is_sample && wanted.top_p < 1 ? " top-p" : ""),
          type,
          {{"x", shape, 3}},
          {.name = "chosen", .shape = {shape[0]}, .type = Type::S32},
          [=](const Spans& all, Card card) {
            return kernels::choose(fit(spec, call(all)), card.target);
          },
          [=](const Spans& all) { return arguments(fit(spec, call(all)), call(all)); },
          reference};
}

Description argmax(const KernelOptions& options, const Shape& shape) {
  return choice(options, shape, false);
}
Description sample(const KernelOptions& options, const Shape& shape) {
  return choice(options, shape, true);
}

using Files = std::vector<FileShape>;

struct Kind {
  Description (*describe)(const KernelOptions&, const Shape&);
  /// The options that give the shape, with the sizes that `bench` takes.
  std::vector<std::pair<std::string, s64>> sizes;
  Shape (*shape_in)(const KernelOptions&, const Files&);
  std::vector<Shape> test_shapes;
};

Shape matrix_in(const KernelOptions& /*options*/, const Files& files) {
  return {size_in(files, 0, 2, 0), size_in(files, 0, 2, 1)};
}

const Kind& kind_at(std::size_t which) {
  static const std::array<Kind, 4> kinds{
      {{rope,
        {{"seq", 2048}, {"heads", 32}, {"head-dim", 128}},
        [](const KernelOptions& /*options*/, const Files& files) {
          return Shape{size_in(files, 0, 3, 0), size_in(files, 0, 3, 1), size_in(files, 0, 3, 2)};
        },
        {{5, 9, 64}, {3, 2, 6}}},
       {embedding,
        {{"rows", 4096}, {"cols", 4096}, {"seq", 2048}},
        [](const KernelOptions& options, const Files& files) {
          return Shape{size_in(files, 0, 2, 0),
                       WeightMatrix::cols_in(options.format, size_in(files, 0, 2, 1)),
                       size_in(files, 1, 1, 0)};
        },
        {{21, 4352, 5}, {9, 33, 40}}},
       {argmax, {{"rows", 8}, {"cols", 128256}}, matrix_in, {{7, 33}, {3, 5000}, {2, 20008}}},
       {sample, {{"rows", 8}, {"cols", 128256}}, matrix_in, {{7, 33}, {3, 5000}, {2, 9000}}}}};
  return kinds.at(which);
}

/// The options change from one case to the next, so that each comes up.
template <std::size_t Which>
Problems test_cases(Target /*target*/) {
  const Kind& kind = kind_at(Which);
  Problems cases;
  for (const Type type : {Type::F32, Type::F16, Type::BF16}) {
    for (const Shape& shape : kind.test_shapes) {
      const std::size_t turn = cases.size();
      KernelOptions options{
          .dtype = type,
          .format = shape[1] % 256 == 0 ? std::array{"q6_k", "q4_k", ""}.at(turn / 2 % 3) : ""};
      options.rope.interleaved = turn % 3 == 1;
      options.sample = {
          .temperature = 1.5F, .top_k = turn % 4 < 2 ? 20 : 0, .top_p = turn % 2 == 0 ? 0.8F : 1};
      cases.push_back(problem_of(kind.describe(options, shape)));
    }
  }
  return cases;
}

template <std::size_t Which>
Family family(std::string_view name, std::string_view summary, std::string flags) {
  for (const auto& size : kind_at(Which).sizes) flags += fmt::format("--{} ", size.first);
  return {name,
          summary,
          std::move(flags),
          [](const KernelOptions& options) {
            Shape shape;
            for (const auto& size : kind_at(Which).sizes)
              shape.push_back(size.first == "heads" ? options.size("heads", 1)
                                                    : options.size(size.first));
            return problem_of(kind_at(Which).describe(options, shape));
          },
          [](const KernelOptions& options, const Files& files) {
            return problem_of(
                kind_at(Which).describe(options, kind_at(Which).shape_in(options, files)), files);
          },
          test_cases<Which>,
          [](const Card& /*card*/) { return Problems(); },
          [](const KernelOptions& options, const Device& /*device*/) {
            KernelOptions one = options;
            one.dtype = options.dtype.value_or(Type::BF16);
            one.sizes.insert(kind_at(Which).sizes.begin(), kind_at(Which).sizes.end());
            return std::vector{one};
          },
          0b10};
}

}  // namespace

std::vector<Family> token_families() {
  return {family<0>("rope", "turns each head's pairs by its token's position",
                    flags_of<ops::declared::Rope>()),
          family<1>("embedding", "rows of a table, which may be quantised", "--format "),
          family<2>("argmax", "the place of each row's largest value", ""),
          family<3>("sample", "a draw from each row's softmax", flags_of<ops::declared::Sample>())};
}

}  // namespace ptxgen::tools

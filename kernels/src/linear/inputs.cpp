#include "linear/inputs.hpp"

#include <fmt/format.h>

#include "linear/schedule.hpp"

namespace ptxgen::kernels {

std::vector<LinearInputs::Part> LinearInputs::declare_parts() const {
  std::vector<Part> all;
  for (const LinearSpec::Part& part : spec.parts) {
    const auto named = [&](std::string_view stem) {
      return spec.parts.size() == 1 ? std::string(stem) : fmt::format("{}{}", stem, all.size());
    };
    const Val<u32> features = in.scalar<u32>(named("features"));
    const auto weights = [&](std::string_view stem) {
      return part.format
                 ? declare_rows(in, named(stem), Type::U64, count_pieces(features, kStripRows),
                                static_cast<int>(strip_words(*part.format, spec.depth)),
                                View::Access::Read, 16)
                 : declare_rows(in, named(stem), spec.type, features, spec.depth,
                                View::Access::Read, 16);
    };
    const auto bias = [&] {
      return View(in, named("bias"), *part.bias, {features}, View::Access::Read,
                  output_width(spec) * size_of(*part.bias));
    };
    const auto out = [&] {
      const Val<u32> rows = part.place ? in.scalar<u32>(named("out_rows")) : of_x.tokens;
      return declare_rows(in, named("out"), part.output, rows, features, View::Access::Written,
                          output_width(spec) * size_of(part.output));
    };
    all.push_back({part, features, weights("w"),
                   spec.gated ? std::optional(weights("up")) : std::nullopt,
                   part.bias ? std::optional(bias()) : std::nullopt, out()});
  }
  return all;
}

std::optional<View> LinearInputs::declare_residual() const {
  if (!spec.residual) return std::nullopt;
  return declare_rows(in, "residual", *spec.residual, of_x.tokens, parts.front().features,
                      View::Access::ReadInPlace, output_width(spec) * size_of(*spec.residual));
}

Val<u32> LinearInputs::feature_tiles() const {
  Vals<u32> sums{constant<u32>(0)};
  for (const Part& part : parts)
    sums.push_back(sums.back() +
                   count_pieces(part.features, features_of_tile(spec, spec.schedule)));
  return sums.back();
}

FeatureTile LinearInputs::feature_tile(const Val<u32>& number) const {
  const int width = features_of_tile(spec, spec.schedule);
  Vals<u32> ranks{number};
  Vals<u32> numbers{constant<u32>(0)};
  for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
    const Val<u32> tiles = count_pieces(parts[i].features, width);
    const Val<bool> is_later = (numbers.back() == i) & (ranks.back() >= tiles);
    ranks.push_back(select(is_later, ranks.back() - tiles, ranks.back()));
    numbers.push_back(select(is_later, static_cast<u32>(i + 1), numbers.back()));
  }
  const Val<u32>& rank = ranks.back();
  if (spec.gated) return {numbers.back(), rank * width, rank * width};
  const int half = width / 2;
  const int distance = std::max(spec.heads.width / 2, half);
  const Val<u32> pair = rank * half;
  const Val<u32> upper = pair / distance * (2 * distance) + pair % distance;
  return {numbers.back(), upper, upper + distance};
}

void LinearInputs::for_part(const Val<u32>& number,
                            const std::function<void(const Part&)>& body) const {
  if (parts.size() == 1) return body(parts.front());
  for (std::size_t i = 0; i < parts.size(); ++i) in.if_(number == i, [&] { body(parts[i]); });
}

}  // namespace ptxgen::kernels

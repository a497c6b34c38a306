// Each kernel makes two passes over its row: one for its statistics, and one to write it. A row
// that fits in registers is read from memory only for the first.
#include <fmt/format.h>

#include <cmath>

#include "rows/row.hpp"
#include "rows/scaling.hpp"

namespace ptxgen::kernels {
namespace {

template <class Function>
Vals<f32> each(const Vals<f32>& values, const Function& function) {
  Vals<f32> results;
  for (const Val<f32>& value : values) results.push_back(function(value));
  return results;
}

/// Combines neighbours, then pairs of those, and so on.
Val<f32> fold(Reduce operation, std::span<const Val<f32>> values) {
  if (values.size() == 1) return values[0];
  const Val<f32> left = fold(operation, values.first(values.size() / 2));
  const Val<f32> right = fold(operation, values.subspan(values.size() / 2));
  return operation == Reduce::Max ? max(left, right) : left + right;
}

/// The sum or the maximum of `term` over the chunks that exist.
template <class Term>
Val<f32> fold(Reduce operation, const Chunks& chunks, const Term& term) {
  Vals<f32> parts;
  for (const Chunk& chunk : chunks)
    parts.push_back(select(chunk.exists, fold(operation, each(chunk.values, term)),
                           operation == Reduce::Max ? -INFINITY : 0.0F));
  return fold(operation, parts);
}

Val<f32> itself(const Val<f32>& x) { return x; }

void softmax(Builder& k, Row& row) {
  const auto weight_below = [](const Val<f32>& peak) {
    return [peak](const Val<f32>& x) { return exp_approx(x - peak); };
  };
  Var<f32> peak = k.var<f32>(-INFINITY, "peak");
  Var<f32> sum = k.var<f32>(0.0F, "sum");
  if (row.is_held()) {
    row.pass([&](Chunks& chunks) {
      peak = row.reduce(Reduce::Max, fold(Reduce::Max, chunks, itself));
      for (Chunk& chunk : chunks) each(chunk.values, weight_below(peak)).swap(chunk.values);
      sum = fold(Reduce::Sum, chunks, itself);
    });
  } else {
    row.pass([&](const Chunks& chunks) {
      const Val<f32> higher = max(peak, fold(Reduce::Max, chunks, itself));
      // While all is -∞, the weights must be 0, not exp(-∞ + ∞).
      const auto weight = weight_below(select(higher == -INFINITY, 0.0F, higher));
      const Val<f32> earlier = sum * weight(peak);
      sum = earlier + fold(Reduce::Sum, chunks, weight);
      peak = higher;
    });
    const Val<f32> highest = row.reduce(Reduce::Max, peak);
    sum *= exp_approx(peak - highest);
    peak = highest;
  }
  const Val<f32> scale = quotient(constant<f32>(1.0F), row.reduce(Reduce::Sum, sum));
  row.pass([&](const Chunks& chunks) {
    for (const Chunk& chunk : chunks) {
      row.write(chunk, each(row.is_held() ? chunk.values : each(chunk.values, weight_below(peak)),
                            [&](const Val<f32>& weight) { return weight * scale; }));
    }
  });
}

/// What a norm subtracts, in two parts, and the mean square of what is left.
struct Moments {
  Val<f32> pivot;
  Val<f32> mean;
  Val<f32> square;
};

auto squared_distance(const Val<f32>& pivot, const Val<f32>& mean) {
  return [=](const Val<f32>& x) {
    const Val<f32> distance = x - pivot - mean;
    return distance * distance;
  };
}

/// Measured from a first estimate of the mean, so that a large offset costs no digits.
Moments centred_moments(Builder& k, Row& row) {
  const auto [sample, sample_size] = row.first_turn();
  const Val<f32> sample_sum = row.reduce(Reduce::Sum, fold(Reduce::Sum, sample, itself));
  const Val<f32> pivot = quotient(sample_sum, sample_size);
  const Val<f32> length = row.length();
  const auto from_pivot = [&](const Val<f32>& x) { return x - pivot; };
  Var<f32> mean = k.var<f32>(0.0F, "mean");
  Var<f32> squares = k.var<f32>(0.0F, "squares");
  if (row.is_held()) {
    row.pass([&](const Chunks& chunks) {
      mean = quotient(row.reduce(Reduce::Sum, fold(Reduce::Sum, chunks, from_pivot)), length);
      squares = fold(Reduce::Sum, chunks, squared_distance(pivot, mean));
    });
  } else {
    // Chan's rule: joining two sets adds a term for the distance between their means.
    Var<f32> count = k.var<f32>(0.0F, "count");
    row.pass([&](const Chunks& chunks) {
      const Val<f32> added =
          fold(Reduce::Sum, chunks, [](const Val<f32>&) { return constant<f32>(1.0F); });
      const Val<f32> added_sum = fold(Reduce::Sum, chunks, from_pivot);
      const Val<f32> added_mean = quotient(added_sum, added);
      const Val<f32> gap = added_mean - mean;
      const Val<f32> pull = gap * quotient(added, count + added);
      squares += fold(Reduce::Sum, chunks, squared_distance(pivot, added_mean));
      squares = fma(gap * pull, count, squares);
      mean += pull;
      count += added;
    });
    const Val<f32> overall = quotient(row.reduce(Reduce::Sum, mean * count), length);
    const Val<f32> gap = mean - overall;
    squares = fma(gap * gap, count, squares);
    mean = overall;
  }
  const Val<f32> total = row.reduce(Reduce::Sum, squares);
  return {pivot, mean, total * rcp_approx(length)};
}

Moments moments_about_zero(Builder& k, Row& row) {
  Var<f32> squares = k.var<f32>(0.0F, "squares");
  row.pass([&](const Chunks& chunks) {
    squares += fold(Reduce::Sum, chunks, [](const Val<f32>& x) { return x * x; });
  });
  const Val<f32> total = row.reduce(Reduce::Sum, squares);
  return {constant<f32>(0.0F), constant<f32>(0.0F), total * rcp_approx(row.length())};
}

void normalize(Builder& k, Row& row, const RowSpec& spec) {
  const Val<f32> eps = k.scalar<f32>("eps");
  const auto vector_if = [&](bool is_wanted, const char* name, bool is_in_f32) {
    const Type type = operand_type(spec, is_in_f32);
    return is_wanted ? std::optional(Line{k.buffer(name, type), type}) : std::nullopt;
  };
  const std::optional<Line> gamma = vector_if(spec.gamma, "gamma", spec.in_f32.gamma);
  const std::optional<Line> beta = vector_if(spec.beta, "beta", spec.in_f32.beta);
  const bool centres = spec.operation == RowOperation::LayerNorm;
  const auto moments_of = centres ? centred_moments : moments_about_zero;
  // Where there is room, gamma is on its way during the reduction.
  std::vector<Vals<f32>> early_gains;
  if (gamma && row.has_spare_registers()) {
    for (const Chunk& chunk : row.first_turn().first)
      early_gains.push_back(row.read_beside(*gamma, chunk));
  }
  const auto gains_of = [&](const Row& source, const Chunks& chunks, const Chunk& chunk) {
    if (source.is_held() && !early_gains.empty())
      return early_gains[static_cast<std::size_t>(&chunk - chunks.data())];
    return gamma ? source.read_beside(*gamma, chunk)
                 : Vals<f32>(chunk.values.size(), constant<f32>(1.0F));
  };
  const auto write = [&](Row& source, const Moments& moments, const Val<f32>& spread) {
    const Val<f32> scale = rsqrt_approx(spread);
    source.pass([&](const Chunks& chunks) {
      for (const Chunk& chunk : chunks) {
        const Vals<f32> gains = gains_of(source, chunks, chunk);
        const Vals<f32> offsets = beta ? source.read_beside(*beta, chunk)
                                       : Vals<f32>(chunk.values.size(), constant<f32>(-0.0F));
        Vals<f32> results;
        for (std::size_t i = 0; i < chunk.values.size(); ++i) {
          const Val<f32> x =
              centres ? chunk.values[i] - moments.pivot - moments.mean : chunk.values[i];
          results.push_back(fma(x * scale, gains[i], offsets[i]));
        }
        source.write(chunk, results);
      }
    });
  };

  const Moments moments = moments_of(k, row);
  const Val<f32> spread = moments.square + eps;
  if (!may_need_scaling(operand_type(spec, spec.residual && spec.in_f32.residual)))
    return write(row, moments, spread);
  const Val<bool> is_extreme = needs_scaling(spread);
  const auto plainly = [&] { write(row, moments, spread); };
  const auto with_scaling = [&] {
    const Val<f32> factor = scaling_for(spread, moments.pivot);
    Row scaled(row, is_extreme, factor);
    const Moments again = moments_of(k, scaled);
    write(scaled, again, again.square + scaled_eps(eps, factor));
  };
  if (!row.shares_its_warp()) return k.if_(is_extreme, with_scaling, plainly);
  // The whole warp must shuffle, yet no row's result may depend on its neighbours.
  k.if_(!is_extreme, plainly);
  k.if_(k.ballot(is_extreme) != 0, with_scaling);
}

}  // namespace

Kernel row_kernel(const RowSpec& spec, Target target) {
  const RowTiling tiling(spec);
  Builder k(name_of(spec.operation), target, {static_cast<u32>(tiling.threads())}, tiling.blocks);
  k.min_blocks_per_sm(1);
  k.describe(fmt::format(
      "Rows of {}, {} {} bytes; strides count elements",
      spec.capacity != 0 ? fmt::format("up to {} elements", spec.capacity) : "any length",
      spec.peels ? "apart in x and y by a multiple of" : "aligned to", spec.alignment));
  k.describe(tiling.blocks > 1 ? fmt::format("Grid: x = rows * {}", tiling.blocks)
                               : fmt::format("Grid: x = ceil(rows / {})", tiling.rows_per_block()));
  k.await_earlier_kernel();
  Row row(k, spec, tiling);
  spec.operation == RowOperation::Softmax ? softmax(k, row) : normalize(k, row, spec);
  return k.finish([spec, tiling](const Call& call) { return plan_grid(spec, tiling, call); });
}

}  // namespace ptxgen::kernels

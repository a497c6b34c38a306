#include "gemm/epilogue.hpp"

#include <algorithm>

namespace ptxgen::kernels {
namespace {

/// Of C and the residual, for each thread.
constexpr int kBytesInFlight = 128;
constexpr int kLongActivationsAtOnce = 32;
/// The registers that accumulators and a prefetched bias may take.
constexpr int kMostHeld = 192;
/// The registers that an element may take in a hook, and again for each of the hook's inputs.
constexpr int kBytesOfHook = 4;

}  // namespace

Epilogue::Epilogue(const GemmInputs& in, const Val<u32>& item, const Val<u32>& end)
    : in_(in),
      c_(in.c.matrix({item}).viewing(in.c.at({item}), end, in.n)),
      residual_(in.residual ? std::optional(in.residual->matrix({item})) : std::nullopt) {}

Epilogue::Place Epilogue::at(const Val<u32>& row, const Val<u32>& col) const {
  const auto within = [&](const GlobalMatrix& matrix) {
    const Global<std::byte> top = matrix.data.advanced(col, size_of(matrix.element));
    return top.advanced(mul_wide(row, matrix.stride), size_of(matrix.element));
  };
  return {row, col, within(c_), residual_ ? std::optional(within(*residual_)) : std::nullopt};
}

Vals<f32> Epilogue::load_bias(const Val<u32>& col, int count) const {
  if (!in_.bias) return {};
  const Type type = bias_type(in_.spec);
  const Val<bool> exists = col < in_.n;
  return load_floats(in_.bias->at({col}), type, count, exists);
}

Vals<f32> Epilogue::load_own_bias(const RegisterTile& sums, const Val<u32>& first_col, int j,
                                  int count) const {
  if (!in_.bias) return {};
  const Type type = bias_type(in_.spec);
  const int step = sums.layout().cols.step(j);
  const Val<u32> own_col = first_col + sums.col(0);
  const Val<bool> exists = cast<s32>(in_.n - own_col) > step;
  return load_floats(in_.bias->at({own_col}) + step * size_of(type), type, count, exists);
}

Vals<f32> Epilogue::prefetch_bias(const RegisterTile& sums, const Val<u32>& first_col) const {
  Vals<f32> bias;
  const int held = sums.own_rows() * sums.own_cols() + sums.own_cols();
  if (in_.spec.reads_c || in_.residual || in_.split || in_.spec.epilogue ||
      held > (has_long_epilogue(in_.spec) ? kMostHeld - 32 : kMostHeld))
    return bias;
  const int count = std::min(sums.layout().cols.run(), output_width(in_.spec));
  for (int j = 0; j < sums.own_cols(); j += count) {
    for (const Val<f32>& value : load_own_bias(sums, first_col, j, count)) bias.push_back(value);
  }
  return bias;
}

Epilogue::Addends Epilogue::load_addends(Vals<f32> bias, const Place& place, int ahead, int count,
                                         const Val<bool>& exists) const {
  const auto read = [&](const Global<std::byte>& from, Type type, const Val<bool>& when) {
    return load_floats(from + ahead * size_of(type), type, count, when);
  };
  return {std::move(bias),
          in_.spec.reads_c ? read(place.c, output_type(in_.spec), exists & (in_.beta != 0.0F))
                           : Vals<f32>(),
          place.residual ? read(*place.residual, in_.spec.residual.value(), exists) : Vals<f32>()};
}

Val<f32> Epilogue::finish(Arg<f32> sum, const Addends& addends, HookReader& reader,
                          const Place& place, int ahead, int i) const {
  const auto at = static_cast<std::size_t>(i);
  const auto& [bias, old, residual] = addends;
  std::optional<Val<f32>> term;
  if (!old.empty()) {
    term.emplace(bias.empty() ? in_.beta * old[at] : fma(in_.beta, old[at], bias[at]));
  } else if (!bias.empty()) {
    term.emplace(bias[at]);
  }
  const GemmSpec& spec = in_.spec;
  const Val<f32> activated =
      activate(spec.activation, term ? fma(in_.alpha, sum, *term) : in_.alpha * sum,
               spec.epilogue || spec.residual ? Type::F32 : output_type(spec));
  const auto hooked = [&] {
    // An element past the edge stands in for the last, so that a hook sees only places that exist.
    const Val<s32> row = cast<s32>(min(place.row, c_.rows - 1));
    const Val<u32> col = place.col + (ahead + i);
    const Val<bool> has_row = place.row < c_.rows;
    reader.used_if(has_row & (col < in_.n));
    return spec.epilogue(reader, activated, row, cast<s32>(min(col, in_.n - 1)));
  };
  const Val<f32> result = spec.epilogue ? hooked() : activated;
  return residual.empty() ? result : result + residual[at];
}

void Epilogue::write(const Vals<f32>& sums, const Vals<f32>& bias, const Place& place,
                     const Val<bool>& exists) const {
  const Addends addends = load_addends(bias, place, 0, static_cast<int>(sums.size()), exists);
  Vals<f32> results;
  HookReader reader(in_.of_hook);
  for (const Val<f32>& sum : sums)
    results.push_back(finish(sum, addends, reader, place, 0, static_cast<int>(results.size())));
  reader.close();
  store_floats(place.c, output_type(in_.spec), results, exists);
}

// The assembler would start every load, or every polynomial, and then spill. So a branch ends each
// batch of them.
int Epilogue::columns_at_once(const RegisterTile& sums, int count) const {
  const GemmSpec& spec = in_.spec;
  const auto in_register = [&](Type type) { return std::max(size_of(type) * count, 4) / count; };
  int loaded = spec.reads_c ? in_register(output_type(spec)) : 0;
  if (spec.residual) loaded += in_register(*spec.residual);
  if (spec.epilogue) loaded += kBytesOfHook * (1 + static_cast<int>(spec.epilogue.inputs().size()));
  if (loaded != 0) return round_up(std::max(kBytesInFlight / (loaded * sums.own_rows()), 1), 2);
  if (!has_long_epilogue(spec) || sums.own_rows() * sums.own_cols() <= 2 * kLongActivationsAtOnce)
    return sums.own_cols();
  return round_up(kLongActivationsAtOnce / sums.own_rows(), 2);
}

void Epilogue::apply(RegisterTile& sums, const Vals<f32>& prefetched_bias,
                     const Val<u32>& first_row, const Val<u32>& first_col) const {
  struct Row {
    Place place;
    Val<s32> cols_left;
  };
  std::vector<Row> rows;
  for (int i = 0; i < sums.own_rows(); ++i) {
    if (!in_.spec.reads_c && !in_.residual && !in_.spec.epilogue) {
      rows.push_back({{first_row, first_col, c_.data, {}}, constant<s32>(0)});
      continue;
    }
    const Val<u32> row = first_row + sums.row(i);
    const Val<u32> col = first_col + sums.col(0);
    const Val<s32> cols_left = cast<s32>(in_.n - col);
    rows.push_back({at(row, col), select(row < c_.rows, cols_left, 0)});
  }

  const AxisLayout& cols = sums.layout().cols;
  const int count = std::min(cols.run(), output_width(in_.spec));
  const auto finish_columns = [&](int j, HookReader& reader) {
    const Vals<f32> bias = prefetched_bias.empty() ? load_own_bias(sums, first_col, j, count)
                                                   : Vals<f32>(prefetched_bias.begin() + j,
                                                               prefetched_bias.begin() + j + count);
    for (int i = 0; i < sums.own_rows(); ++i) {
      const auto& [place, cols_left] = rows[static_cast<std::size_t>(i)];
      const Addends addends =
          load_addends(bias, place, cols.step(j), count, cols_left > cols.step(j));
      for (int l = 0; l < count; ++l)
        sums.own(i, j + l) = finish(sums.own(i, j + l), addends, reader, place, cols.step(j), l);
    }
  };

  const int batch = columns_at_once(sums, count);
  for (int first = 0; first < sums.own_cols(); first += batch) {
    in_.in.if_(first == 0 ? constant<bool>(true) : first_col + cols.step(first) < in_.n, [&] {
      HookReader reader(in_.of_hook);
      for (int j = first; j < std::min(first + batch, sums.own_cols()); j += count)
        finish_columns(j, reader);
      reader.close();
    });
  }
}

}  // namespace ptxgen::kernels

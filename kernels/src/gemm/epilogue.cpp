#include "gemm/epilogue.hpp"

#include <algorithm>

namespace ptxgen::kernels {
namespace {

/// Of C and the residual, for each thread.
constexpr int kBytesInFlight = 128;
constexpr int kLongActivationsAtOnce = 64;

Global<std::byte> skip(const Global<std::byte>& data, const Val<u32>& count, const Val<u64>& stride,
                       Type type) {
  return data.advanced(cast<u64>(count) * stride, size_of(type));
}

}  // namespace

Epilogue::Epilogue(const Inputs& in, const Val<u32>& item)
    : in_(in),
      first_{skip(in.c, item, in.stride_c, output_type(in.spec)),
             in.residual ? std::optional(skip(*in.residual, item, in.stride_r.value(),
                                              in.spec.residual.value()))
                         : std::nullopt} {}

Epilogue::Place Epilogue::at(const Val<u32>& row, const Val<u32>& col) const {
  const auto within = [&](const Global<std::byte>& data, const Val<u32>& stride, Type type) {
    const Global<std::byte> top = data.advanced(col, size_of(type));
    return top.advanced(mul_wide(row, stride), size_of(type));
  };
  return {within(first_.c, in_.ldc, output_type(in_.spec)),
          first_.residual
              ? std::optional(within(*first_.residual, in_.ldr.value(), in_.spec.residual.value()))
              : std::nullopt};
}

Vals<f32> Epilogue::load_bias(const Val<u32>& col, int count) const {
  if (!in_.bias) return {};
  const Type type = bias_type(in_.spec);
  const Val<bool> exists = col < in_.n;
  return load_floats(in_.bias->advanced(col, size_of(type)), type, count, exists);
}

Vals<f32> Epilogue::load_own_bias(const RegisterTile& sums, const Val<u32>& first_col, int j,
                                  int count) const {
  if (!in_.bias) return {};
  const Type type = bias_type(in_.spec);
  const int step = sums.layout().cols.step(j);
  const Val<u32> own_col = first_col + sums.col(0);
  const Val<bool> exists = cast<s32>(in_.n - own_col) > step;
  return load_floats(in_.bias->advanced(own_col, size_of(type)) + step * size_of(type), type, count,
                     exists);
}

Vals<f32> Epilogue::prefetch_bias(const RegisterTile& sums, const Val<u32>& first_col) const {
  Vals<f32> bias;
  if (in_.spec.reads_c || in_.residual || in_.split) return bias;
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

Val<f32> Epilogue::finish(Arg<f32> sum, const Addends& addends, std::size_t i) const {
  const auto& [bias, old, residual] = addends;
  std::optional<Val<f32>> term;
  if (!old.empty()) {
    term.emplace(bias.empty() ? in_.beta * old[i] : fma(in_.beta, old[i], bias[i]));
  } else if (!bias.empty()) {
    term.emplace(bias[i]);
  }
  const Val<f32> activated =
      activate(in_.spec.activation, term ? fma(in_.alpha, sum, *term) : in_.alpha * sum);
  return residual.empty() ? activated : activated + residual[i];
}

void Epilogue::write(const Vals<f32>& sums, const Vals<f32>& bias, const Place& place,
                     const Val<bool>& exists) const {
  const Addends addends = load_addends(bias, place, 0, static_cast<int>(sums.size()), exists);
  Vals<f32> results;
  for (const Val<f32>& sum : sums) results.push_back(finish(sum, addends, results.size()));
  store_floats(place.c, output_type(in_.spec), results, exists);
}

void Epilogue::apply(RegisterTile& sums, const Vals<f32>& prefetched_bias,
                     const Val<u32>& first_row, const Val<u32>& first_col) const {
  struct Row {
    Place place;
    Val<s32> cols_left;
  };
  std::vector<Row> rows;
  for (int i = 0; i < sums.own_rows(); ++i) {
    if (!in_.spec.reads_c && !in_.residual) {
      rows.push_back({first_, constant<s32>(0)});
      continue;
    }
    const Val<u32> row = first_row + sums.row(i);
    const Val<u32> col = first_col + sums.col(0);
    const Val<s32> cols_left = cast<s32>(in_.n - col);
    rows.push_back({at(row, col), select(row < in_.m, cols_left, 0)});
  }

  const AxisLayout& cols = sums.layout().cols;
  const int count = std::min(cols.run(), output_width(in_.spec));
  const auto finish_columns = [&](int j) {
    const Vals<f32> bias = prefetched_bias.empty() ? load_own_bias(sums, first_col, j, count)
                                                   : Vals<f32>(prefetched_bias.begin() + j,
                                                               prefetched_bias.begin() + j + count);
    for (int i = 0; i < sums.own_rows(); ++i) {
      const auto& [place, cols_left] = rows[static_cast<std::size_t>(i)];
      const Addends addends =
          load_addends(bias, place, cols.step(j), count, cols_left > cols.step(j));
      for (int l = 0; l < count; ++l)
        sums.own(i, j + l) = finish(sums.own(i, j + l), addends, static_cast<std::size_t>(l));
    }
  };

  // The assembler would start every load, or every polynomial, and then spill. So a branch ends
  // each batch of them.
  const int element = size_of(output_type(in_.spec));
  const auto in_register = [&](int bytes) { return std::max(bytes * count, 4) / count; };
  const int in_column =
      sums.own_rows() * ((in_.spec.reads_c ? in_register(element) : 0) +
                         (in_.residual ? in_register(size_of(in_.spec.residual.value())) : 0));
  const int batch = in_column != 0 ? round_up(kBytesInFlight / in_column, 2)
                    : in_.spec.activation == Activation::GeluErf
                        ? kLongActivationsAtOnce / sums.own_rows()
                        : sums.own_cols();
  for (int first = 0; first < sums.own_cols(); first += batch) {
    in_.in.if_(first == 0 ? constant<bool>(true) : first_col + cols.step(first) < in_.n, [&] {
      for (int j = first; j < std::min(first + batch, sums.own_cols()); j += count)
        finish_columns(j);
    });
  }
}

}  // namespace ptxgen::kernels

// A block for each token. A quantised row is decoded as the linear kernels decode it.
#include <ptxgen/kernels/tokens.hpp>

#include "checks.hpp"
#include "indexing.hpp"
#include "weights/decoder.hpp"

namespace ptxgen::kernels {
namespace {

constexpr std::string_view kName = "embedding";
constexpr u32 kThreads = 128;

s64 line_length(const EmbeddingSpec& spec) {
  return spec.format ? strip_words(*spec.format, spec.depth) : spec.depth;
}

}  // namespace

Kernel embedding(const EmbeddingSpec& spec, Target target) {
  if (!is_fp8(spec.table)) check_type(kName, spec.table);
  check_type(kName, spec.output);
  check_index_type(kName, "ids", spec.ids);
  check_range(kName, "the length of a row", spec.depth, 1, kMaxSize / 2);
  Builder k(kName, target, {kThreads});
  k.describe(fmt::format("out[i] = table[ids[i]], for rows of {} {}; strides count elements",
                         spec.depth, spec.format ? spec.format->name : name_of(spec.table)));
  k.describe("Grid: x = count");
  k.await_earlier_kernel();
  const int alignment = spec.aligned ? 16 : 1;
  const Val<u32> rows = k.scalar<u32>("rows");
  const Val<u32> count = k.scalar<u32>("count");
  const View table = declare_rows(k, "table", spec.format ? Type::U64 : spec.table,
                                  spec.format ? count_pieces(rows, kStripRows) : rows,
                                  static_cast<int>(line_length(spec)), View::Access::Read,
                                  spec.format ? 16 : alignment);
  const View ids(k, "ids", spec.ids, {count});
  const View out =
      declare_rows(k, "out", spec.output, count, spec.depth, View::Access::Written, alignment);
  const std::optional<View> order =
      spec.reorders ? std::optional(View(k, "order", Type::S32, {spec.depth})) : std::nullopt;

  const Val<u32> token = k.block_x();
  const Val<u64> id = cast<u64>(load_index(ids.at({token}), spec.ids));
  k.trap_if(id >= cast<u64>(rows));
  const Val<u32> row = cast<u32>(id);
  const auto write = [&](const Val<u32>& col, const std::vector<Val<f32>>& values) {
    if (spec.aligned && !order)
      return store_floats(out.at({token, col}), spec.output,
                          Vals<f32>(values.begin(), values.end()));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Val<u32> own =
          order ? min(load(order->at({col}).as<u32>() + i), spec.depth - 1) : col + i;
      store_floats(out.at({token, own}), spec.output, {values[i]});
    }
  };

  if (spec.format) {
    const SliceLayout layout(*spec.format);
    k.for_(k.thread_x(), spec.depth / WeightSlice::kRun, kThreads, [&](const Val<u32>& number) {
      k.no_unroll();
      const Val<u32> run = number % SliceLayout::kRuns;
      const Global<std::byte> slice =
          table.at({row / kStripRows}).advanced(number / SliceLayout::kRuns, layout.bytes());
      const WeightDecoder<Val<f32>, Space::Global> decoder(k, *spec.format, Type::F32, slice,
                                                           row % kStripRows);
      int slot = 0;
      for (const std::vector<Val<f32>>& eight : decoder.whole_run(run))
        write(fma(SliceLayout::eight_in(slot++, run), 8, number * WeightSlice::kRun), eight);
    });
  } else {
    const int width = std::max(alignment / std::min(size_of(spec.table), size_of(spec.output)), 1);
    k.for_(k.thread_x() * width, spec.depth, kThreads * static_cast<u32>(width),
           [&](const Val<u32>& col) {
             write(col, load_floats(table.at({row, col}), spec.table, width));
           });
  }
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("count")}; });
}

Arguments arguments(const EmbeddingSpec& spec, const EmbeddingCall& call) {
  check_range(kName, "rows", call.rows);
  Arguments all{call.rows,
                call.count,
                call.table.data,
                call.table.stride.value_or(line_length(spec)),
                call.ids,
                call.out.data,
                call.out.stride.value_or(spec.depth)};
  if (spec.reorders) all.emplace_back(call.order);
  return all;
}

}  // namespace ptxgen::kernels

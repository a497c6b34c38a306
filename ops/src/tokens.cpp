// The embedding, RoPE, and the choice of the next token.
#include <fmt/format.h>

#include "dispatch.hpp"
#include "output.hpp"

namespace ptxgen::ops {
namespace {

bool is_aligned(const Tensor& rows) {
  return has_aligned_rows(rows) && rows.size(-1) * size_of(rows.type()) % 16 == 0;
}

void check_table(const Checker& check, const Weights& table, const Into& into) {
  const Tensor& ids = check.first();
  check.any_index("ids", ids);
  table.quantized() ? check.same_device("table", table.stored())
                    : check.any_float("table", table.stored());
  if (table.shape().size() != 2)
    check.mismatch("table", table.stored(), "the table must be [rows, depth]");
  if (!into.out) return;
  check.any_float("out", *into.out);
  check.shaped("out", *into.out, declared::Embedding::result_shape(table, ids));
}

void check_offset(const Checker& check, const SampleOptions& options) {
  if (!options.offset) return;
  check.same_device("offset", *options.offset);
  const Type type = options.offset->type();
  if (!is_integer(type) || size_of(type) < 4 || options.offset->count() != 1) {
    throw ArgumentError(
        fmt::format("sample: offset must be one integer of 32 or 64 bits, not {} {}", name_of(type),
                    text_of(options.offset->shape())));
  }
}

template <class Op>
Tensor choose(const Tensor& x, const SampleOptions& options, bool draws) {
  Dispatch dispatch(Op(), options, x);
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const Checker check(Op::kName, Op::kOperands[0], x);
  if (x.rank() == 0 || x.size(-1) == 0)
    check.mismatch(Op::kOperands[0], x, "its last axis must not be empty");
  check_offset(check, options);
  const Shape shape = Op::result_shape(x);
  check.exactly("out", options.into.out, shape, Type::S32);
  const Output output(x.device(), Type::S32, shape, options.into, [&](const Tensor& out) {
    return out.is_contiguous() && is_apart_from_all(out, {x, options.offset.value_or(x)});
  });
  if (count_of(shape) == 0) return output.finish();

  const Tensor rows = as_rows(x, {count_of(shape), x.size(-1)}, options.into.stream);
  const kernels::ChoiceCall call{row_operand(rows),
                                 output.target().span(),
                                 rows.size(0),
                                 rows.size(1),
                                 options.temperature,
                                 options.top_k,
                                 options.top_p,
                                 options.seed,
                                 options.offset ? options.offset->span() : DeviceSpan{},
                                 options.offset ? options.offset->type() : Type::S64};
  dispatch.launch(kernels::choose, kernels::fit(kernels::ChoiceSpec{x.type(), draws}, call), call,
                  output.target());
  return output.finish();
}

}  // namespace

Tensor embedding(const Weights& table, const Tensor& ids, const Into& into) {
  const declared::Embedding::Options options{into};
  // The call takes its device's options from the ids, since a table serves many handles.
  Dispatch dispatch(declared::Embedding(), options, ids, table);
  const Checker check("embedding", "ids", ids, Checker::First::Any);
  const Device& device = ids.device();
  if (can_read_indices(device)) {
    check_table(check, table, into);
    check_indices("embedding", "ids", ids, table.shape()[0], "the table");
  }
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);
  check_table(check, table, into);

  const Shape matrix{ids.count(), table.shape()[1]};
  const Type type =
      into.out ? into.out->type() : declared::Embedding::result_type(table, ids).value();
  const Output output(
      device, type, declared::Embedding::result_shape(table, ids), into, [&](const Tensor& out) {
        return has_rows(seen_as(out, matrix)) && is_apart_from_all(out, {table.stored(), ids});
      });
  if (count_of(matrix) == 0) return output.finish();

  const std::optional<Quantized>& quantized = table.quantized();
  const Tensor* order = quantized ? pointer_to(quantized->order()) : nullptr;
  const Tensor rows = as_rows(table.stored(), table.stored().shape(), into.stream);
  const Tensor dense_ids = as_dense(ids, into.stream);
  const Tensor out = output.target().view(matrix);
  const kernels::EmbeddingSpec spec{
      .table = quantized ? Type::F32 : rows.type(),
      .format = quantized ? std::optional(quantized->format()) : std::nullopt,
      .output = type,
      .ids = ids.type(),
      .depth = narrowed(matrix[1]),
      .reorders = order != nullptr,
      .aligned = is_aligned(rows) && is_aligned(out)};
  const kernels::EmbeddingCall call{
      row_operand(rows), table.shape()[0], dense_ids.span(),
      matrix[0],         row_operand(out), order != nullptr ? order->span() : DeviceSpan{}};
  dispatch.launch(kernels::embedding, spec, call, output.target());
  return output.finish();
}

Tensor rope(const Tensor& x, const Tensor& positions, const RopeOptions& options) {
  Dispatch dispatch(declared::Rope(), options, x, positions);
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const Checker check("rope", "x", x);
  if (x.rank() != 3 || x.size(2) % 2 != 0)
    check.mismatch("x", x, "it must be [tokens, heads, an even head_dim]");
  check_rope(check, positions, options, x.size(2));
  const Into& into = options.into;
  if (into.out && is_fp8(into.out->type())) {
    check.exactly("out", into.out, x.shape(), into.out->type());
  } else {
    check.alike_or_f32("out", into.out, x.shape());
  }
  const Output output(
      x.device(), into.out.value_or(x).type(), x.shape(), into, [&](const Tensor& out) {
        return has_rows(out) && (!may_overlap(out, x) || are_same_elements(out, x)) &&
               is_apart_from_all(out, {positions, options.frequencies.value_or(positions)});
      });
  if (x.count() == 0) return output.finish();

  const Tensor from = as_rows(x, x.shape(), into.stream);
  const Tensor& to = output.target();
  const Tensor dense_positions = as_dense(positions, into.stream);
  const std::optional<Tensor> frequencies =
      options.frequencies ? std::optional(as_dense(*options.frequencies, into.stream))
                          : std::nullopt;
  const kernels::RopeSpec spec{
      .type = x.type(),
      .output = to.type(),
      .positions = positions.type(),
      .width = narrowed(x.size(2)),
      .interleaved = options.interleaved,
      .base = frequencies ? 1 : options.base,
      .frequencies = frequencies ? std::optional(frequencies->type()) : std::nullopt,
      .aligned = is_aligned(from) && is_aligned(to) && x.size(2) % 8 == 0};
  const kernels::RopeCall call{{from.span(), from.stride(0), from.stride(1)},
                               {to.span(), to.stride(0), to.stride(1)},
                               x.size(0),
                               x.size(1),
                               dense_positions.span(),
                               frequencies ? frequencies->span() : DeviceSpan{}};
  dispatch.launch(kernels::rope, spec, call, to);
  return output.finish();
}

Tensor argmax(const Tensor& x, const Into& into) {
  return choose<declared::Argmax>(x, {.into = into}, false);
}

Tensor sample(const Tensor& logits, const SampleOptions& options) {
  Tensor chosen = choose<declared::Sample>(logits, options, options.temperature != 0);
  if (options.offset) advance(*options.offset, 1, options.into.stream);
  return chosen;
}

void advance(const Tensor& counters, s64 by, const std::optional<Stream>& stream) {
  if (!counters.is_contiguous()) {
    throw ShapeError(fmt::format("advance: the counters must be contiguous, and have strides {}",
                                 text_of(counters.strides())));
  }
  const Device& device = counters.device();
  const Into into{.stream = stream};
  Dispatch(into, device)
      .launch(
          counters.type(), [&] { return kernels::advance(counters.type(), device.target()); },
          {counters.span(), counters.count(), by}, counters);
}

}  // namespace ptxgen::ops

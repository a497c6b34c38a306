// The backward passes of RoPE and the embedding.
#include <bit>
#include <ptxgen/detail/declared_ops.hpp>

#include "training/work.hpp"

namespace ptxgen::ops::backward {

void rope(const Tensor& x, const Tensor& positions, const RopeOptions& options, Update update) {
  const Checker check("rope's backward pass", "x", x);
  const BackwardPass pass(check.op(), x, options.into, x.shape(), update);
  pass.refuse_derivative("the frequencies", gradient_of(options.frequencies).has_value());
  check.any_index("positions", positions);
  pass.check_gradients({x});
  if (!x.grad()) return;
  const auto negate = [](const std::vector<detail::Value>& values) {
    return detail::apply(detail::Unary::Negate, {values[0], {}});
  };
  const Tensor back =
      declared::map_values({positions.on(pass.device())}, negate, {.stream = pass.stream()});
  RopeOptions turning = options;
  turning.into = pass.into(pass.adds() ? pass.scratch(Type::F32, x.shape()) : *x.grad());
  const Tensor turned = ops::rope(pass.as_type(pass.incoming(), x.type()), back, turning);
  if (pass.adds()) pass.give(x.grad(), turned);
}

void embedding(const Weights& table, const Tensor& ids, const Into& into, Update update) {
  constexpr s64 kBlocksPerProcessor = 8;
  const Checker check("embedding's backward pass", "ids", ids, Checker::First::Any);
  const BackwardPass pass(check.op(), ids, into, declared::Embedding::result_shape(table, ids),
                          update);
  pass.refuse_derivative("quantised weights", table.quantized().has_value());
  const Tensor& rows = table.stored();
  check.any_index("ids", ids);
  check.any_float("table", rows);
  if (rows.rank() != 2) check.mismatch("table", rows, "the table must be [rows, depth]");
  if (can_read_indices(ids.device()))
    check_indices(check.op(), "ids", ids, rows.size(0), "the table");
  pass.check_gradients({rows});
  if (!rows.grad()) return;

  // A common token has thousands of terms, which 16 bits would lose.
  const Tensor& gradient = *rows.grad();
  const bool is_direct = gradient.type() == Type::F32 && gradient.is_contiguous();
  const Tensor sums = is_direct ? gradient : pass.scratch(Type::F32, rows.shape());
  if (!is_direct || !pass.adds()) pass.fill(sums, 0);
  if (pass.incoming().count() != 0) {
    const Tensor dense_ids = as_dense(ids, pass.stream());
    const Tensor dy = as_dense(pass.incoming().on(pass.device()), pass.stream());
    const u64 blocks = std::bit_floor(static_cast<u64>(
        std::clamp<s64>(pass.device().processors() * kBlocksPerProcessor, 1, ids.count())));
    pass.launch(kernels::EmbeddingBackwardSpec{ids.type(), dy.type()},
                {ids.count(), rows.size(1), rows.size(0), blocks, dense_ids.span(), dy.span(),
                 sums.span()});
  }
  if (!is_direct) pass.give(gradient, sums);
}

}  // namespace ptxgen::ops::backward

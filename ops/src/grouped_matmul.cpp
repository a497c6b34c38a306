#include <fmt/format.h>

#include "dispatch.hpp"
#include "matrices.hpp"

namespace ptxgen::ops {
namespace {

void check_shapes(const Tensor& a, const Tensor& b, const Tensor& offsets, const Into& into) {
  const Checker check("grouped_matmul", "a", a);
  check.alike("b", b);
  if (a.rank() != 2 || b.rank() != 3 || a.size(1) != b.size(1))
    check.mismatch("b", b, "they must be [rows, k] and [groups, k, n]");
  if (b.size(0) < 1 || b.size(0) > kernels::kMostGroups)
    check.mismatch("b", b, fmt::format("there must be from 1 to {} groups", kernels::kMostGroups));
  check.exactly("offsets", offsets, {b.size(0)}, Type::S32);
  check.alike_or_f32("out", into.out, {a.size(0), b.size(2)});
}

void check_ends(const Tensor& offsets, s64 rows) {
  const std::vector<s32> ends = offsets.read<s32>();
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (ends[i] >= (i == 0 ? 0 : ends[i - 1]) && ends[i] <= rows) continue;
    throw ArgumentError(fmt::format(
        "grouped_matmul: offsets[{}] is {}, and offsets must rise from 0 to at most the {} rows", i,
        ends[i], rows));
  }
}

}  // namespace

Tensor grouped_matmul(const Tensor& a, const Tensor& b, const Tensor& offsets, const Into& into) {
  const declared::GroupedMatmul::Options options{into};
  Dispatch dispatch(declared::GroupedMatmul(), options, a, b, offsets);
  check_shapes(a, b, offsets, into);
  const Device& device = a.device();
  if (can_read_indices(device)) check_ends(offsets, a.size(0));
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);

  const s64 m = a.size(0);
  const s64 n = b.size(2);
  const Type type = into.out.value_or(a).type();
  const Output output(device, type, {m, n}, into, [&](const Tensor& out) {
    return is_row_major(out.try_view({1, m, n})) && is_apart_from_all(out, {a, b, offsets});
  });
  if (m * n == 0) return output.finish();

  const Matrices lhs = as_row_major(a, {1, m, a.size(1)}, into.stream);
  const Matrices rhs = as_matrices(b, b.shape(), into.stream);
  const Tensor ends = as_dense(offsets, into.stream);
  const kernels::GemmCall call{.a = lhs.operand(),
                               .b = rhs.operand(),
                               .c = Matrices{output.target().view({1, m, n}), false}.operand(),
                               .m = m,
                               .n = n,
                               .k = a.size(1),
                               .batch = b.size(0),
                               .offsets = ends.span()};
  const kernels::GemmSpec spec{
      .type = a.type(), .output = type, .trans_b = rhs.is_transposed, .grouped = true};
  dispatch.launch(kernels::gemm, fit(spec, call, device.processors(), device.target()), call,
                  output.target());
  return output.finish();
}

}  // namespace ptxgen::ops

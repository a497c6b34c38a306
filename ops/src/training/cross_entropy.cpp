#include <fmt/format.h>

#include <ptxgen/detail/declared_ops.hpp>

#include "training/work.hpp"

namespace ptxgen::ops {
namespace {

/// The rows of one call, with their targets.
class Rows {
 public:
  /// The checker's tensor has a row for each target.
  Rows(const Checker& check, const Tensor& targets, s64 classes, s64 ignored,
       const std::optional<Stream>& stream)
      : work_(check.first().device(), stream),
        ignored_(ignored),
        targets_(checked(check, targets, classes)) {}

  s64 count() const { return targets_.count(); }

  /// Writes the losses of some rows, or with a factor, their logits' gradients.
  void launch(const Tensor& logits, s64 first, const Tensor& to, const Tensor* factor = nullptr,
              bool adds = false) const {
    if (logits.count() == 0) return;
    const Tensor targets = targets_.slice(0, first, first + logits.size(0));
    const bool is_aligned = are_aligned({logits, factor != nullptr ? to : logits});
    Arguments arguments{logits.size(0), logits.size(1), ignored_, logits.span(), targets.span()};
    if (factor != nullptr) arguments.emplace_back(factor->span());
    arguments.emplace_back(to.span());
    work_.launch(
        kernels::CrossEntropySpec{
            logits.type(), targets.type(),
            factor != nullptr ? std::optional(to.type()) : std::nullopt, adds,
            kernels::RowShare::choose(logits.size(1), logits.type(), is_aligned)},
        std::move(arguments));
  }

  /// A sum, or the mean's gradient, over the number of rows that count.
  Tensor divided(const Tensor& total, const Into& into) const {
    const auto counts = [this](const std::vector<detail::Value>& values) {
      return (Val<s64>(detail::convert(Type::S64, {values[0], {}})) != ignored_).untyped();
    };
    const Tensor flags =
        declared::map_values({targets_}, counts, work_.into(work_.scratch(Type::F32, {count()})));
    return map(
        {work_.sum_to(flags, {}), total}, [](const Vals<f32>& in) { return in[1] / in[0]; }, into);
  }

 private:
  Tensor checked(const Checker& check, const Tensor& targets, s64 classes) const {
    const Shape& shape = check.first().shape();
    if (shape.empty() || classes == 0)
      check.mismatch("targets", targets, "there must be a last axis, and a class");
    check.any_index("targets", targets);
    check.shaped("targets", targets, {shape.begin(), shape.end() - 1});
    const Tensor dense =
        as_dense(targets.on(work_.device()), work_.stream()).view({targets.count()});
    if (can_read_indices(work_.device())) check_range(check.op(), dense, classes);
    return dense;
  }

  void check_range(std::string_view op, const Tensor& targets, s64 classes) const {
    const auto check_all = [&](const auto& all) {
      for (std::size_t i = 0; i < all.size(); ++i) {
        if (all[i] == ignored_ || (all[i] >= 0 && all[i] < classes)) continue;
        throw ArgumentError(
            fmt::format("{}: target {} is {}, and there are {} classes", op, i, all[i], classes));
      }
    };
    targets.type() == Type::S32 ? check_all(targets.read<s32>()) : check_all(targets.read<s64>());
  }

  Work work_;
  s64 ignored_;
  Tensor targets_;
};

Tensor dense_matrix(const Tensor& tensor, s64 rows, const std::optional<Stream>& stream) {
  return as_dense(tensor, stream).view({rows, tensor.size(-1)});
}

Tensor mean_of(const Checker& check, const Rows& rows, const Tensor& losses, const Into& into) {
  check.exactly("out", into.out, {}, Type::F32);
  return rows.divided(Work(losses.device(), into.stream).sum_to(losses, {}), into);
}

s64 classes_of(const Checker& check, const Tensor& w) {
  check.alike("w", w);
  if (w.rank() != 2 || check.first().rank() == 0 || w.size(1) != check.first().size(-1))
    check.mismatch("w", w, "w must be [classes, depth]");
  return w.size(0);
}

/// Calls `visit(first row, its rows of x, their f32 logits)` for chunks that are about equal.
template <class Visit>
void for_each_chunk(const Work& work, const Tensor& x, const Tensor& w, s64 most_rows,
                    const Visit& visit) {
  const s64 rows = x.size(0);
  if (rows == 0) return;
  const Tensor all =
      work.scratch(Type::F32, {ceil_div(rows, ceil_div(rows, most_rows)), w.size(0)});
  for (s64 first = 0; first < rows; first += all.size(0)) {
    const Tensor own = x.slice(0, first, std::min(first + all.size(0), rows));
    visit(first, own,
          matmul(own, w.transpose(), {.into = work.into(all.slice(0, 0, own.size(0)))}));
  }
}

s64 most_rows(const Checker& check, const Tensor& w, s64 budget) {
  if (budget < 0)
    throw ArgumentError(fmt::format("{}: the budget cannot be {}", check.op(), budget));
  return std::max<s64>(budget / (w.size(0) * (size_of(Type::F32) + size_of(w.type()))), 1);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& targets,
                     const CrossEntropyOptions& options) {
  const Checker check("cross_entropy", "logits", logits);
  const std::optional<Stream>& stream = options.into.stream;
  const Rows rows(check, targets, logits.rank() == 0 ? 0 : logits.size(-1), options.ignore_index,
                  stream);
  const Tensor losses = make_tensor(logits.device(), Type::F32, {rows.count()}, stream);
  rows.launch(dense_matrix(logits, rows.count(), stream), 0, losses);
  return mean_of(check, rows, losses, options.into);
}

Tensor linear_cross_entropy(const Tensor& x, const Tensor& w, const Tensor& targets,
                            const LinearCrossEntropyOptions& options) {
  const Checker check("linear_cross_entropy", "x", x);
  const Work work(x.device(), options.into.stream);
  const Rows rows(check, targets, classes_of(check, w), options.ignore_index, work.stream());
  const Tensor losses = work.scratch(Type::F32, {rows.count()});
  for_each_chunk(work, dense_matrix(x, rows.count(), work.stream()), w,
                 most_rows(check, w, options.budget),
                 [&](s64 first, const Tensor& own, const Tensor& logits) {
                   rows.launch(logits, first, losses.slice(0, first, first + own.size(0)));
                 });
  return mean_of(check, rows, losses, options.into);
}

void backward::cross_entropy(const Tensor& logits, const Tensor& targets,
                             const CrossEntropyOptions& options, Update update) {
  const Checker check("cross_entropy's backward pass", "logits", logits);
  const BackwardPass pass(check.op(), logits, options.into, {}, update);
  const Rows rows(check, targets, logits.rank() == 0 ? 0 : logits.size(-1), options.ignore_index,
                  pass.stream());
  pass.check_gradients({logits});
  if (!logits.grad()) return;
  const Tensor factor = rows.divided(pass.incoming(), pass.into(pass.scratch(Type::F32, {})));
  const BackwardPass::Target slopes(pass, *logits.grad(), logits.grad()->is_contiguous());
  rows.launch(dense_matrix(logits, rows.count(), pass.stream()), 0, slopes.tensor(), &factor,
              pass.adds());
  slopes.finish();
}

void backward::linear_cross_entropy(const Tensor& x, const Tensor& w, const Tensor& targets,
                                    const LinearCrossEntropyOptions& options, Update update) {
  const Checker check("linear_cross_entropy's backward pass", "x", x);
  const BackwardPass pass(check.op(), x, options.into, {}, update);
  const Rows rows(check, targets, classes_of(check, w), options.ignore_index, pass.stream());
  const s64 most = most_rows(check, w, options.budget);
  pass.check_gradients({x, w});
  if (rows.count() == 0)
    return pass.give(w.grad(), pass.scratch(Type::F32, {0, w.size(0), w.size(1)}));

  const Tensor factor = rows.divided(pass.incoming(), pass.into(pass.scratch(Type::F32, {})));
  std::optional<BackwardPass::Target> dx;
  if (x.grad()) dx.emplace(pass, *x.grad(), x.grad()->is_contiguous());
  // Several chunks are added up in f32.
  const bool is_direct = !w.grad() || w.type() == Type::F32 || rows.count() <= most;
  const std::optional<Tensor> dw = is_direct ? w.grad() : pass.scratch(Type::F32, w.shape());
  const Tensor all_slopes = pass.scratch(x.type(), {std::min(rows.count(), most), w.size(0)});
  const Tensor matrix = dense_matrix(x, rows.count(), pass.stream());
  for_each_chunk(pass, matrix, w, most, [&](s64 first, const Tensor& own, const Tensor& logits) {
    const Tensor slopes = all_slopes.slice(0, 0, own.size(0));
    rows.launch(logits, first, slopes, &factor);
    if (dx)
      pass.give_product(dx->tensor().view(matrix.shape()).slice(0, first, first + own.size(0)),
                        slopes, w, 1, pass.adds());
    pass.give_product(dw, slopes.transpose(), own, 1, first != 0 || (is_direct && pass.adds()));
  });
  if (dx) dx->finish();
  if (!is_direct) pass.give(w.grad(), dw.value());
}

}  // namespace ptxgen::ops

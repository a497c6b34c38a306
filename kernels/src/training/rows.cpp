// The backward passes of softmax and the norms.
#include "training/row_walk.hpp"

namespace ptxgen::kernels {
namespace {

using enum View::Access;

/// A block's sum over its rows, for each column. It stays in registers if the rows do, and
/// otherwise in the block's own row of the result.
class ColumnSums {
 public:
  ColumnSums(Builder& k, const RowWalk& walk, const View& partials)
      : k_(&k), walk_(&walk), own_(walk, partials, k.block_x()) {
    for (int i = 0; i < walk.held() * walk.width(); ++i)
      sums_.push_back(k.var<f32>(0.0F, "column"));
  }

  void add(const Piece& piece, const Val<u32>& row, const std::function<Val<f32>(int)>& term) {
    if (!piece.held) return own_.store(piece, row != k_->block_x(), term);
    for (int element = 0; element < walk_->width(); ++element) sum(piece, element) += term(element);
  }

  void finish() {
    if (sums_.empty()) return;
    walk_->for_each([&](const Piece& piece) {
      own_.store(piece, false, [&](int element) { return Val<f32>(sum(piece, element)); });
    });
  }

 private:
  Var<f32>& sum(const Piece& piece, int element) {
    return sums_[static_cast<std::size_t>(piece.held.value() * walk_->width()) +
                 static_cast<std::size_t>(element)];
  }

  Builder* k_;
  const RowWalk* walk_;
  RowOf own_;
  std::vector<Var<f32>> sums_;
};

}  // namespace

Kernel generate(const SoftmaxBackwardSpec& spec, Target target) {
  Builder k("softmax_backward", target, {static_cast<u32>(spec.share.threads)});
  k.describe("Grid: x = rows");
  k.await_earlier_kernel();
  const RowWalk walk(k, spec.share);
  RowOf y(walk, walk.matrix("y", spec.result, walk.rows()), k.block_x());
  RowOf dy(walk, walk.matrix("dy", spec.result, walk.rows()), k.block_x());
  const RowOf dx(walk, walk.matrix("dx", spec.type, walk.rows(), Written), k.block_x());

  const Val<f32> mean = walk.sums(1, [&](const Piece& piece, int e) {
    const Val<f32> weight = y.at(piece, e);
    return Vals<f32>{weight * dy.at(piece, e)};
  })[0];
  walk.for_each([&](const Piece& piece) {
    dx.store(piece, spec.adds, [&](int e) {
      const Val<f32> weight = y.at(piece, e);
      return weight * (dy.at(piece, e) - mean);
    });
  });
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("rows")}; });
}

Kernel generate(const NormBackwardSpec& spec, Target target) {
  Builder k(spec.is_centred ? "layer_norm_backward" : "rms_norm_backward", target,
            {static_cast<u32>(spec.share.threads)});
  k.describe("Grid: x = blocks, which are no more than the rows");
  k.await_earlier_kernel();
  const RowWalk walk(k, spec.share);
  const Val<u32> blocks = k.scalar<u32>("blocks");
  const Val<f32> eps = k.scalar<f32>("eps");
  const auto matrix_if = [&](const char* name, std::optional<Type> type, const Val<u32>& rows,
                             View::Access access = Read) {
    return type ? std::optional(walk.matrix(name, *type, rows, access)) : std::nullopt;
  };
  const View xs = walk.matrix("x", spec.x, walk.rows());
  const View dys = walk.matrix("dy", spec.dy, walk.rows());
  const std::optional<View> residuals = matrix_if("residual", spec.residual, walk.rows());
  const std::optional<View> gammas = matrix_if("gamma", spec.gamma, constant<u32>(1));
  const std::optional<View> dsums = matrix_if("dsum", spec.dsum, walk.rows());
  const std::optional<View> dxs = matrix_if("dx", spec.dx, walk.rows(), Written);
  std::optional<ColumnSums> dgamma;
  std::optional<ColumnSums> dbeta;
  if (spec.has_dgamma) dgamma.emplace(k, walk, walk.matrix("dgamma", Type::F32, blocks, Written));
  if (spec.has_dbeta) dbeta.emplace(k, walk, walk.matrix("dbeta", Type::F32, blocks, Written));
  const Val<f32> share = 1.0F / cast<f32>(walk.cols());

  k.for_(k.block_x(), walk.rows(), blocks, [&](const Val<u32>& row) {
    const auto row_if = [&](const std::optional<View>& matrix, const Val<u32>& number) {
      return matrix ? std::optional(RowOf(walk, *matrix, number)) : std::nullopt;
    };
    RowOf x(walk, xs, row);
    RowOf dy(walk, dys, row);
    std::optional<RowOf> residual = row_if(residuals, row);
    std::optional<RowOf> gamma = row_if(gammas, constant<u32>(0));
    std::optional<RowOf> dsum = row_if(dsums, row);
    const std::optional<RowOf> dx = row_if(dxs, row);
    const auto input = [&](const Piece& piece, int e) {
      const Val<f32> own = x.at(piece, e);
      return residual ? own + residual->at(piece, e) : own;
    };
    const auto weighed = [&](const Piece& piece, int e) {
      const Val<f32> own = dy.at(piece, e);
      return gamma ? own * gamma->at(piece, e) : own;
    };

    // The means of the input and of the weighed gradient, which only LayerNorm takes away.
    const Vals<f32> totals = spec.is_centred
                                 ? walk.sums(2,
                                             [&](const Piece& piece, int e) {
                                               return Vals<f32>{input(piece, e), weighed(piece, e)};
                                             })
                                 : Vals<f32>();
    const auto centred = [&](const Piece& piece, int e) {
      const Val<f32> own = input(piece, e);
      return spec.is_centred ? select(piece.exists, fma(totals[0], -share, own), 0.0F) : own;
    };
    const Vals<f32> products = walk.sums(2, [&](const Piece& piece, int e) {
      const Val<f32> distance = centred(piece, e);
      return Vals<f32>{distance * distance, distance * weighed(piece, e)};
    });
    const Val<f32> scale = rsqrt_approx(fma(products[0], share, eps));
    const Val<f32> pull = -(products[1] * share * scale * scale);

    walk.for_each([&](const Piece& piece) {
      const auto slope = [&](int e) {
        const Val<f32> own = weighed(piece, e);
        const Val<f32> level = spec.is_centred ? fma(totals[1], -share, own) : own;
        const Val<f32> whole = fma(centred(piece, e), pull, level) * scale;
        return dsum ? whole + dsum->at(piece, e) : whole;
      };
      if (dx) dx->store(piece, spec.adds, slope);
      if (dgamma) {
        dgamma->add(piece, row, [&](int e) {
          const Val<f32> normal = centred(piece, e) * scale;
          return normal * dy.at(piece, e);
        });
      }
      if (dbeta) dbeta->add(piece, row, [&](int e) { return dy.at(piece, e); });
    });
  });
  if (dgamma) dgamma->finish();
  if (dbeta) dbeta->finish();
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("blocks")}; });
}

}  // namespace ptxgen::kernels

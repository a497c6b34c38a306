#include "gemm/warp_product.hpp"

#include <array>

#include "checks.hpp"

namespace ptxgen::kernels {
namespace {

/// Half of a fragment of fp8, as f16. Its K comes in another order, which is the same for A and B.
Fragment widened(Builder& k, Fragment& narrow, std::size_t half) {
  Fragment wide(k, narrow.side(), Type::F16, narrow.length());
  // Of a square's four words, this bit tells the later half of K from the earlier.
  const std::size_t later = narrow.side() == Fragment::Side::A ? 2 : 1;
  for (std::size_t i = 0; i < wide.words().size(); ++i) {
    const Val<u32> word = narrow.words()[(i & ~later) | half * later];
    wide.words()[i] = widen_fp8(narrow.element(), word >> ((i & later) != 0 ? 16 : 0)).word;
  }
  return wide;
}

class TensorCoreProduct final : public WarpProduct {
 public:
  TensorCoreProduct(Builder& k, const GemmSpec& spec, const WarpTile& warp)
      : k_(k), warp_(warp), sums_(k, warp.extent), slices_{{{k, spec, warp}, {k, spec, warp}}} {
    if (is_fp8(spec.type)) partial_.emplace(k, warp.extent);
  }

  // ldmatrix transposes, so swizzled tiles can keep the layout that they come in.
  TileFormat format_of_a(TileFormat as_stored) const override { return as_stored; }
  TileFormat format_of_b(TileFormat as_stored) const override { return as_stored; }

  int slice_depth() const override { return slices_[0].a.depth(); }

  void fetch(const SharedTile& a, const SharedTile& b, int depth, int buffer) override {
    slice(buffer).a.load(a, warp_.row, depth);
    slice(buffer).b.load(b, depth, warp_.col);
  }

  void multiply(int buffer) override {
    Accumulator& sums = partial_ ? *partial_ : sums_;
    Slice& own = slice(buffer);
    if (has_tensor_cores(own.a.element(), k_.target())) return sums.add_product(own.a, own.b);
    for (const std::size_t half : {0U, 1U}) {
      const Fragment a = widened(k_, own.a, half);
      sums.add_product(a, widened(k_, own.b, half));
    }
  }

  RegisterTile& sums() override { return sums_; }
  RegisterTile* partial_sums() override { return partial_ ? &*partial_ : nullptr; }

 private:
  struct Slice {
    Fragment a;
    Fragment b;

    Slice(Builder& k, const GemmSpec& spec, const WarpTile& warp)
        : a(k, Fragment::Side::A, spec.type, warp.extent.rows),
          b(k, Fragment::Side::B, b_type(spec), warp.extent.cols) {}
  };

  Slice& slice(int buffer) { return slices_.at(static_cast<std::size_t>(buffer)); }

  Builder& k_;
  WarpTile warp_;
  Accumulator sums_;
  std::optional<Accumulator> partial_;
  std::array<Slice, 2> slices_;
};

/// Outer products in f32. The lanes stand 4 by 8, and each holds a 4×4 patch of every 16×32 part
/// of the warp's tile, so that a quarter-warp's wide reads fall in different banks.
class RegisterProduct final : public WarpProduct {
 public:
  RegisterProduct(Builder& k, const WarpTile& warp)
      : sums_(k,
              {{{{kPatch}, {kWarpSize / kLanesAcross, kLanesAcross}}, warp.extent.rows / kRowGroup},
               {{{kPatch}, {kLanesAcross, 1}}, warp.extent.cols / (kLanesAcross * kPatch)}}),
        row_(warp.row + sums_.row(0)),
        col_(warp.col + sums_.col(0)) {
    const auto declare = [&](Registers& registers, int count, std::string_view name) {
      for (int i = 0; i < count; ++i) registers.push_back(k.var<f32>(0.0F, name));
    };
    for (Slice& slice : slices_) {
      declare(slice.a, sums_.own_rows(), "lhs");
      declare(slice.b, sums_.own_cols(), "rhs");
    }
  }

  // Both tiles have K outermost. The padding spreads the writes of a copy that transposes.
  TileFormat format_of_a(TileFormat as_stored) const override {
    return {as_stored.element, as_stored.extent, Layout::ColumnMajor,
            16 / size_of(as_stored.element)};
  }
  TileFormat format_of_b(TileFormat as_stored) const override {
    return {as_stored.element, as_stored.extent, Layout::RowMajor, 16 / size_of(as_stored.element)};
  }

  int slice_depth() const override { return 1; }

  void fetch(const SharedTile& a, const SharedTile& b, int depth, int buffer) override {
    Slice& slice = slices_.at(static_cast<std::size_t>(buffer));
    read_patches(slice.a, a.transposed(), depth, row_, sums_.layout().rows);
    read_patches(slice.b, b, depth, col_, sums_.layout().cols);
  }

  void multiply(int buffer) override {
    const Slice& slice = slices_.at(static_cast<std::size_t>(buffer));
    sums_.map([&](const Var<f32>& sum, int i, int j) {
      return fma(slice.a[static_cast<std::size_t>(i)], slice.b[static_cast<std::size_t>(j)], sum);
    });
  }

  RegisterTile& sums() override { return sums_; }

 private:
  static constexpr int kPatch = 4;
  static constexpr int kLanesAcross = 8;

  using Registers = std::vector<Var<f32>>;
  struct Slice {
    Registers a;
    Registers b;
  };

  static void read_patches(Registers& into, const SharedTile& tile, int depth,
                           const Val<u32>& first, const AxisLayout& axis) {
    SharedTile::Cursor cursor = tile.from(0, first);
    for (std::size_t i = 0; i < into.size(); i += kPatch) {
      const Vals<f32> patch = load_floats(cursor.at(depth, axis.step(static_cast<int>(i))),
                                          tile.format().element, kPatch);
      for (std::size_t j = 0; j < kPatch; ++j) into[i + j] = patch[j];
    }
  }

  RegisterTile sums_;
  Val<u32> row_;
  Val<u32> col_;
  std::array<Slice, 2> slices_;
};

}  // namespace

std::unique_ptr<WarpProduct> WarpProduct::make(Builder& k, const GemmSpec& spec,
                                               const WarpTile& warp) {
  if (choose_variant(spec, k.target()) == GemmVariant::Tiled)
    return std::make_unique<RegisterProduct>(k, warp);
  return std::make_unique<TensorCoreProduct>(k, spec, warp);
}

}  // namespace ptxgen::kernels

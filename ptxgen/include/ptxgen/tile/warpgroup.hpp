// Matrices spread over the registers of a warpgroup, for the tensor cores that TMA feeds.
#pragma once

#include <ptxgen/dsl/roles.hpp>
#include <ptxgen/tile/fragment.hpp>
#include <ptxgen/tile/tensor_map.hpp>

namespace ptxgen {

/// A warpgroup's f32 sums, zero at first: a multiple of 64 rows, by a multiple of 8 columns up to
/// 256. Each warp holds 16 of every 64 rows.
///
/// Products run in the background. Until await_products() has covered one, its operands must not
/// change, and only further products may touch the sums. They are `wgmma` on sm_90a, and on sm_120a
/// `mma.sync`, which needs a multiple of 16 columns. On sm_100a a TensorTile multiplies instead.
class WarpgroupSums {
 public:
  static constexpr int kRows = 64;
  enum class Update : std::uint8_t { Add, Replace };

  WarpgroupSums(Builder& k, Extent extent, Site site = Site::current());

  Extent extent() const { return {of_warp_.extent().rows * 4, of_warp_.extent().cols}; }
  /// The rows that this thread's warp holds. Its row(i) counts among the warpgroup's.
  Accumulator& of_warp() { return of_warp_; }

  /// Starts a × b, for swizzled tiles of f16 or bf16 in either layout, or of K-major fp8. It takes
  /// the rows of a from `first_row`, a multiple of 64, and all of b.
  void start_product(const AsyncTile& a, Arg<u32> first_row, const AsyncTile& b, Update update);
  /// The same for an a that is in registers, as one fragment of the warp's rows for each slice.
  void start_product(const std::vector<Fragment>& a, const AsyncTile& b, Update update,
                     Site site = Site::current());

 private:
  friend class TensorTile;
  WarpgroupSums(Builder& k, Extent extent, RegisterLayout layout, Site site);

  void multiply_by_warps(int depth, const std::function<Fragment(int col)>& left,
                         const AsyncTile& b, Update update, Site site);
  template <class Left>
  void multiply(Type element, int depth, const Left& left, std::optional<Layout> layout_of_a,
                const AsyncTile& b, Update update, Site site);

  Builder* k_;
  Accumulator of_warp_;
};

/// Waits until no more than the newest `unfinished` of the warpgroup's products are running.
void await_products(Builder& k, int unfinished = 0, Site site = Site::current());

/// Takes a consumer's sums to global memory in the background, through shared memory of its own.
class TileWriter {
 public:
  /// Gives what to write for own row i and own column j.
  using Element = std::function<Val<f32>(int i, int j)>;

  /// `format` is that of the mapped matrices: 64 row-major rows of f16 or bf16, or for the
  /// registers of a TensorTile, 128. Sums that are
  /// larger leave in several pieces. With two `buffers`, one piece is written while the last
  /// leaves.
  TileWriter(const Consumer& consumer, detail::Text name, const TileFormat& format,
             int buffers = 1);

  /// Writes a value for each of the sums, which are free again when it returns.
  void write(WarpgroupSums& sums, const Element& element, const MappedWindow& to,
             Site site = Site::current());
  /// Writes the sums themselves.
  void write(WarpgroupSums& sums, const MappedWindow& to, Site site = Site::current());
  /// Call it last: shared memory must outlive the copies that read it.
  void close(Site site = Site::current());

 private:
  Consumer consumer_;
  int buffers_;
  AsyncTile first_;
  /// The buffer for the next piece, of two.
  std::optional<Var<u32>> next_;
};

}  // namespace ptxgen

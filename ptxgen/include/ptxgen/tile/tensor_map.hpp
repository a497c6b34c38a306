// Matrices as TMA sees them.
#pragma once

#include <ptxgen/tile/view.hpp>

namespace ptxgen {

/// A tile that TMA and `wgmma` can reach: it has no padding, and begins where their
/// swizzle does.
class AsyncTile : public SharedTile {
 public:
  static constexpr int kAlignment = 1024;

  /// Allocates `count` tiles, and is the first.
  AsyncTile(Builder& k, detail::Text name, const TileFormat& format, int count = 1);

  /// Another of the tiles that were allocated together.
  AsyncTile operator[](Arg<u32> index) const;
  AsyncTile transposed() const { return AsyncTile(SharedTile::transposed()); }
  /// Has one thread store zeros in the rows from `first` up to `end` of a row-major tile, from
  /// sm_100.
  void clear_rows(Arg<u32> first, Arg<u32> end) const;

 private:
  explicit AsyncTile(const SharedTile& tile) : SharedTile(tile) {}
};

/// Lets TMA and `wgmma` see what this thread has stored in shared memory. Call it in
/// each thread that stored, before the barrier.
void publish_stores(Builder& k, Site site = Site::current());

/// Where a stack of matrices lies, for one call. The address and the strides must be multiples of
/// 16 bytes; no size may be 0.
struct StoredMatrices {
  struct Axis {
    u64 size = 1;
    u64 stride = 0;  ///< in elements
  };

  DeviceSpan data;
  u64 line_length = 0;  ///< the elements of a row, or if column-major, of a column
  /// The lines of a matrix, and then up to three axes along which matrices are stacked.
  std::vector<Axis> axes;
};

struct MappedWindow;

/// A stack of matrices that is moved a tile at a time. Reads past its edges give zeros, and writes
/// there are dropped.
///
/// It adds a tensor map to the kernel's parameters. The caller does not pass that: each launch
/// makes it from the call.
class MappedMatrices {
 public:
  enum class Reach : std::uint8_t {
    Block,
    /// Every block of the cluster asks for the same tile. Each fetches a part, for them all.
    Cluster,
  };
  using Source = std::function<StoredMatrices(const Call&)>;

  MappedMatrices(Builder& k, detail::Text name, const TileFormat& tile, int stack_axes,
                 Source source, Reach reach = Reach::Block);
  /// The matrices of a view that is aligned to 16 bytes, stacked along its other axes.
  MappedMatrices(Builder& k, const View& view, const TileFormat& tile, Reach reach = Reach::Block,
                 Site site = Site::current());

  /// Which lines the L2 cache gives up, when it must.
  enum class Eviction : std::uint8_t {
    First,  ///< for what is read once
    Last,   ///< for what many blocks read
  };
  /// The same matrices, whose copies carry that hint.
  MappedMatrices evicted(Eviction when) const;

  const TileFormat& format() const { return format_; }
  /// The tile that begins at an element of one of the matrices. Along a line it must begin at a
  /// multiple of 16 bytes. The stack's indices come innermost first.
  MappedWindow at(Arg<u32> row, Arg<u32> col, const Vals<u32>& in_stack = {}) const;

 private:
  friend MappedWindow;

  Builder* k_;
  TileFormat format_;
  std::size_t stack_axes_;
  int parts_;
  Val<u64> map_;
  /// The stride of each axis of the stack that may repeat a matrix.
  std::map<std::size_t, detail::Value> repeating_strides_;
  std::optional<Eviction> eviction_;
};

/// A tile's place in mapped matrices. A Channel loads it, and a TileWriter stores it.
struct MappedWindow {
  MappedMatrices matrices;
  Val<u32> row;
  Val<u32> col;
  Vals<u32> in_stack;

 private:
  friend class Channel;
  friend class TileWriter;
  /// Starts a load that reports to an mbarrier, or without one, a store. It moves one of
  /// the equal pieces that the tile's lines are cut into. If `is_paired`, the mbarrier may be the
  /// other block's.
  void start_copy(const AsyncTile& tile, const std::optional<Shared<u64>>& mbarrier, Site site,
                  int piece = 0, int pieces = 1, bool is_paired = false) const;
};

}  // namespace ptxgen

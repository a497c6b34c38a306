#pragma once

#include <ptxgen/dsl/roles.hpp>
#include <ptxgen/tile/pipeline.hpp>
#include <ptxgen/tile/tensor_map.hpp>

namespace ptxgen {

/// A ring of stages that TMA fills for a producer, and that consumers empty.
///
/// It owns the mbarriers, their phases and their counts of bytes. In a cluster, a stage is filled
/// again only when every block has released it, so all must send and receive alike. Make channels
/// before Roles::run(), and each end within its role.
class Channel {
 public:
  /// One tile for each stage.
  class Tiles {
   public:
    AsyncTile operator[](const Stage& stage) const { return first_[stage.index]; }

   private:
    friend Channel;
    Tiles(const AsyncTile& first, const Channel& channel, std::size_t rank)
        : first_(first), channel_(&channel), rank_(rank) {}

    AsyncTile first_;
    const Channel* channel_;
    std::size_t rank_;
  };

  /// What goes into one tile of a stage. That is a window; or smaller windows, such as pages, whose
  /// lines follow each other in the tile; or for a tile with a padding of 0, as many consecutive
  /// bytes from an address that is a multiple of 16.
  struct Load {
    Tiles to;
    std::variant<MappedWindow, std::vector<MappedWindow>, Global<std::byte>> from;
  };

  /// Who fills the stages, and who empties them. With an issuer, a cluster is a pair of blocks, and
  /// the first one's issuer acts for both.
  enum class Route : std::uint8_t {
    TmaToConsumers,
    TmaToIssuer,
    IssuerToConsumers,  ///< it has no tiles: a stage stands for some tensor memory
  };

  class Sender;
  class Receiver;

  /// `readers` is how many of a block's consumers receive each stage, or 1 for its issuer.
  Channel(Builder& k, detail::Text name, int stages, int readers,
          Route route = Route::TmaToConsumers);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  Tiles tiles(detail::Text name, const TileFormat& format);

 private:
  /// A stage, and the parity of the lap in which it is reached.
  struct Position {
    Var<u32> stage;
    Var<u32> parity;
  };

  void await(const Shared<u64>& mbarriers, const Position& position, Site site) const;
  void advance(Position& position) const;
  void start(const Load& load, const Stage& stage, Site site) const;
  bool is_paired() const { return route_ != Route::TmaToConsumers && k_->cluster_blocks() == 2; }
  /// The same mbarrier in another block of the cluster.
  Shared<u64> in_block(const Shared<u64>& mbarrier, const Val<u32>& rank) const;
  /// Has each block's mbarrier told when the issuer's MMAs so far have finished.
  void commit_to(const Shared<u64>& mbarrier) const;

  Builder* k_;
  int stages_;
  Route route_;
  Shared<u64> full_;
  Shared<u64> empty_;
  std::size_t tile_count_ = 0;
};

/// The producer's end, or the issuer's.
class Channel::Sender {
 public:
  explicit Sender(const Channel& channel);

  /// Waits until the next stage is free, and starts to fill it: one load for each of its tiles.
  void send(const std::vector<Load>& loads, Site site = Site::current());
  // The issuer's two halves of that: it waits until the next stage is free, starts MMAs, and has
  // the stage count as full when they have finished.
  Stage acquire(Site site = Site::current());
  void commit(Site site = Site::current());
  /// Call it last. In a cluster it keeps the block alive while others may still signal to it.
  void close(Site site = Site::current());

 private:
  const Channel* channel_;
  Position next_;
};

/// The issuer's end, or a consumer's. All the threads of a consumer must take part in each call.
class Channel::Receiver {
 public:
  explicit Receiver(const Channel& channel);

  /// Waits until the next stage is full.
  Stage receive(Site site = Site::current());
  /// Gives back the oldest stage that is held. The products that read it must have finished,
  /// and a warp_barrier() must follow any ordinary loads from it. The issuer does not wait: its
  /// stage is given back when the MMAs that it has started finish.
  void release(Site site = Site::current());
  /// Passes over stages that are another consumer's, while none is held. That consumer must have
  /// received them before this one receives again: take turns.
  void skip(Arg<u32> count);

 private:
  const Channel* channel_;
  Position next_;
  Var<u32> oldest_;
};

}  // namespace ptxgen

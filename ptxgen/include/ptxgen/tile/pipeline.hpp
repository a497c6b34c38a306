#pragma once

#include <functional>
#include <ptxgen/tile/tile.hpp>
#include <vector>

namespace ptxgen {

class Pipeline;

/// One slot of a pipeline. It picks the same tile out of each ring.
struct Stage {
  Val<u32> index;
};

/// A tile of a ring, which its pipeline can fill in the background.
class StageTile : public SharedTile {
 public:
  /// Starts to fill a tile, with every thread of the block. Call it directly from a pipeline's
  /// `fill`.
  ///
  /// It is `cp.async` where the target has that and at least 4 bytes move at once. Otherwise the
  /// data waits in registers while the current step is computed.
  friend void copy_async(const StageTile& to, const Window& from, Site site);

 private:
  friend class Ring;
  StageTile(const SharedTile& tile, Pipeline& pipeline) : SharedTile(tile), pipeline_(&pipeline) {}

  Pipeline* pipeline_;
};

void copy_async(const StageTile& to, const Window& from, Site site = Site::current());

/// One tile for each stage of a pipeline.
class Ring {
 public:
  StageTile operator[](const Stage& stage) const;

 private:
  friend Pipeline;
  Ring(const SharedTile& first, Pipeline& pipeline) : first_(first), pipeline_(&pipeline) {}

  SharedTile first_;
  Pipeline* pipeline_;
};

/// A loop that loads tiles some steps before it uses them. It owns the commits, the waits and the
/// barriers: one barrier for each step. Every thread of the block must run it.
class Pipeline {
 public:
  /// Starts the copies for one step. To keep branches out of the loop it is also called for up to
  /// `stages - 1` steps past the last, whose tiles are never used.
  using Fill = std::function<void(const Stage& stage, Val<u32> step)>;
  using Compute = std::function<void(const Stage& stage, Val<u32> step)>;

  /// A step's work cut into an even number of slices, so that shared memory is read one slice
  /// ahead of the arithmetic, also from one step to the next. `buffer` is 0 or 1.
  struct Slices {
    int count = 2;
    std::function<void(const Stage& stage, int slice, int buffer)> fetch;
    std::function<void(int buffer)> compute;
    /// If set, it follows a step's last slice.
    std::function<void(Val<u32> step)> finish{};
  };

  /// One part of a step that has as many parts as there are stages, each with a stage of its own.
  /// A part is filled while the one before it is computed.
  struct Phase {
    Fill fill;
    Compute compute;
  };

  Pipeline(Builder& k, int stages, Site site = Site::current());
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  Ring ring(detail::Text name, const TileFormat& format);

  /// Promises that nothing will use the rings' memory after the loop, which saves a barrier.
  void keep_rings() { keeps_rings_ = true; }

  /// Starts some of the copies now, such as those of weights before await_earlier_kernel(). run()
  /// goes on with them, beside those of its own `fill`, which may then be empty.
  void prefetch(const Fill& fill);

  /// Emits the loop. After it no copy is in flight and the rings are free.
  void run(Arg<u32> steps, const Fill& fill, const Compute& compute);
  void run(Arg<u32> steps, const Fill& fill, const Slices& slices);
  void run(Arg<u32> steps, const std::vector<Phase>& phases);

 private:
  friend void copy_async(const StageTile& to, const Window& from, Site site);

  void prime(const Fill& fill);
  Fill with_prefetched(const Fill& fill) const;
  void start(const Fill& fill, const Stage& stage, const Val<u32>& step,
             const Val<bool>& is_wanted = constant<bool>(true));
  void land();
  void await(int copies_left);
  void finish(bool has_copies_in_flight);
  void advance(Var<u32>& reading, Var<u32>& writing) const;

  Builder* k_;
  int stages_;
  std::optional<u32> filling_block_;
  bool is_asynchronous_ = false;
  bool keeps_rings_ = false;
  Fill prefetched_;
  /// Whether the step that is being filled will be computed, as far as the loop knows.
  std::optional<Val<bool>> is_wanted_;
  /// The second halves of copies that go through registers.
  std::vector<std::function<void()>> landings_;
};

}  // namespace ptxgen

// The linear kernel on the loop that `cp.async` feeds. The weights are the MMA's A, so that few
// tokens waste little of it. A sum does not care in which order K comes, so each lane takes the
// columns that it can load widest, of the weights and of x alike.
#include "checks.hpp"
#include "linear/epilogue.hpp"
#include "linear/prologue.hpp"
#include "linear/schedule.hpp"
#include "weights/decoder.hpp"

namespace ptxgen::kernels {
namespace {

constexpr int kEight = 8;

/// Rows in shared memory, from some column.
struct SharedRows {
  Shared<std::byte> start;
  int pitch;
};

/// A warp's 16 features by the block's tokens. With Packed for Number it multiplies on the tensor
/// cores, and with Val<f32> in f32.
template <class Number>
class SliceProduct {
 public:
  SliceProduct(Builder& k, const LinearSpec& spec)
      : k_(k), spec_(spec), tokens_(spec.schedule.tokens), sums_(make_sums()) {}

  /// Adds one slice of two strips.
  void add(const std::optional<WeightFormat>& format, const std::array<SharedRows, 2>& strips,
           const SharedRows& x) {
    const Eights upper = read_weights(format, strips[0]);
    const Eights lower = read_weights(format, strips[1]);
    for (std::size_t i = 0; i < upper.size(); ++i) {
      const auto slot = static_cast<int>(i);
      const Val<u32> col =
          format ? fma(SliceLayout::eight_in(slot, quad()), kEight, quad() * WeightSlice::kRun)
                 : plain_col(slot);
      multiply(upper[i], lower[i], {x.start.advanced(col, size_of(spec_.type)), x.pitch});
    }
  }

  /// The strips begin at `first_feature` of each half.
  void store_in(const SumsOfTile& to, const Val<u32>& layer, const Val<u32>& first_feature) {
    const Val<u32> first_token = sums_.col(0);
    const Shared<f32> first = to.at(layer, first_token, first_feature + row());
    for (int i = 0; i < 2; ++i) {
      for (int j = 0; j < sums_.own_cols(); ++j) {
        const int step = sums_.layout().cols.step(j);
        const Shared<f32> place = first + (to.distance(step) + i * spec_.schedule.features / 2);
        if constexpr (kUsesMma) {
          store_if(tokens_ < kEight ? first_token + step < tokens_ : constant<bool>(true), place,
                   sums_.own(i, j));
        } else {
          store_if(quad() == 0, place, warp_reduce(Reduce::Sum, sums_.own(i, j), 4));
        }
      }
    }
  }

 private:
  static constexpr bool kUsesMma = std::is_same_v<Number, Packed>;
  using Sums = std::conditional_t<kUsesMma, Accumulator, RegisterTile>;
  using Eights = std::vector<std::vector<Number>>;

  Sums make_sums() const {
    if constexpr (kUsesMma) {
      return {k_, {2 * kStripRows, std::max(tokens_, kEight)}};
    } else {
      return {k_, {RegisterLayout::of_mma({2 * kStripRows, kEight}).rows, {{}, tokens_}}};
    }
  }

  Val<u32> row() const { return k_.lane() / 4; }
  Val<u32> quad() const { return k_.lane() % 4; }
  Val<u32> plain_col(int slot) const { return quad() * kEight + slot * 4 * kEight; }

  std::vector<Number> read_eight(const Shared<std::byte>& at) const {
    if constexpr (kUsesMma) {
      std::vector<Packed> pairs;
      for (const Val<u32>& word : load_vector(at.as<u32>(), 4)) pairs.push_back({spec_.type, word});
      return pairs;
    } else {
      return load_floats(at, spec_.type, kEight);
    }
  }

  Eights read_weights(const std::optional<WeightFormat>& format, const SharedRows& strip) const {
    if (format)
      return WeightDecoder<Number, Space::Shared>(k_, *format, spec_.type, strip.start, row())
          .whole_run(quad());
    Eights eights;
    for (int slot = 0; slot < slice_depth(spec_) / (4 * kEight); ++slot)
      eights.push_back(read_eight(
          strip.start.advanced(row(), strip.pitch).advanced(plain_col(slot), size_of(spec_.type))));
    return eights;
  }

  void multiply(const std::vector<Packed>& upper, const std::vector<Packed>& lower,
                const SharedRows& x) {
    // With fewer than eight tokens, the MMA's other columns repeat them.
    const Shared<std::byte> own = x.start.advanced(row() % tokens_, x.pitch);
    Eights of_x;
    for (int token = 0; token < tokens_; token += kEight)
      of_x.push_back(read_eight(own + token * x.pitch));
    for (std::size_t first = 0; first < upper.size(); first += 2) {
      Fragment a(k_, Fragment::Side::A, spec_.type, 2 * kStripRows);
      Fragment b(k_, Fragment::Side::B, spec_.type, sums_.extent().cols);
      for (std::size_t i = 0; i < a.words().size(); ++i)
        a.words()[i] = (i % 2 == 0 ? upper : lower)[first + i / 2].word;
      for (std::size_t i = 0; i < b.words().size(); ++i)
        b.words()[i] = of_x[i / 2][first + i % 2].word;
      sums_.add_product(a, b);
    }
  }

  void multiply(const std::vector<Val<f32>>& upper, const std::vector<Val<f32>>& lower,
                const SharedRows& x) {
    for (int token = 0; token < tokens_; ++token) {
      const std::vector<Number> of_x = read_eight(x.start + token * x.pitch);
      for (std::size_t i = 0; i < of_x.size(); ++i) {
        sums_.own(0, token) = fma(upper[i], of_x[i], sums_.own(0, token));
        sums_.own(1, token) = fma(lower[i], of_x[i], sums_.own(1, token));
      }
    }
  }

  Builder& k_;
  const LinearSpec& spec_;
  int tokens_;
  Sums sums_;
};

/// One half of a tile's weights, in whichever part the block has.
class WeightStream {
 public:
  WeightStream(const LinearInputs& in, const WarpShapes& shapes, const FeatureTile& tile,
               bool is_lower)
      : whole_(matrix_of(in, tile.part, is_lower)),
        first_line_((is_lower ? tile.lower : tile.upper) /
                    (is_quantised(in.spec) ? kStripRows : 1)),
        step_cols_(in.of_part(tile.part, [&](const LinearInputs::Part& part) {
          const std::optional<WeightFormat>& format = part.spec.format;
          return constant<u32>(format ? shapes.layers * SliceLayout(*format).bytes() / 8
                                      : shapes.depth);
        })) {}

  /// A tile has room for the largest format's step, and takes no more than this one's.
  Window window(const Val<u32>& step) const {
    const Val<u32> col = step * step_cols_;
    return whole_.viewing(whole_.data, whole_.rows, min(whole_.cols, col + step_cols_))
        .at(first_line_, col);
  }

 private:
  static GlobalMatrix matrix_of(const LinearInputs& in, const Val<u32>& number, bool is_lower) {
    const auto matrix = [&](const LinearInputs::Part& part) {
      return (is_lower ? part.lower_weights() : part.weights).matrix();
    };
    const auto chosen = [&](auto member) {
      return in.of_part(number,
                        [&](const LinearInputs::Part& part) { return matrix(part).*member; });
    };
    return {chosen(&GlobalMatrix::data),
            matrix(in.parts.front()).element,
            Layout::RowMajor,
            chosen(&GlobalMatrix::rows),
            chosen(&GlobalMatrix::cols),
            chosen(&GlobalMatrix::stride),
            16};
  }

  GlobalMatrix whole_;
  Val<u32> first_line_;
  Val<u32> step_cols_;
};

SharedRows hold_x(Builder& k, const LinearInputs& in, const Val<u32>& first_token, int pitch) {
  const LinearSpec& spec = in.spec;
  const int tokens = spec.schedule.tokens;
  const Shared<std::byte> rows = k.shared_bytes("x_rows", static_cast<std::size_t>(tokens),
                                                static_cast<std::size_t>(pitch), 128);
  PreparedRows{in.of_x,
               in.of_hooks,
               first_token,
               tokens,
               round_up(spec.depth, slice_depth(spec)),
               spec.prologue || spec.reorders}
      .write([&](const Val<u32>& row, const Val<u32>& col, const Vals<f32>& values,
                 const Val<bool>& exists) {
        store_floats(rows.advanced(row, pitch).advanced(col, size_of(spec.type)), spec.type, values,
                     exists);
      });
  return {rows, pitch};
}

SharedRows rows_from(const SharedTile& tile, const Val<u32>& row, const Val<u32>& col) {
  return {tile.at(row, col), tile.format().bytes() / tile.format().extent.rows};
}

/// Emits `body` once for each distinct format among the parts, and runs it for one part's.
void for_format(const LinearInputs& in, const Val<u32>& number,
                const std::function<void(const std::optional<WeightFormat>&)>& body) {
  const std::vector<LinearSpec::Part>& parts = in.spec.parts;
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const auto is_alike = [&](const LinearSpec::Part& other) {
      return other.format == part->format;
    };
    if (std::any_of(parts.begin(), part, is_alike)) continue;
    if (std::all_of(parts.begin(), parts.end(), is_alike)) return body(part->format);
    const Val<u32> is_own = in.of_part(number, [&](const LinearInputs::Part& other) {
      return constant<u32>(is_alike(other.spec) ? 1 : 0);
    });
    in.in.if_(is_own != 0, [&] { body(part->format); });
  }
}

template <class Number>
void multiply(Builder& k, const LinearInputs& in) {
  const LinearSpec& spec = in.spec;
  const WarpShapes shapes(spec, spec.schedule, k.target());
  // Blocks that run together have the same weights, for the L2 cache to keep.
  const Vals<u32> place =
      unravel(k.block_x(), {count_pieces(in.of_x.tokens, spec.schedule.tokens)});
  const FeatureTile tile = in.feature_tile(place[0]);
  const Val<u32> first_token = place[1] * spec.schedule.tokens;
  const Val<u32> strip = k.warp_index() % shapes.strips;
  const Val<u32> layer = k.warp_index() / shapes.strips;
  const std::array streams{WeightStream(in, shapes, tile, false),
                           WeightStream(in, shapes, tile, true)};
  SliceProduct<Number> product(k, spec);

  k.shared_scope([&] {
    Pipeline pipe(k, shapes.stages);
    const std::array halves{pipe.ring("upper_tiles", shapes.weights),
                            pipe.ring("lower_tiles", shapes.weights)};
    const auto fetch_weights = [&] {
      pipe.prefetch([&](const Stage& stage, const Val<u32>& step) {
        for (const std::size_t half : {0U, 1U})
          copy_async(halves.at(half)[stage], streams.at(half).window(step));
      });
    };
    k.await_earlier_kernel([&] {
      if (spec.constant_weights) fetch_weights();
    });
    if (!spec.constant_weights) fetch_weights();

    std::optional<SharedRows> held;
    std::optional<Ring> x_tiles;
    Pipeline::Fill fetch_x;
    if (shapes.held_pitch) {
      held.emplace(hold_x(k, in, first_token, *shapes.held_pitch));
    } else {
      x_tiles.emplace(pipe.ring("x_tiles", shapes.x));
      fetch_x = [&](const Stage& stage, const Val<u32>& step) {
        copy_async(x_tiles.value()[stage], in.of_x.x.matrix().at(first_token, step * shapes.depth));
      };
    }

    pipe.run(shapes.steps, fetch_x, [&](const Stage& stage, const Val<u32>& step) {
      const Val<u32> own_col = layer * slice_depth(spec);
      const Val<u32> col = fma(step, shapes.depth, own_col);
      const SharedRows x =
          held ? SharedRows{held->start.advanced(col, size_of(spec.type)), held->pitch}
               : rows_from(x_tiles.value()[stage], constant<u32>(0), own_col);
      k.if_(spec.depth % shapes.depth == 0 ? constant<bool>(true) : col < spec.depth, [&] {
        for_format(in, tile.part, [&](const std::optional<WeightFormat>& format) {
          const auto strip_of = [&](const Ring& half) {
            return format
                       ? rows_from(half[stage], strip, layer * (SliceLayout(*format).bytes() / 8))
                       : rows_from(half[stage], strip * kStripRows, own_col);
          };
          product.add(format, {strip_of(halves[0]), strip_of(halves[1])}, x);
        });
      });
    });
  });

  k.comment("Add up the layers, and finish.");
  const SumsOfTile sums(in, shapes.layers, spec.schedule.tokens);
  product.store_in(sums, layer, strip * kStripRows);
  k.barrier();
  sums.finish(tile, first_token, k.thread_index());
}

}  // namespace

void multiply_by_warps(Builder& k, const LinearInputs& in) {
  const bool uses_mma = has_tensor_cores(in.spec.type, k.target());
  k.min_blocks_per_sm(uses_mma && k.target().sm >= 80 ? 2 : 1);
  uses_mma ? multiply<Packed>(k, in) : multiply<Val<f32>>(k, in);
}

}  // namespace ptxgen::kernels

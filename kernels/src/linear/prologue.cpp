#include "linear/prologue.hpp"

#include <cmath>

#include "checks.hpp"
#include "linear/schedule.hpp"

namespace ptxgen::kernels {
namespace {

/// The square of any f32 that is scaled by this is finite.
constexpr f32 kShrink = 0x1p-80F;
// Loads in flight for each thread.
constexpr int kVectorsAtOnce = 4;
constexpr int kScalarsAtOnce = 16;

/// Adds over each team of consecutive threads.
Val<f32> add_over_team(Builder& k, const Val<f32>& own, int team) {
  const Val<f32> of_warp = warp_reduce(Reduce::Sum, own, std::min(team, kWarpSize));
  if (team <= kWarpSize) return of_warp;
  const int warps = team / kWarpSize;
  const Shared<f32> partials = k.shared<f32>("partials", kLinearWarps);
  store_if(k.lane() == 0, partials + k.warp_index(), of_warp);
  k.barrier();
  const Val<u32> first = k.warp_index() / warps * warps;
  return warp_reduce(Reduce::Sum, load(partials + first + k.lane() % warps), warps);
}

/// Neighbours in a row, with the column of x that each came from.
struct Piece {
  Val<u32> col;
  Val<bool> exists;
  Vals<f32> values;
  Vals<u32> sources;
};

Piece read_piece(const TokenInputs& in, const Val<u32>& token, const Val<u32>& col, int width) {
  const Val<bool> has_token = token < in.tokens;
  const Val<bool> exists = has_token & (col < in.spec.depth);
  Vals<u32> sources;
  for (int i = 0; i < width; ++i)
    sources.push_back(in.order ? load_if(exists, in.order->at({col}).as<u32>() + i, 0) : col + i);
  if (!in.order)
    return {col, exists, load_floats(in.x.at({token, col}), in.spec.type, width, exists), sources};
  Vals<f32> values;
  for (const Val<u32>& source : sources) {
    const Val<u32> within = min(source, in.spec.depth - 1);
    values.push_back(load_floats(in.x.at({token, within}), in.spec.type, 1, exists)[0]);
  }
  return {col, exists, values, sources};
}

using Pieces = std::vector<Piece>;

/// The pieces after the prologue. Without the root mean square, they are not to be used.
Pieces hooked(const TokenInputs& in, HookReader& reader, const Pieces& pieces,
              const Val<u32>& token, const std::optional<Val<f32>>& size) {
  // An element past the edge stands in for the last, so that a hook sees only places that exist.
  const Val<s32> row = cast<s32>(min(token, in.tokens - 1));
  Pieces results;
  for (const Piece& piece : pieces) {
    reader.used_if(size ? piece.exists : constant<bool>(false));
    Vals<f32> values;
    for (std::size_t i = 0; i < piece.values.size(); ++i) {
      const Val<s32> col = cast<s32>(min(piece.sources[i], in.spec.depth - 1));
      const Val<f32> value =
          in.spec.prologue(reader, piece.values[i], size.value_or(constant<f32>(1.0F)), row, col);
      values.push_back(select(piece.exists, value, 0.0F));
    }
    results.push_back({piece.col, piece.exists, values, piece.sources});
  }
  return results;
}

}  // namespace

Val<f32> rms_normalized(Arg<f32> x, Arg<f32> root_mean_square, f32 eps) {
  const Val<f32> size(root_mean_square);
  const Val<f32> shrink = select(size > 0x1p40F, kShrink, 1.0F);
  const Val<f32> shrunk = size * shrink;
  const Val<f32> factor = rsqrt_approx(fma(shrunk, shrunk, shrink * eps * shrink));
  return shrink * x * factor;
}

LinearPrologue::Function rms_norm_prologue(std::size_t gamma, f32 eps) {
  if (!(eps >= 0)) throw ArgumentError(fmt::format("a norm's eps must be 0 or more, not {}", eps));
  return [=](const Val<f32>& x, const Val<f32>& size, const Val<s32>& /*row*/, const Val<s32>& col,
             const HookTensors& inputs) {
    const Val<f32> normalized = rms_normalized(x, size, eps);
    return normalized * inputs[gamma].at(col);
  };
}

void Squares::add(const Vals<f32>& values) {
  for (const Val<f32>& value : values) {
    plain_ = fma(value, value, plain_);
    const Val<f32> small = value * kShrink;
    scaled_ = fma(small, small, scaled_);
  }
}

Val<f32> Squares::root_mean(int count, const Total& total) const {
  const Val<f32> plain = total(plain_);
  const Val<bool> overflows = plain == INFINITY;
  const Val<f32> root =
      sqrt(select(overflows, total(scaled_), plain) * (1 / static_cast<f32>(count)));
  return root * select(overflows, 1 / kShrink, 1.0F);
}

void PreparedRows::write(const Store& store) const {
  Builder& k = in.in;
  const int width = is_scalar ? 1 : std::max(in.alignment() / size_of(in.spec.type), 1);
  const int team = k.threads() / tokens;
  const Val<u32> row = k.thread_index() / team;
  const Val<u32> token = first_token + row;
  const int turn = team * width;
  const int most = width == 1 ? kScalarsAtOnce : kVectorsAtOnce;
  const int at_once = std::min(ceil_div(cols, turn), in.order ? most / 4 : most);
  const auto read_from = [&](const Val<u32>& first) {
    const Val<u32> own = fma(k.thread_index() % team, width, first);
    Pieces pieces;
    pieces.reserve(static_cast<std::size_t>(at_once));
    for (int i = 0; i < at_once; ++i)
      pieces.push_back(read_piece(in, token, own + i * turn, width));
    return pieces;
  };
  const auto for_pieces = [&](const std::function<void(const Pieces&)>& body) {
    k.for_(0, cols, at_once * turn, [&](const Val<u32>& first) {
      k.no_unroll();
      body(read_from(first));
    });
  };
  const auto store_all = [&](const Pieces& pieces) {
    for (const Piece& piece : pieces) store(row, piece.col, piece.values, piece.col < cols);
  };
  if (!in.spec.prologue) return for_pieces(store_all);

  Squares squares(k);
  const auto measure = [&](const Pieces& pieces) {
    for (const Piece& piece : pieces) squares.add(piece.values);
  };
  const auto root_mean = [&] {
    return squares.root_mean(in.spec.depth,
                             [&](const Val<f32>& own) { return add_over_team(k, own, team); });
  };
  if (at_once * turn >= cols) {
    const Pieces pieces = read_from(constant<u32>(0));
    HookReader reader(of_hook);
    // This starts the hook's loads beside those of x. The assembler drops its arithmetic.
    hooked(in, reader, pieces, token, std::nullopt);
    measure(pieces);
    store_all(hooked(in, reader, pieces, token, root_mean()));
    return reader.close();
  }
  for_pieces(measure);
  const Val<f32> size = root_mean();
  for_pieces([&](const Pieces& pieces) {
    HookReader reader(of_hook);
    store_all(hooked(in, reader, pieces, token, size));
    reader.close();
  });
}

Kernel linear_prologue(const PrologueSpec& spec, Target target) {
  check_type("linear", spec.type);
  check_range("linear", "the depth", spec.depth, 1, kMaxSize / 8);
  Builder k("linear_prologue", target, {kLinearThreads});
  k.describe(
      fmt::format("y = the rows of x, of {} each, as a linear kernel multiplies them", spec.depth));
  k.describe("Grid: x = tokens");
  k.await_earlier_kernel();
  const TokenInputs in{k, spec};
  const View y(k, "y", spec.type, {in.tokens, spec.depth}, View::Access::Written, in.alignment());
  const HookViews of_hook(k, spec.prologue.inputs());
  const Val<u32> token = k.block_x();
  PreparedRows{in, of_hook, token, 1, spec.depth}.write(
      [&](const Val<u32>& /*row*/, const Val<u32>& col, const Vals<f32>& values,
          const Val<bool>& exists) {
        store_floats(y.at({token, col}), spec.type, values, exists);
      });
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("tokens")}; });
}

Arguments arguments(const PrologueSpec& spec, const PrologueCall& call) {
  Arguments all{call.tokens, call.x.data, call.x.stride.value_or(spec.depth)};
  if (spec.reorders) all.emplace_back(call.order);
  all.emplace_back(call.y);
  HookViews::append(all, spec.prologue.inputs(), call.inputs);
  return all;
}

}  // namespace ptxgen::kernels

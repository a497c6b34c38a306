#include "linear/epilogue.hpp"

#include "linear/prologue.hpp"
#include "linear/schedule.hpp"

namespace ptxgen::kernels {
namespace {

/// One thread's work: two neighbouring features of a token, and their two partners.
class Item {
 public:
  Item(const LinearInputs& in, const LinearInputs::Part& part, const Val<u32>& token,
       const Val<bool>& has_token, const Vals<u32>& features)
      : in_(in),
        part_(part),
        token_(token),
        has_token_(has_token),
        features_(features),
        reader_(in.of_hooks) {}

  void finish(const Vals<f32>& sums) {
    const Vals<f32> results = paired(activated(sums));
    const Val<u32> row = part_.spec.place ? placed() : token_;
    Vals<f32> finished;
    for (std::size_t i = 0; i < results.size(); i += width()) {
      const Vals<f32> residual =
          in_.residual ? read(*in_.residual, {token_, features_[i]}, i) : Vals<f32>();
      for (std::size_t j = i; j < i + width(); ++j) {
        const Val<f32> result =
            in_.spec.epilogue
                ? in_.spec.epilogue(reader_.used_if(exists(j)), results[j], seen_row(), seen_col(j))
                : results[j];
        finished.push_back(in_.residual ? result + residual[j - i] : result);
      }
    }
    reader_.close();
    for (std::size_t i = 0; i < finished.size(); i += width()) {
      const auto first = finished.begin() + static_cast<std::ptrdiff_t>(i);
      store_floats(part_.out.at({row, features_[i]}), part_.spec.output,
                   Vals<f32>(first, first + output_width(in_.spec)), exists(i));
    }
  }

 private:
  std::size_t width() const { return static_cast<std::size_t>(output_width(in_.spec)); }
  Val<bool> exists(std::size_t i) const { return has_token_ & (features_[i] < part_.features); }
  // An element past the edge stands in for the last, so that a hook sees only places that exist.
  Val<s32> seen_row() const { return cast<s32>(min(token_, in_.of_x.tokens - 1)); }
  Val<s32> seen_col(std::size_t i) const {
    return cast<s32>(min(features_[i], part_.features - 1));
  }

  Vals<f32> read(const View& view, const Vals<u32>& indices, std::size_t i) const {
    const Global<std::byte> address = view.at(indices);
    return load_floats(address, view.element(), output_width(in_.spec), exists(i));
  }

  Vals<f32> activated(const Vals<f32>& sums) const {
    const std::size_t count = in_.spec.gated ? 2 : 4;
    Vals<f32> results;
    for (std::size_t i = 0; i < count; i += width()) {
      const Vals<f32> bias = part_.bias ? read(*part_.bias, {features_[i]}, i) : Vals<f32>();
      for (std::size_t j = i; j < i + width(); ++j) {
        const Val<f32> result =
            activate(in_.spec.activation, part_.bias ? sums[j] + bias[j - i] : sums[j]);
        results.push_back(in_.spec.gated ? result * sums[j + 2] : result);
      }
    }
    return results;
  }

  Vals<f32> paired(const Vals<f32>& values) {
    if (!part_.spec.pairs) return values;
    const LinearSpec::Heads& heads = in_.spec.heads;
    const auto measured = [&] {
      Squares squares(in_.in);
      squares.add(values);
      return squares.root_mean(heads.width, [&](const Val<f32>& own) {
        return warp_reduce(Reduce::Sum, own, heads.width / 4);
      });
    };
    const Val<f32> size = heads.are_measured ? measured() : constant<f32>(0.0F);
    const std::size_t apart = heads.interleaved ? 1 : 2;
    Vals<f32> results;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t first = i & ~apart;
      results.push_back(part_.spec.pairs.results.at(i == first ? 0 : 1)(
          reader_.used_if(exists(first)), values[first], values[first + apart], size, seen_row(),
          cast<s32>(select(exists(first), features_[first], 0U))));
    }
    return results;
  }

  Val<u32> placed() {
    const Val<u32> row = cast<u32>(part_.spec.place(reader_.used_if(has_token_), seen_row()));
    in_.in.trap_if(has_token_ & (row >= part_.out.size(0)));
    return row;
  }

  const LinearInputs& in_;
  const LinearInputs::Part& part_;
  Val<u32> token_;
  Val<bool> has_token_;
  Vals<u32> features_;
  HookReader reader_;
};

}  // namespace

PairHook::PairHook(const Function& function, const std::vector<HookInput>& inputs, Target target) {
  using Result = decltype(results)::value_type;
  results = {Result([&](const auto&... all) { return function(all...).first; }, inputs, target),
             Result([&](const auto&... all) { return function(all...).second; }, inputs, target)};
}

// With this pitch, the tokens and features that a warp stores at once fall in different banks.
SumsOfTile::SumsOfTile(const LinearInputs& in, int layers, int tokens)
    : in_(in),
      layers_(layers),
      tokens_(tokens),
      pitch_(in.spec.schedule.features + 4),
      data_(in.in.shared<f32>("sums", static_cast<std::size_t>(s64{layers} * tokens * pitch_))) {}

Shared<f32> SumsOfTile::at(Arg<u32> layer, Arg<u32> token, Arg<u32> feature) const {
  return data_.advanced(Val<u32>(layer), 4 * tokens_ * pitch_)
             .advanced(Val<u32>(token), 4 * pitch_) +
         Val<u32>(feature);
}

Vals<f32> SumsOfTile::add_layers(const Val<u32>& token, const Val<u32>& feature) const {
  std::vector<Vals<f32>> sums{load_vector(at(0, token, feature), 2)};
  for (int layer = 1; layer < layers_; ++layer) {
    const Vals<f32> more = load_vector(at(0, token, feature) + layer * tokens_ * pitch_, 2);
    sums.push_back({sums.back()[0] + more[0], sums.back()[1] + more[1]});
  }
  return sums.back();
}

void SumsOfTile::finish(const FeatureTile& tile, const Val<u32>& first_token,
                        const Val<u32>& thread) const {
  Builder& k = in_.in;
  const int half = in_.spec.schedule.features / 2;
  const int head_half = in_.spec.heads.width / 2;
  const int distance = head_half != 0 ? std::min(head_half, half) : half;
  const int in_token = half / 2;
  const int items = tokens_ * in_token;
  // Whole warps go round, since those that share a head add up its squares.
  k.for_(thread, round_up(items, kWarpSize), kLinearThreads, [&](const Val<u32>& item) {
    k.no_unroll();
    const Val<u32> row = item / in_token % tokens_;
    const Val<u32> pair = item % in_token * 2;
    const Val<u32> place = pair / distance * (2 * distance) + pair % distance;
    const Vals<f32> own = add_layers(row, place);
    const Vals<f32> partners = add_layers(row, place + distance);

    const Val<u32> token = first_token + row;
    const Val<bool> is_item = item < items;
    const Val<bool> has_token = is_item & (token < in_.of_x.tokens);
    const Val<u32> feature = tile.upper + place;
    const Val<u32> partner = distance == half ? tile.lower + place : feature + distance;
    in_.for_part(tile.part, [&](const LinearInputs::Part& part) {
      Item(in_, part, token, has_token, {feature, feature + 1, partner, partner + 1})
          .finish({own[0], own[1], partners[0], partners[1]});
    });
  });
}

}  // namespace ptxgen::kernels

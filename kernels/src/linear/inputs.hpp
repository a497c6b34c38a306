#pragma once

#include <ptxgen/kernels/linear.hpp>

#include "indexing.hpp"

namespace ptxgen::kernels {

/// The parameters that say what x is. Both kernels begin with them.
struct TokenInputs {
  Builder& in;
  PrologueSpec spec;

  Val<u32> tokens = in.scalar<u32>("tokens");
  View x = declare_rows(in, "x", spec.type, tokens, spec.depth, View::Access::Read, alignment());
  std::optional<View> order =
      spec.reorders ? std::optional(View(in, "order", Type::S32, {spec.depth})) : std::nullopt;

  int alignment() const { return spec.depth * size_of(spec.type) % 16 == 0 ? 16 : 1; }
};

/// The first features of a tile's two halves. They are neighbours, or the same features of the gate
/// and of `up`, or the two sides of a head's pairs.
struct FeatureTile {
  Val<u32> part;
  Val<u32> upper;
  Val<u32> lower;
};

/// In the order in which arguments() passes them.
struct LinearInputs {
  struct Part {
    const LinearSpec::Part& spec;
    Val<u32> features;
    /// [features, depth], or if quantised, [strips, words].
    View weights;
    std::optional<View> up;
    std::optional<View> bias;
    View out;

    const View& lower_weights() const { return up ? *up : weights; }
  };

  Builder& in;
  const LinearSpec& spec;

  TokenInputs of_x{in, {spec.type, spec.depth, spec.reorders, spec.prologue}};
  std::vector<Part> parts = declare_parts();
  std::optional<View> residual = declare_residual();
  HookViews of_hooks{in, spec.inputs};

  /// Over all the parts.
  Val<u32> feature_tiles() const;
  FeatureTile feature_tile(const Val<u32>& number) const;

  /// Emits `body` for each part, and runs it for one.
  void for_part(const Val<u32>& number, const std::function<void(const Part&)>& body) const;
  /// A value of one part's.
  template <class Function>
  auto of_part(const Val<u32>& number, const Function& value_of) const {
    std::vector chosen{value_of(parts.front())};
    for (std::size_t i = 1; i < parts.size(); ++i)
      chosen.push_back(select(number == i, value_of(parts[i]), chosen.back()));
    return chosen.back();
  }

  std::vector<Part> declare_parts() const;
  std::optional<View> declare_residual() const;
};

// The two bodies of the entry `linear`.
void multiply_by_warps(Builder& k, const LinearInputs& in);
void multiply_by_warpgroups(Builder& k, const LinearInputs& in);

}  // namespace ptxgen::kernels

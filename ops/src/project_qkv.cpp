// A layer's way to its attention, as one linear kernel with stock hooks.
#include <fmt/format.h>

#include "projection.hpp"

namespace ptxgen::ops {
namespace {

/// The tensors that the hooks read, by their numbers.
struct Numbered {
  std::vector<Tensor> tensors;

  std::optional<std::size_t> add(const std::optional<Tensor>& tensor) {
    if (!tensor) return std::nullopt;
    tensors.push_back(*tensor);
    return tensors.size() - 1;
  }
};

/// Each head's norm, if it has a gamma, and then RoPE.
struct RopeHook {
  const QkvOptions& options;
  int width;
  std::size_t positions;
  std::optional<std::size_t> frequencies;
  std::optional<std::size_t> gamma;

  std::pair<Val<f32>, Val<f32>> operator()(const Val<f32>& first, const Val<f32>& second,
                                           const Val<f32>& size, const Val<s32>& token,
                                           const Val<s32>& col, const HookTensors& inputs) const {
    const Val<u32> feature = cast<u32>(col) % width;
    const auto normalized = [&](const Val<f32>& value, int ahead) {
      if (!gamma) return value;
      const Val<f32> unit = kernels::rms_normalized(value, size, options.eps);
      return unit * inputs[*gamma].at(cast<s32>(feature + ahead));
    };
    const Val<u32> pair = feature / (options.interleaved ? 2 : 1);
    const Val<f64> frequency = frequencies ? inputs[*frequencies].at<f64>(cast<s32>(pair))
                                           : kernels::rope_frequency(options.base, width, pair);
    const kernels::Rotation rotation(inputs[positions].at<f64>(token), frequency);
    const Val<f32> one = normalized(first, 0);
    return rotation(one, normalized(second, options.interleaved ? 1 : width / 2));
  }
};

kernels::RowPlacement::Function slot_hook(std::size_t slots) {
  return [=](const Val<s32>& token, const HookTensors& inputs) {
    return cast<s32>(min(inputs[slots].at<u64>(token), INT32_MAX));
  };
}

struct QkvTensors {
  const Tensor& x;
  std::array<const Weights*, 3> weights;
  const Tensor& positions;
  const Tensor& k_cache;
  const Tensor& v_cache;
  const QkvOptions& options;

  std::array<const std::optional<Tensor>*, 3> biases{&options.q_bias, &options.k_bias,
                                                     &options.v_bias};
  Checker check{"project_qkv", "x", x};

  s64 features(std::size_t part) const { return weights.at(part)->shape()[0]; }

  void check_cache(std::string_view name, const Tensor& cache, s64 wanted) const {
    is_fp8(cache.type()) ? check.same_device(name, cache) : check.alike(name, cache);
    if (cache.rank() != 3 || cache.count() == 0 || cache.size(1) * cache.size(2) != wanted)
      check.mismatch(
          name, cache,
          fmt::format("it must be [slots, kv_heads, head_dim], with {} features in a slot",
                      wanted));
    if (!has_rows(cache.try_view({cache.size(0), wanted})))
      check.mismatch(name, cache, "a slot's heads must lie side by side");
  }

  void check_shapes() const {
    if (x.rank() != 2) check.mismatch("x", x, "it must be [tokens, depth]");
    constexpr std::array kNames{std::pair("wq", "q_bias"), std::pair("wk", "k_bias"),
                                std::pair("wv", "v_bias")};
    for (std::size_t part = 0; part < kNames.size(); ++part) {
      check_weights(check, kNames.at(part).first, *weights.at(part));
      check.alike_or_f32(kNames.at(part).second, *biases.at(part), {features(part)});
    }
    check_cache("k_cache", k_cache, features(1));
    check_cache("v_cache", v_cache, features(2));
    check.shaped("v_cache", v_cache, k_cache.shape());
    const s64 width = k_cache.size(2);
    if (features(0) % width != 0)
      check.mismatch("k_cache", k_cache,
                     fmt::format("the {} features of wq are not whole heads", features(0)));
    check.alike_or_f32("norm", options.norm, {x.size(1)});
    check.alike_or_f32("q_norm", options.q_norm, {width});
    check.alike_or_f32("k_norm", options.k_norm, {width});
    check.exactly("out", options.into.out, {x.size(0), features(0) / width, width});
    check_rope(check, positions, {.base = options.base, .frequencies = options.frequencies}, width);
    if (!(options.eps >= 0))
      throw ArgumentError(fmt::format("project_qkv: eps must be 0 or more, not {}", options.eps));
    if (!options.slots) return;
    check.any_index("slots", *options.slots);
    check.shaped("slots", *options.slots, {x.size(0)});
  }
};

}  // namespace

Tensor project_qkv(const Tensor& x, const Weights& wq, const Weights& wk, const Weights& wv,
                   const Tensor& positions, const Tensor& k_cache, const Tensor& v_cache,
                   const QkvOptions& options) {
  Dispatch dispatch(declared::ProjectQkv(), options, x, wq, wk, wv, positions, k_cache, v_cache);
  const QkvTensors all{x, {&wq, &wk, &wv}, positions, k_cache, v_cache, options};
  const Device& device = x.device();
  // A signature has neither the indices nor how two tensors interleave, so a replay checks them.
  if (!are_disjoint(k_cache, v_cache))
    throw ArgumentError("project_qkv: k_cache and v_cache may share memory");
  if (can_read_indices(device)) {
    all.check_shapes();
    check_indices("project_qkv", options.slots ? "slots" : "positions",
                  options.slots.value_or(positions), k_cache.size(0), "k_cache");
  }
  if (std::optional<Tensor> result = dispatch.replay()) return std::move(*result);
  all.check_shapes();
  if (!is_apart_from_all(x, {k_cache, v_cache}))
    throw ArgumentError("project_qkv: x may share memory with a cache");

  Numbered inputs;
  const std::size_t of_positions = inputs.add(positions).value();
  const std::size_t of_slots = inputs.add(options.slots).value_or(of_positions);
  const std::optional<std::size_t> of_norm = inputs.add(options.norm);
  const std::optional<std::size_t> of_frequencies = inputs.add(options.frequencies);
  const std::array of_gammas{inputs.add(options.q_norm), inputs.add(options.k_norm)};
  const HookOperands hooked(all.check, inputs.tensors, true);
  const auto width = static_cast<int>(k_cache.size(2));
  const Shape of_q{x.size(0), all.features(0)};
  const Output q(
      device, x.type(), {of_q[0], of_q[1] / width, width}, options.into, [&](const Tensor& out) {
        return has_rows(out.try_view(of_q)) && is_apart_from_all(out, inputs.tensors) &&
               is_apart_from_all(out, {x, k_cache, v_cache, wq.stored(), wk.stored(), wv.stored(),
                                       options.q_bias.value_or(x), options.k_bias.value_or(x),
                                       options.v_bias.value_or(x)});
      });
  if (of_q[0] == 0) return q.finish();

  const kernels::LinearSpec spec{
      .prologue = hooked.trace<kernels::LinearPrologue>(
          of_norm ? kernels::rms_norm_prologue(*of_norm, options.eps) : nullptr, device),
      .heads = {width, options.interleaved, options.q_norm || options.k_norm}};
  const std::array outs{q.target().view(of_q), k_cache.view({k_cache.size(0), -1}),
                        v_cache.view({v_cache.size(0), -1})};
  const auto place = hooked.trace<kernels::RowPlacement>(slot_hook(of_slots), device);
  std::optional<Projection> projection;
  for (std::size_t part = 0; part < outs.size(); ++part) {
    const Weights& weights = *all.weights.at(part);
    if (part != 0 && !can_share_launch(*all.weights.at(part - 1), weights)) {
      dispatch.never_replay();
      projection.value().launch(dispatch, q.target());
      projection.reset();
    }
    if (!projection) projection.emplace(x, spec, hooked, options.into.stream);
    const kernels::PairHook rope =
        part < of_gammas.size()
            ? hooked.trace<kernels::PairHook>(
                  RopeHook{options, width, of_positions, of_frequencies, of_gammas.at(part)},
                  device)
            : kernels::PairHook();
    projection->add({.pairs = rope, .place = part == 0 ? kernels::RowPlacement() : place}, weights,
                    std::nullopt, *all.biases.at(part), outs.at(part));
  }
  projection.value().launch(dispatch, q.target());
  return q.finish();
}

}  // namespace ptxgen::ops

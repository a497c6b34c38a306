// Kernels over all of a model's parameters at once. A block finds its own in a table.
#include <fmt/format.h>

#include <ptxgen/detail/training.hpp>

#include "indexing.hpp"

namespace ptxgen::kernels {
namespace {

constexpr u32 kThreads = 256;
constexpr int kWordsInRow = sizeof(ParameterRow) / sizeof(u64);

/// One block's part of one parameter.
class Stretch {
 public:
  explicit Stretch(Builder& k) : k_(&k), row_(find_row(k)) {}

  Val<u64> word(std::size_t offset) const { return load(row_ + offset / sizeof(u64)); }
  /// The block's first element of one of the arrays.
  Global<std::byte> array(std::size_t offset, Type type) const {
    return Global<std::byte>({Space::Global, word(offset).untyped()})
        .advanced(first_, size_of(type));
  }

  /// `visit` is given a type, and gives what to do at each of a thread's places.
  template <class Visit>
  void for_each(const ParametersSpec& spec, const Visit& visit) const {
    const Val<u64> left = word(offsetof(ParameterRow, count)) - first_;
    const Val<u32> count = cast<u32>(min(left, ParameterRow::kElementsInBlock));
    const Val<u64> own_type = word(offsetof(ParameterRow, type));
    for (const Type type : spec.types) {
      k_->if_(own_type == static_cast<u64>(type), [&] {
        const Builder::LoopBody body = visit(type);
        k_->for_(k_->thread_x() * spec.width, count, kThreads * static_cast<u32>(spec.width), body);
      });
    }
  }

 private:
  static Global<u64> find_row(Builder& k) {
    const Val<u32> parameters = k.scalar<u32>("parameters");
    k.scalar<u32>("blocks");
    const View table(k, "table", Type::U64, {parameters, kWordsInRow});
    auto lowest = k.var<u32>(0, "lowest");
    auto highest = k.var<u32>(parameters - 1, "highest");
    k.while_([&] { return lowest < highest; },
             [&] {
               const Val<u32> middle = (lowest + highest + 1) / 2;
               const Val<bool> has_begun = load(table.at({middle}).as<u32>()) <= k.block_x();
               lowest = select(has_begun, middle, lowest);
               highest = select(has_begun, highest, middle - 1);
             });
    return table.at({lowest}).as<u64>();
  }

  Builder* k_;
  Global<u64> row_;
  Val<u64> first_ = (cast<u64>(k_->block_x()) - word(offsetof(ParameterRow, first_block))) *
                    ParameterRow::kElementsInBlock;
};

void sum_squares(Builder& k, const ParametersSpec& spec, const Stretch& own) {
  const Global<f32> squares = k.buffer<f32>("squares");
  auto sum = k.var<f32>(0.0F, "sum");
  own.for_each(spec, [&](Type type) {
    return [&, type,
            gradient = own.array(offsetof(ParameterRow, gradient), type)](const Val<u32>& at) {
      for (const Val<f32>& slope :
           load_floats(gradient.advanced(at, size_of(type)), type, spec.width))
        sum = fma(slope, slope, sum);
    };
  });
  const Val<f32> total = block_reduce(k, Reduce::Sum, sum);
  store_if(k.thread_x() == 0, squares + k.block_x(), total);
}

void update(Builder& k, const ParametersSpec& spec, const Stretch& own) {
  const Val<f32> decay = k.scalar<f32>("decay");
  const Val<f32> mean_rate = k.scalar<f32>("mean_rate");
  const Val<f32> square_rate = k.scalar<f32>("square_rate");
  const Val<f32> step_size = k.scalar<f32>("step_size");
  const Val<f32> root_correction = k.scalar<f32>("root_correction");
  const Val<f32> eps = k.scalar<f32>("eps");
  auto factor = k.var<f32>(1.0F, "factor");
  if (spec.clips) {
    const Val<f32> most = k.scalar<f32>("max_norm");
    const Val<f32> ratio = most / (load(k.buffer<f32>("norm")) + 1e-6F);
    factor = select(ratio >= 1.0F, 1.0F, ratio);
  }

  own.for_each(spec, [&](Type type) {
    const Global<std::byte> gradients = own.array(offsetof(ParameterRow, gradient), type);
    const Global<std::byte> values = own.array(offsetof(ParameterRow, values), type);
    const std::array state{own.array(offsetof(ParameterRow, master), Type::F32),
                           own.array(offsetof(ParameterRow, mean), Type::F32),
                           own.array(offsetof(ParameterRow, square), Type::F32)};
    return [&, type, gradients, values, state](const Val<u32>& at) {
      const Vals<f32> slopes = load_floats(gradients.advanced(at, size_of(type)), type, spec.width);
      std::vector<Vals<f32>> old;
      old.reserve(state.size());
      for (const Global<std::byte>& array : state)
        old.push_back(load_floats(array.advanced(at, sizeof(f32)), Type::F32, spec.width));
      std::array<Vals<f32>, 3> updated;
      auto& [masters, means, squares] = updated;
      for (std::size_t e = 0; e < slopes.size(); ++e) {
        const Val<f32> slope = slopes[e] * factor;
        means.push_back(fma(slope - old[1][e], mean_rate, old[1][e]));
        squares.push_back(fma(fma(slope, slope, -old[2][e]), square_rate, old[2][e]));
        const Val<f32> spread = fma(k.op<f32>("sqrt.approx.f32", squares[e]), root_correction, eps);
        const Val<f32> move = k.op<f32>("div.full.f32", means[e], spread);
        masters.push_back(fma(move, -step_size, old[0][e] * decay));
      }
      for (std::size_t i = 0; i < state.size(); ++i)
        store_floats(state[i].advanced(at, sizeof(f32)), Type::F32, updated[i]);
      if (type != Type::F32) store_floats(values.advanced(at, size_of(type)), type, masters);
    };
  });
}

}  // namespace

Kernel generate(const ParametersSpec& spec, Target target) {
  Builder k(spec.is_adamw ? "adamw" : "gradient_squares", target, {kThreads});
  k.describe("Grid: x = blocks");
  k.await_earlier_kernel();
  const Stretch own(k);
  spec.is_adamw ? update(k, spec, own) : sum_squares(k, spec, own);
  return k.finish([](const Call& call) { return Dim3{call.get<u32>("blocks")}; });
}

Kernel generate(const WriteWordsSpec& /*spec*/, Target target) {
  Builder k("write_words", target, {1});
  k.await_earlier_kernel();
  const Global<std::byte> data = k.buffer("to", Type::U64);
  const Val<u32> count = k.scalar<u32>("count");
  const Global<u64> to = View(k, data, {{count, 1}}, View::Access::Written).at({}).as<u64>();
  for (std::size_t i = 0; i < WriteWordsSpec::kWords; ++i) {
    const Val<u64> word = k.scalar<u64>(fmt::format("word{}", i));
    store_if(count > i, to + i, word);
  }
  return k.finish(Dim3{});
}

}  // namespace ptxgen::kernels

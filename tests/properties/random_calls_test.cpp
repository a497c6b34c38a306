// Every op, on random shapes, strides and options, against float64.
#include <fmt/ranges.h>

#include "ops/attention_data.hpp"
#include "properties/chance.hpp"

namespace ptxgen::test {
namespace {

namespace reference = tools::reference;

std::size_t count_of(s64 size) { return static_cast<std::size_t>(size); }

/// One call's device, type and tensors.
class Scene : public Chance {
 public:
  explicit Scene(u32 seed) : Chance(seed), device_(some_device()), type_(float_type()) {}

  const Device& device() const { return device_; }
  Type type() const { return type_; }
  Type float_type() { return among({Type::F32, Type::F16, Type::BF16}); }

  /// Up to about `most`, and often small or aligned.
  s64 size(s64 most) {
    if (one_in(40)) return 0;
    const s64 some = 1 + below(one_in(4) ? std::min<s64>(most, 4) : most);
    return most >= 16 && is_tidy_ ? round_up<s64>(some, 8) : some;
  }
  Shape sizes(int most_axes, s64 most) {
    Shape shape(count_of(below(most_axes + 1)));
    for (s64& each : shape) each = size(most);
    return shape;
  }
  /// One that broadcasts to it.
  Shape part_of(Shape shape) {
    shape.erase(shape.begin(), shape.begin() + (one_in(2) ? 0 : below(std::ssize(shape) + 1)));
    for (s64& each : shape) each = one_in(3) ? 1 : each;
    return shape;
  }

  /// Normally distributed, and at times one slice repeated with a stride of 0.
  Tensor input(const Shape& shape, double deviation = 1, std::optional<Type> type = {}) {
    Shape stored = shape;
    if (!shape.empty() && one_in(8)) stored[below(shape.size())] = 1;
    const Tensor tensor = view_amid_nans(stored, type.value_or(type_)).first;
    set(tensor, tools::Array::random(tensor.type(), stored, bits(), deviation).values());
    return tensor.broadcast_to(shape);
  }
  std::optional<Tensor> perhaps_input(const Shape& shape, std::optional<Type> type = {}) {
    return one_in(2) ? std::optional(input(shape, 1, type)) : std::nullopt;
  }

  Tensor output(const Shape& shape, std::optional<Type> type = {}) {
    return outputs_.emplace_back(view_amid_nans(shape, type.value_or(type_))).first;
  }
  ops::Into into(const Shape& shape) {
    return {one_in(3) ? std::nullopt : std::optional(output(shape)),
            one_in(4) ? std::optional(device_.create_stream()) : std::nullopt};
  }

  /// The data is of about unit size, and a result that cancels to less is judged by that size.
  void check(const Tensor& got, const Shape& shape, Doubles wanted, double least_scale = 1) const {
    INFO(fmt::format("{} as {}\n{}", name_of(type_), device_.target().name(), layouts_));
    REQUIRE(got.shape() == shape);
    Doubles values = values_of(got);
    values.push_back(least_scale);
    wanted.push_back(least_scale);
    CHECK(reference::relative_error(values, wanted) <= reference::tolerance(got.type()));
    for (const auto& [view, whole] : outputs_) {
      const Doubles all = values_of(whole);
      CHECK(std::count_if(all.begin(), all.end(), [](double x) { return !std::isnan(x); }) ==
            view.count());
    }
  }

  static void set(const Tensor& tensor, const Doubles& values) {
    with_element(tensor.type(),
                 [&]<class T>(T) { tensor.write(std::vector<T>(values.begin(), values.end())); });
  }

 private:
  Device some_device() {
    if (test::device().is_gpu())
      return Device::open(test::device().label(), {.target = among(targets())});
    // With many processors, the kernels split their work further.
    return Device::open("cpu",
                        {.threads = among({1, 2, 12}),
                         .target = Target::parse(among({"sm_75", "sm_80", "sm_90a", "sm_90a"})),
                         .inspection = {.sanitize = one_in(2), .seed = bits()}});
  }

  /// A view with its axes in any order, and with offsets and gaps; and the tensor that it is of.
  std::pair<Tensor, Tensor> view_amid_nans(const Shape& shape, Type type) {
    const int rank = static_cast<int>(shape.size());
    const auto some_axis = [&] { return below(rank); };
    std::vector<std::pair<int, int>> swaps;
    while (rank > 1 && one_in(is_tidy_ ? 4 : 2)) {
      const int one = some_axis();
      swaps.emplace_back(one, some_axis());
    }
    Shape stored = shape;
    for (const auto& [one, other] : swaps)
      std::swap(stored[count_of(one)], stored[count_of(other)]);

    Shape padded = stored;
    for (s64& each : padded) each += !one_in(3) ? 0 : is_tidy_ && each >= 8 ? 8 : 1 + below(3);
    padded.push_back(!is_tidy_ && one_in(6) ? 2 : 1);
    const Tensor whole = nans(padded, type, device_);
    Tensor view = whole.select(-1, padded.back() - 1);
    for (int axis = 0; axis < rank; ++axis) {
      const s64 first = one_in(2) ? 0 : view.size(axis) - stored[count_of(axis)];
      view = view.slice(axis, first, first + stored[count_of(axis)]);
    }
    for (; !swaps.empty(); swaps.pop_back())
      view = view.transpose(swaps.back().first, swaps.back().second);
    layouts_ += fmt::format("shape {}, strides {}\n", view.shape(), view.strides());
    return {view, whole};
  }

  Device device_;
  Type type_;
  bool is_tidy_ = one_in(2);  ///< aligned, as the fastest kernels need
  std::string layouts_;
  std::vector<std::pair<Tensor, Tensor>> outputs_;
};

Shape joined(Shape shape, const Shape& more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

Doubles spread(const std::optional<Tensor>& tensor, const Shape& shape, double otherwise = 0) {
  return tensor ? values_of(tensor->broadcast_to(shape))
                : Doubles(tools::count_of(shape), otherwise);
}

template <class Function>
void each_row(Doubles& values, s64 cols, const Function& function) {
  for (std::size_t start = 0; start < values.size(); start += count_of(cols))
    function(std::span(&values[start], count_of(cols)));
}

void scale_and_shift(Doubles& values, const Doubles& gamma, const Doubles& beta) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = values[i] * gamma[i] + beta[i];
}

TEST_CASE("random calls of matmul", "[device][properties][ops]") {
  const u32 seed = GENERATE(seeds(40));
  CAPTURE(seed);
  Scene scene(seed);
  const Shape batch = scene.sizes(scene.one_in(2) ? 0 : 2, 3);
  const s64 m = scene.size(batch.empty() ? 150 : 40);
  const s64 n = scene.size(batch.empty() ? 150 : 40);
  const s64 k = scene.size(m <= 8 && n < 64 ? 1500 : 150);
  const bool a_has_all = scene.one_in(2);
  const Shape of_a = joined(a_has_all ? batch : scene.part_of(batch), {m, k});
  const Shape of_b = joined(a_has_all ? scene.part_of(batch) : batch, {k, n});
  const Tensor a = scene.input(of_a);
  const Tensor b = scene.input(of_b, 1 / std::sqrt(k + 1));
  // A matrix of one row or column may be given as a vector.
  const bool a_is_vector = of_a == Shape{1, k} && scene.one_in(2);
  const bool b_is_vector = of_b == Shape{k, 1} && scene.one_in(2);
  const Shape shape =
      joined(joined(batch, Shape(a_is_vector ? 0 : 1, m)), Shape(b_is_vector ? 0 : 1, n));
  const ops::MatmulOptions options{.bias = scene.perhaps_input({n}),
                                   .activation = scene.among(kernels::all_activations()),
                                   .alpha = scene.among({1.0F, 1.0F, -0.75F}),
                                   .residual = scene.perhaps_input(shape),
                                   .batch_invariant = scene.one_in(4),
                                   .into = scene.into(shape)};

  const Doubles left = spread(a, joined(batch, {m, k}));
  const Doubles right = spread(b, joined(batch, {k, n}));
  const Doubles bias = spread(options.bias, {n});
  const Doubles residual = spread(options.residual, shape);
  Doubles wanted;
  for (std::size_t item = 0; item < tools::count_of(batch); ++item) {
    for (const double sum :
         reference::product({left.data() + item * count_of(m * k), count_of(k), 1},
                            {right.data() + item * count_of(k * n), count_of(n), 1}, count_of(m),
                            count_of(n), count_of(k))) {
      wanted.push_back(
          reference::activate(options.activation,
                              options.alpha * sum + bias[wanted.size() % bias.size()]) +
          residual[wanted.size()]);
    }
  }
  scene.check(
      ops::matmul(a_is_vector ? a.select(0, 0) : a, b_is_vector ? b.select(1, 0) : b, options),
      shape, wanted);
}

TEST_CASE("random calls of attention", "[device][properties][attention]") {
  const u32 seed = GENERATE(seeds(24));
  CAPTURE(seed);
  Scene scene(seed);
  const s64 width = scene.one_in(2) ? 64 : 8 * (1 + scene.below(scene.one_in(4) ? 32 : 8));
  const s64 batch = scene.size(2);
  const s64 kv_heads = 1 + scene.below(2);
  const s64 heads = kv_heads * (1 + scene.below(2));
  const s64 queries = scene.size(scene.one_in(2) ? 4 : 140);
  const s64 keys = scene.size(queries < 5 ? 600 : 150);
  const Tensor q = scene.input({batch, heads, queries, width});
  const Tensor k = scene.input({batch, kv_heads, keys, width});
  const Tensor v = scene.input(k.shape());
  ops::AttentionOptions options{.causal = scene.one_in(2), .into = scene.into(q.shape())};
  if (options.causal && scene.one_in(4)) options.window = 1 + scene.below(keys + 1);
  if (scene.one_in(4)) options.mask = scene.input({1, heads, queries, keys});
  if (scene.one_in(4)) options.softcap = 2;
  options.batch_invariant = scene.one_in(4);
  if (scene.one_in(4)) options.scale = scene.among({0.0F, -0.1F, 0.15F});
  if (scene.one_in(2))
    options.log_sum_exp = nans({batch, heads, queries}, Type::F32, scene.device());
  std::vector lengths(count_of(batch), static_cast<s32>(keys));
  const bool is_ragged = batch != 0 && scene.one_in(3);
  if (is_ragged) {
    for (s32& length : lengths) length = scene.below(length + 1);
    options.key_lengths = Tensor::from(scene.device(), lengths, {batch});
  }
  const Wanted wanted = reference_for(q, k, v, options, lengths);

  std::array caches{k, v};
  if (is_ragged && !options.mask && scene.one_in(2)) {
    const s64 page_size = scene.among({1, 16, 24, 256});
    std::vector<s32> table = ramp<s32>(count_of(batch * ceil_div(keys, page_size)));
    scene.shuffle(table);
    options.block_table = Tensor::from(scene.device(), table, {batch, ceil_div(keys, page_size)});
    for (Tensor& cache : caches) cache = paged(cache, lengths, table, page_size);
  }
  scene.check(ops::attention(q, caches[0], caches[1], options), q.shape(), wanted.o);
  if (options.log_sum_exp)
    scene.check(*options.log_sum_exp, {batch, heads, queries}, wanted.log_sum_exp);
}

Shape some_rows(Scene& scene) {
  const bool is_long = scene.one_in(8);
  const Shape leading = scene.sizes(is_long ? 1 : 3, is_long ? 2 : 4);
  return joined(leading, {scene.size(is_long ? 40'000 : scene.among({40, 700}))});
}

TEST_CASE("random calls of softmax", "[device][properties][ops]") {
  const u32 seed = GENERATE(seeds(30));
  CAPTURE(seed);
  Scene scene(seed);
  const Shape shape = some_rows(scene);
  const Tensor x = scene.input(shape, 3);
  Doubles wanted = values_of(x);
  each_row(wanted, shape.back(), reference::softmax);
  const bool is_in_place =
      scene.one_in(2) && std::count(x.strides().begin(), x.strides().end(), 0) == 0;
  scene.check(ops::softmax(x, is_in_place ? ops::Into{x} : scene.into(shape)), shape, wanted, 0);
}

TEST_CASE("random calls of layer_norm and rms_norm", "[device][properties][ops]") {
  const u32 seed = GENERATE(seeds(30));
  CAPTURE(seed);
  Scene scene(seed);
  const Shape shape = some_rows(scene);
  const Tensor x = scene.input(shape);
  const bool centres = scene.one_in(2);
  ops::NormOptions options{scene.perhaps_input({shape.back()}),
                           scene.perhaps_input({shape.back()}),
                           scene.among({0.01F, 0.25F}),
                           scene.perhaps_input(shape),
                           {},
                           scene.into(shape)};
  if (options.residual && scene.one_in(2)) options.sum = scene.output(shape);

  Doubles sum = values_of(x);
  scale_and_shift(sum, spread({}, shape, 1), spread(options.residual, shape));
  Doubles wanted = sum;
  each_row(wanted, shape.back(),
           [&](std::span<double> row) { reference::normalize(row, centres, options.eps); });
  scale_and_shift(wanted, spread(options.gamma, shape, 1), spread(options.beta, shape));
  scene.check((centres ? ops::layer_norm : ops::rms_norm)(x, options), shape, wanted);
  if (options.sum) scene.check(*options.sum, shape, sum);
}

TEST_CASE("random calls of batch_norm", "[device][properties][ops]") {
  const u32 seed = GENERATE(seeds(20));
  CAPTURE(seed);
  Scene scene(seed);
  const Shape leading{scene.size(9), scene.size(40)};
  const Shape shape = joined(leading, scene.sizes(2, 7));
  const Tensor x = scene.input(shape);
  const auto perhaps = [&] { return scene.perhaps_input({shape[1]}, scene.float_type()); };
  ops::BatchNormOptions options{
      perhaps(), perhaps(), perhaps(), {}, scene.among({0.01F, 0.25F}), scene.into(shape)};
  if (options.mean) {
    Doubles variances(count_of(shape[1]));
    for (double& variance : variances) variance = (1 + scene.below(16)) / 8.0;
    options.variance = tensor_of(variances, {shape[1]}, scene.float_type(), scene.device());
  }

  // With the channels first, each is a row.
  const Tensor by_channel = x.transpose(0, 1);
  const auto for_all = [&](const std::optional<Tensor>& vector, double otherwise) {
    const Shape column = joined({shape[1]}, Shape(shape.size() - 1, 1));
    return spread(vector ? std::optional(vector->view(column)) : std::nullopt, by_channel.shape(),
                  otherwise);
  };
  Doubles wanted = values_of(by_channel);
  if (options.mean) {
    const Doubles means = for_all(options.mean, 0);
    const Doubles variances = for_all(options.variance, 1);
    for (std::size_t i = 0; i < wanted.size(); ++i)
      wanted[i] = (wanted[i] - means[i]) / std::sqrt(variances[i] + options.eps);
  } else {
    each_row(wanted, x.count() / std::max<s64>(shape[1], 1),
             [&](std::span<double> row) { reference::normalize(row, true, options.eps); });
  }
  scale_and_shift(wanted, for_all(options.gamma, 1), for_all(options.beta, 0));
  scene.check(ops::batch_norm(x, options).transpose(0, 1), by_channel.shape(), wanted);
}

TEST_CASE("random calls of the elementwise ops", "[device][properties][ops]") {
  const u32 seed = GENERATE(seeds(40));
  CAPTURE(seed);
  Scene scene(seed);
  const Shape leading = scene.sizes(4, 3);
  const Shape shape = scene.one_in(8) ? leading : joined(leading, {scene.size(200)});
  const Tensor x = scene.input(shape, 2);
  const int op = scene.below(4);
  const Type other_type = op == 0 ? scene.type() : scene.float_type();
  const Tensor other = scene.input(scene.part_of(shape), 1, other_type);
  const Doubles others = spread(other, shape);
  Doubles wanted = values_of(x);
  CAPTURE(op);

  if (op == 0) {
    const kernels::Activation activation = scene.among(kernels::all_activations());
    for (std::size_t i = 0; i < wanted.size(); ++i)
      wanted[i] = reference::activate(activation, wanted[i] + others[i]);
    scene.check(ops::bias_activation(x, other, activation, scene.into(shape)), shape, wanted);
  } else if (op == 1) {
    scale_and_shift(wanted, others, others);
    const auto function = [](const auto& a, const auto& b) { return a * b + b; };
    scene.check(ops::map(std::tuple(x, other), function, scene.into(shape)), shape, wanted);
  } else if (op == 2) {
    scene.check(ops::copy(other, {scene.output(shape)}), shape, others);
  } else {
    const Tensor converted = ops::convert(x, other_type);
    CHECK(values_of(converted) == values_of(tensor_of(wanted, shape, other_type, scene.device())));
  }
}

}  // namespace
}  // namespace ptxgen::test

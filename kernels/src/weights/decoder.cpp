#include "weights/decoder.hpp"

#include <algorithm>

namespace ptxgen::kernels {
namespace {

using Codes = WeightFormat::Codes;

constexpr u32 kBothHalves = 0x1'0001;

template <class Number>
constexpr bool kIsPacked = std::is_same_v<Number, Packed>;

/// The least value whose last place is 1.
f32 unit_binade(Type carrier) { return carrier == Type::F16 ? 1024 : 128; }

Val<u32> moved(const Val<u32>& word, int from, int to) {
  return from >= to ? word >> (from - to) : word << (to - from);
}

template <class Number>
Number spread(Type carrier, const Val<f32>& value) {
  if constexpr (kIsPacked<Number>) {
    return {carrier, pack(carrier, value, value)};
  } else {
    return value;
  }
}

template <class Number>
std::vector<Number> numbers_in(Type carrier, const Val<u32>& word) {
  if constexpr (kIsPacked<Number>) {
    return {{carrier, word}};
  } else {
    const auto [first, second] = unpack(carrier, word);
    return {first, second};
  }
}

}  // namespace

template <class Number, Space S>
WeightDecoder<Number, S>::WeightDecoder(Builder& k, const WeightFormat& format, Type type,
                                        const Ptr<S, std::byte>& slice, const Val<u32>& row)
    : k_(k),
      format_(format),
      layout_(format),
      carrier_(kIsPacked<Number> ? type : Type::BF16),
      slice_(slice),
      row_(row) {}

template <class Number, Space S>
Val<u32> WeightDecoder<Number, S>::field(std::size_t which, const Val<u32>& sixteen) const {
  if (which >= format_.fields.size()) return constant<u32>(0);
  const int bits = format_.fields[which].bits;
  const int span = format_.fields[which].span;
  const Val<u32> index = row_ * (WeightSlice::kDepth / span) + sixteen / (span / 16);
  const Ptr<S, std::byte> first = slice_ + layout_.field_offsets[which];
  if (bits == 32) return load(first.template as<u32>() + index);
  if (bits == 16) return cast<u32>(load(first.template as<u16>() + index));
  const Val<u32> byte = cast<u32>(load(first.template as<u8>() + index / (8 / bits)));
  return bits == 8 ? byte : byte >> index % (8 / bits) * bits & ((1 << bits) - 1);
}

template <class Number, Space S>
auto WeightDecoder<Number, S>::scaling_at(const Val<u32>& sixteen) const -> Scaling {
  const Vals<u32> fields{field(0, sixteen), field(1, sixteen), field(2, sixteen)};
  HookReader reader(k_);
  const auto value_of = [&](const WeightFormat::Term& term) {
    return term(reader, fields[0], fields[1], fields[2]);
  };
  const Val<f32> scale = value_of(format_.scale);
  // With the codes centred, rounding the scale and the offset to 16 bits does half the harm.
  const bool centres = kIsPacked<Number> && format_.offset && !format_.zero &&
                       format_.codes != Codes::S8 && format_.codes != Codes::E2M1;
  const auto centre = static_cast<f32>(centres ? 8 << layout_.high_bits : 0);
  const Val<f32> bias = format_.codes == Codes::E2M1
                            ? constant<f32>(carrier_ == Type::F16 ? 0x1p14F : 0x1p126F)
                        : format_.zero ? value_of(format_.zero) + unit_binade(carrier_)
                                       : constant<f32>(centre + unit_binade(carrier_));
  Scaling scaling{spread<Number>(carrier_, scale), spread<Number>(carrier_, bias), std::nullopt};
  if (format_.offset) {
    const Val<f32> offset = value_of(format_.offset);
    scaling.offset.emplace(spread<Number>(carrier_, centres ? fma(scale, centre, offset) : offset));
  }
  return scaling;
}

template <class Number, Space S>
auto WeightDecoder<Number, S>::scalings_of(const Val<u32>& run) const -> std::vector<Scaling> {
  const bool has_two = std::any_of(format_.fields.begin(), format_.fields.end(),
                                   [](const WeightFormat::Field& each) { return each.span == 16; });
  const auto of_slot = [&](int slot) {
    return scaling_at(has_two ? run * 2 + SliceLayout::eight_in(slot, run) / 2 : run * 2);
  };
  const Scaling first = of_slot(0);
  return {first, has_two ? of_slot(2) : first};
}

template <class Number, Space S>
void WeightDecoder<Number, S>::append_pair(std::vector<Number>& weights, const Quad& quad, int slot,
                                           const Scaling& scaling) const {
  const int place = slot * layout_.low_bits % 16;
  const Val<u32>& low = quad.low[static_cast<std::size_t>(slot * layout_.low_bits / 16)];
  const Val<u32> binade = pack(carrier_, unit_binade(carrier_), unit_binade(carrier_));
  const auto merged = [&](const Val<u32>& word, int from, int to, u32 mask, const Val<u32>& more) {
    return mask_and_merge(moved(word, from, to), (mask * kBothHalves) << to, more);
  };
  const auto biased = [&] {
    if (format_.codes == Codes::E2M1) {
      const Val<u32> signs = moved(low, place + 3, 15) & 0x8000 * kBothHalves;
      return merged(low, place, carrier_ == Type::F16 ? 9 : 6, 7, signs);
    }
    const Val<u32> of_low = merged(low, place, 0, format_.codes == Codes::S8 ? 0x7f : 0xf, binade);
    if (!quad.high) return of_low;
    const int bits = layout_.high_bits;
    return merged(*quad.high, quad.high_place + slot * bits, 4, (1U << bits) - 1, of_low);
  };
  const std::vector<Number> codes = numbers_in<Number>(carrier_, biased());
  // A bf16 has room for only 7 bits, so a signed code's eighth joins what is taken away.
  const std::vector<Number> biases =
      format_.codes == Codes::S8 ? numbers_in<Number>(carrier_, merged(low, place, 0, 0x80, binade))
                                 : std::vector<Number>(codes.size(), scaling.bias);
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const Number code = format_.codes == Codes::E2M1 ? codes[i] * biases[i] : codes[i] - biases[i];
    weights.push_back(scaling.offset ? fma(code, scaling.scale, *scaling.offset)
                                     : code * scaling.scale);
  }
}

template <class Number, Space S>
std::vector<std::vector<Number>> WeightDecoder<Number, S>::whole_run(const Val<u32>& run) const {
  constexpr int kPlaneWords = SliceLayout::kPlaneBytes / 4;
  const auto low_words = (slice_ + layout_.low_offset(row_, run)).template as<u32>();
  std::vector<Vals<u32>> low{load_vector(low_words, 4)};
  if (layout_.low_bits == 8) low.push_back(load_vector(low_words + kPlaneWords, 4));
  Vals<u32> high;
  for (int plane = 0; plane < layout_.high_bits; ++plane) {
    high.push_back(load((slice_ + SliceLayout::high_offset(row_, run, plane)).template as<u32>()));
  }
  const std::vector<Scaling> scalings = scalings_of(run);

  std::vector<std::vector<Number>> slots(4);
  for (std::size_t slot = 0; slot < 4; ++slot) {
    for (std::size_t i = 0; i < 4; ++i) {
      const std::size_t high_place = 4 * i * high.size();
      const Quad quad{{low.front()[i], low.back()[i]},
                      high.empty() ? std::nullopt : std::optional(high[high_place / 16]),
                      static_cast<int>(high_place % 16)};
      append_pair(slots[slot], quad, static_cast<int>(slot), scalings[slot / 2]);
    }
  }
  return slots;
}

template <class Number, Space S>
std::vector<Number> WeightDecoder<Number, S>::pairs_of_run(int run, const Val<u32>& quad) const {
  const Val<u32> number = constant<u32>(run);
  const auto word_at = [&](const Val<u32>& offset) {
    return load((slice_ + offset).template as<u32>());
  };
  Quad words{{}, std::nullopt, 0};
  for (int plane = 0; plane < layout_.low_bits / 4; ++plane)
    words.low.push_back(
        word_at(layout_.low_offset(row_, number) + quad * 4 + plane * SliceLayout::kPlaneBytes));
  if (layout_.high_bits != 0) {
    const Val<u32> place = quad * (4 * layout_.high_bits);
    words.high.emplace(word_at(SliceLayout::high_offset(row_, number, place / 16)) >> place % 16);
  }
  const std::vector<Scaling> scalings = scalings_of(number);

  std::vector<Number> weights;
  for (int eight = 0; eight < 4; ++eight) {
    const int slot = SliceLayout::eight_in(eight, run);
    append_pair(weights, words, slot, scalings[static_cast<std::size_t>(slot / 2)]);
  }
  return weights;
}

template class WeightDecoder<Packed, Space::Shared>;
template class WeightDecoder<Val<f32>, Space::Shared>;
template class WeightDecoder<Val<f32>, Space::Global>;

}  // namespace ptxgen::kernels

// Quantised matrices, and the checkpoints that they come from.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ptxgen/ops/weights.hpp>

#include "checks.hpp"
#include "forks.hpp"

namespace ptxgen {

using kernels::WeightFormat;
using kernels::WeightSlice;

struct Quantized::Contents {
  WeightFormat format;
  Shape shape;
  Tensor strips;
  std::optional<Tensor> order;
  u64 order_hash;
  u64 kind;
};

namespace {

u64 hash_of(const std::vector<s32>& order) {
  const std::string_view bytes(reinterpret_cast<const char*>(order.data()),
                               order.size() * sizeof(s32));
  return order.empty() ? 0 : std::hash<std::string_view>()(bytes);
}

u64 kind_of(const WeightFormat& format, const Shape& shape, u64 order_hash) {
  static std::mutex& mutex = fork_safe_mutex();
  static auto* const numbers = new std::map<WeightFormat, std::size_t>;
  const std::scoped_lock lock(mutex);
  const std::size_t number = numbers->try_emplace(format, numbers->size()).first->second;
  return std::hash<std::string>()(fmt::format("{} {} {}", number, text_of(shape), order_hash));
}

void check_order(const std::vector<s32>& order, s64 cols) {
  std::vector<s32> sorted = order;
  std::sort(sorted.begin(), sorted.end());
  const bool is_whole = std::ssize(order) == cols && sorted.front() == 0 &&
                        sorted.back() == cols - 1 &&
                        std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end();
  if (!is_whole)
    throw ArgumentError(fmt::format("an order must name each of the {} columns once", cols));
}

/// The words of a matrix of s32 or u32.
std::vector<u32> words_of(std::string_view op, std::string_view name, const Tensor& tensor) {
  if (tensor.type() == Type::U32) return tensor.read<u32>();
  if (tensor.type() != Type::S32)
    throw ArgumentError(
        fmt::format("{}: {} must be s32, not {}", op, name, name_of(tensor.type())));
  const std::vector<s32> words = tensor.read<s32>();
  return {words.begin(), words.end()};
}

template <Scalar T>
std::vector<u32> bits_in(const Tensor& tensor) {
  const std::vector<T> values = tensor.read<T>();
  std::vector<u32> bits(values.size());
  std::transform(values.begin(), values.end(), bits.begin(),
                 [](T value) { return static_cast<u32>(bits_of(value)); });
  return bits;
}

/// What AWQ and GPTQ have in common: 4-bit codes, with a scale and a zero for each row and group.
class Int4Layer {
 public:
  /// `codes_of_word` says how many rows, and how many columns, one word of qweight has.
  Int4Layer(std::string_view op, const Tensor& qweight, const Tensor& qzeros, const Tensor& scales,
            Extent codes_of_word)
      : op_(op), scale_type_(scales.type()) {
    const ops::Checker check(op, "scales", scales);
    if (scales.rank() != 2 || scales.size(0) == 0 || scales.size(1) % 8 != 0)
      check.mismatch("scales", scales, "they must be [groups, a multiple of 8 features]");
    groups_ = scales.size(0);
    rows_ = scales.size(1);
    if (qweight.rank() != 2 || qweight.size(1) * codes_of_word.rows != rows_) {
      check.mismatch("qweight", qweight,
                     codes_of_word.rows == 8 ? "in 4 bits, qweight must be [depth, features / 8]"
                                             : "in 4 bits, qweight must be [depth / 8, features]");
    }
    cols_ = qweight.size(0) * codes_of_word.cols;
    check.shaped("qzeros", qzeros, {groups_, rows_ / 8});
    codes_ = words_of(op, "qweight", qweight);
    zeros_ = words_of(op, "qzeros", qzeros);
    scales_ = scale_type_ == Type::F16    ? bits_in<f16>(scales)
              : scale_type_ == Type::BF16 ? bits_in<bf16>(scales)
                                          : bits_in<f32>(scales);
  }

  s64 rows() const { return rows_; }
  s64 cols() const { return cols_; }
  u32 code_word(s64 index) const { return codes_[static_cast<std::size_t>(index)]; }

  std::vector<u32> even_groups() const {
    if (cols_ % groups_ != 0)
      throw ShapeError(
          fmt::format("{}: a depth of {} is not {} equal groups", op_, cols_, groups_));
    std::vector<u32> groups(static_cast<std::size_t>(cols_));
    for (std::size_t col = 0; col < groups.size(); ++col)
      groups[col] = static_cast<u32>(static_cast<s64>(col) / (cols_ / groups_));
    return groups;
  }

  /// The columns are sorted by their groups. `zero_in` takes a row and the word that has its zero.
  template <class Code, class Zero>
  Quantized packed(const Device& device, const std::vector<u32>& groups, const Code& code_at,
                   const Zero& zero_in) const {
    std::vector<s32> order(groups.size());
    std::iota(order.begin(), order.end(), 0);
    const auto group_of = [&](s32 col) { return groups[static_cast<std::size_t>(col)]; };
    std::stable_sort(order.begin(), order.end(),
                     [&](s32 a, s32 b) { return group_of(a) < group_of(b); });
    std::size_t span = WeightSlice::kDepth;
    for (std::size_t i = 0; i < order.size(); ++i) {
      if (group_of(order[i]) >= groups_) {
        throw ArgumentError(fmt::format("{}: g_idx[{}] is {}, and there are {} groups", op_,
                                        order[i], static_cast<s32>(group_of(order[i])), groups_));
      }
      if (i != 0 && group_of(order[i]) != group_of(order[i - 1])) span = std::gcd(span, i);
    }
    if (span < 16)
      throw ShapeError(fmt::format("{}: each group must have a multiple of 16 columns", op_));

    const auto read = [&](s64 row, s64 first_col, WeightSlice& slice) {
      const auto count =
          static_cast<std::size_t>(std::min<s64>(cols_ - first_col, WeightSlice::kDepth));
      const s32* cols = order.data() + first_col;
      for (std::size_t i = 0; i < count; ++i) slice.codes[i] = code_at(row, cols[i]) & 15;
      for (std::size_t i = 0; i < count; i += span) {
        const auto place = static_cast<std::size_t>(group_of(cols[i]) * rows_ + row);
        slice.fields[0][i / span] = scales_[place];
        slice.fields[1][i / span] = zero_in(row, zeros_[place / 8]);
      }
    };
    return {device, kernels::int4_format(static_cast<int>(span), scale_type_),
            rows_,  cols_,
            read,   std::is_sorted(order.begin(), order.end()) ? std::vector<s32>() : order};
  }

 private:
  std::string_view op_;
  Type scale_type_;
  s64 groups_ = 0;
  s64 rows_ = 0;
  s64 cols_ = 0;
  std::vector<u32> codes_;
  std::vector<u32> zeros_;
  std::vector<u32> scales_;
};

/// Gives the block's scale, as the bits of an f16.
u32 round_block(const f32* values, WeightFormat::Codes codes, u8* results) {
  const f32* end = values + WeightSlice::kRun;
  const f32 peak =
      *std::max_element(values, end, [](f32 a, f32 b) { return std::abs(a) < std::abs(b); });
  const bool is_signed = codes == WeightFormat::Codes::S8;
  const f32 zero = codes == WeightFormat::Codes::U4 ? 8 : 16;
  const f32 scale = is_signed ? std::abs(peak) / 127 : peak / -zero;
  const f16 stored(scale);
  if (const f32* wild = std::find_if(values, end, [](f32 x) { return !std::isfinite(x); });
      wild != end || std::isinf(static_cast<f32>(stored))) {
    throw ArgumentError(fmt::format("quantize: w holds {}, which no scale in f16 can reach",
                                    wild != end ? *wild : peak));
  }
  const f32 inverse = std::isnormal(scale) ? 1 / scale : 0;
  std::transform(values, end, results, [&](f32 x) {
    const f32 steps = x * inverse;
    return static_cast<u8>(static_cast<int>(
        is_signed ? std::round(steps) : std::min(steps + (zero + 0.5F), 2 * zero - 1)));
  });
  return stored.bits;
}

}  // namespace

Quantized::Quantized(const Device& device, WeightFormat format, s64 rows, s64 cols,
                     const kernels::WeightReader& read, const std::vector<s32>& order) {
  const s64 words = kernels::strip_words(format, cols);
  if (!order.empty()) check_order(order, cols);
  const Tensor strips = Tensor::from(device, kernels::pack_weights(format, rows, cols, read),
                                     {ceil_div<s64>(rows, kernels::kStripRows), words});
  const u64 order_hash = hash_of(order);
  const u64 kind = kind_of(format, {rows, cols}, order_hash);
  contents_ = std::make_shared<const Contents>(
      Contents{std::move(format),
               {rows, cols},
               strips,
               order.empty() ? std::nullopt : std::optional(Tensor::from(device, order, {cols})),
               order_hash,
               kind});
}

const Shape& Quantized::shape() const { return contents_->shape; }
const WeightFormat& Quantized::format() const { return contents_->format; }
std::size_t Quantized::bytes() const {
  return strips().bytes() + (order() ? order().value().bytes() : 0);
}
const Tensor& Quantized::strips() const { return contents_->strips; }
const std::optional<Tensor>& Quantized::order() const { return contents_->order; }
bool Quantized::has_order_of(const Quantized& other) const {
  return contents_->order_hash == other.contents_->order_hash;
}
u64 Quantized::kind() const { return contents_->kind; }

Quantized Quantized::from_gguf(const Tensor& blocks, std::string_view format,
                               const std::optional<Device>& device) {
  const kernels::GgufType& type = kernels::GgufType::named(format);
  if (blocks.type() != Type::U8)
    throw ArgumentError(
        fmt::format("from_gguf: blocks must be u8, not {}", name_of(blocks.type())));
  if (blocks.rank() != 2 || blocks.size(1) == 0 || blocks.size(1) % type.block_bytes != 0) {
    throw ShapeError(fmt::format(
        "from_gguf: blocks has shape {}, and must be [rows, a multiple of {} bytes] for {}",
        text_of(blocks.shape()), type.block_bytes, type.format.name));
  }
  const s64 cols = blocks.size(1) / type.block_bytes * type.block_depth;
  const std::vector<u8> bytes = blocks.read<u8>();
  return {device.value_or(blocks.device()), type.format, blocks.size(0), cols,
          type.reader(bytes.data(), cols)};
}

Quantized Quantized::from_awq(const Tensor& qweight, const Tensor& qzeros, const Tensor& scales,
                              const std::optional<Device>& device) {
  const Int4Layer layer("from_awq", qweight, qzeros, scales, {8, 1});
  // A word has the even rows, and then the odd.
  const auto nibble = [](s64 row, u32 word) { return word >> (row % 8 / 2 * 4 + row % 2 * 16); };
  const auto code_at = [&](s64 row, s64 col) {
    return nibble(row, layer.code_word((col * layer.rows() + row) / 8));
  };
  return layer.packed(device.value_or(qweight.device()), layer.even_groups(), code_at, nibble);
}

Quantized Quantized::from_gptq(const Tensor& qweight, const Tensor& qzeros, const Tensor& scales,
                               const std::optional<Tensor>& g_idx,
                               const std::optional<Device>& device) {
  const Int4Layer layer("from_gptq", qweight, qzeros, scales, {1, 8});
  if (g_idx && g_idx->shape() != Shape{layer.cols()}) {
    throw ShapeError(fmt::format("from_gptq: g_idx has shape {}, and must have shape [{}]",
                                 text_of(g_idx->shape()), layer.cols()));
  }
  const auto groups = [&]() -> std::vector<u32> {
    if (!g_idx) return layer.even_groups();
    if (g_idx->type() != Type::S64) return words_of("from_gptq", "g_idx", *g_idx);
    std::vector<u32> narrow;
    for (const s64 group : g_idx->read<s64>())
      narrow.push_back(static_cast<u32>(std::clamp<s64>(group, INT32_MIN, INT32_MAX)));
    return narrow;
  };
  const auto code_at = [&](s64 row, s64 col) {
    return layer.code_word(col / 8 * layer.rows() + row) >> col % 8 * 4;
  };
  // One less than the zero is stored, so a zero of 0 is stored as 15.
  const auto zero_in = [](s64 row, u32 word) { return (word >> row % 8 * 4) + 1; };
  return layer.packed(device.value_or(qweight.device()), groups(), code_at, zero_in);
}

Quantized quantize(const Tensor& w, std::string_view format, const std::optional<Device>& device) {
  const WeightFormat& own = kernels::GgufType::named(format).format;
  if (!own.name.ends_with("_0"))
    throw ArgumentError(fmt::format(
        "quantize makes q4_0, q5_0 and q8_0; for {}, use llama.cpp and from_gguf", own.name));
  const ops::Checker check("quantize", "w", w);
  if (w.rank() != 2) check.mismatch("w", w, "it must be [features, depth]");
  const s64 cols = w.size(1);
  const std::vector<f32> values =
      (w.type() == Type::F32 ? w : ops::convert(w, Type::F32)).read<f32>();
  return {device.value_or(w.device()), own, w.size(0), cols,
          [&](s64 row, s64 first_col, WeightSlice& slice) {
            const auto count =
                static_cast<std::size_t>(std::min<s64>(cols - first_col, WeightSlice::kDepth));
            for (std::size_t i = 0; i < count; i += WeightSlice::kRun) {
              slice.fields[0][i / WeightSlice::kRun] = round_block(
                  values.data() + row * cols + first_col + i, own.codes, &slice.codes[i]);
            }
          }};
}

Weights constant(const Tensor& w) {
  w.device().synchronize();
  return {w, true};
}

}  // namespace ptxgen

// mma and wmma.mma.
#include <algorithm>
#include <limits>

#include "cpu/steps/fp8_sums.hpp"
#include "cpu/steps/fragments.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;

/// The registers of A, B or C.
std::span<const Slot> registers_of(const Step& step, Matrix matrix) {
  const auto count = [&](std::size_t operand) {
    return step.instruction->operands[operand].atoms().size();
  };
  const std::span<const Slot> all = step.in;
  return matrix == Matrix::A   ? all.first(count(1))
         : matrix == Matrix::B ? all.subspan(count(1), count(2))
                               : all.subspan(count(1) + count(2), count(3));
}

/// One element of D, from one of C and a row each of A and B.
class DotProduct {
 public:
  DotProduct(const isa::Operation& operation, const Fragment& a, Mod result)
      : operation_(operation),
        result_(result),
        depth_(a.cols()),
        interleave_(a.products() == 1 ? a.elements_per_register() : 1) {
    fma_.rounding = operation.rounding;
  }

  u64 operator()(double c, const double* a, const double* b) const {
    return result_ == Mod::S32   ? of_integers(c, a, b)
           : result_ == Mod::F64 ? of_doubles(c, a, b)
                                 : of_floats(c, a, b);
  }

 private:
  u64 of_integers(double c, const double* a, const double* b) const {
    using Limits = std::numeric_limits<s32>;
    auto sum = static_cast<s64>(c);
    for (std::size_t k = 0; k < depth_; ++k)
      sum += operation_.variant == Mod::Xor ? s64{a[k] != b[k]} : static_cast<s64>(a[k] * b[k]);
    if (operation_.stays_finite) sum = std::clamp<s64>(sum, Limits::min(), Limits::max());
    return static_cast<u32>(sum);
  }

  u64 of_doubles(double c, const double* a, const double* b) const {
    u64 sum = bits_of(c);
    for (std::size_t k = 0; k < depth_; ++k)
      sum = isa::evaluate(fma_, {bits_of(a[k]), bits_of(b[k]), sum});
    return sum;
  }

  /// The manual leaves the order of the sum open. This is that of the vector kernels: within a
  /// tile, the first element of each lane's register, then the second.
  u64 of_floats(double c, const double* a, const double* b) const {
    auto sum = static_cast<f32>(c);
    for (std::size_t tile = 0; tile < depth_; tile += 4 * interleave_) {
      for (std::size_t part = 0; part < interleave_; ++part) {
        for (std::size_t k = tile + part; k < tile + 4 * interleave_; k += interleave_)
          sum += static_cast<f32>(a[k] * b[k]);
      }
    }
    return isa::encode_float(sum, result_);
  }

  const isa::Operation& operation_;
  isa::Operation fma_{isa::Op::Fma, {Mod::F64}};
  Mod result_;
  std::size_t depth_;
  std::size_t interleave_;
};

/// Ada adds products of fp8 in runs of 16. Later GPUs widen them first, and lose nothing.
void add_as_ada(const isa::MatrixFormats& formats, const Fragment& d, std::span<const double> a,
                std::span<const double> b, std::span<const double> c, std::span<u64> results) {
  constexpr std::size_t kRun = 16;
  constexpr std::size_t kWidth = Fp8Sums::kWidth;
  const std::size_t depth = a.size() / d.rows();
  for (std::size_t first = 0; first < d.size(); first += kWidth) {
    Fp8Sums::Row sums;
    for (std::size_t i = 0; i < kWidth; ++i) sums[i] = static_cast<f32>(c[first + i]);
    for (std::size_t start = 0; start < depth; start += kRun) {
      std::array<f32, kRun * kWidth> left;
      std::array<f32, kRun * kWidth> right;
      for (std::size_t i = 0; i < kWidth; ++i) {
        const double* row = &a[(first + i) / d.cols() * depth + start];
        const double* col = &b[(first + i) % d.cols() * depth + start];
        for (std::size_t k = 0; k < kRun; ++k) {
          left[k * kWidth + i] = static_cast<f32>(row[k]);
          right[k * kWidth + i] = static_cast<f32>(col[k]);
        }
      }
      Fp8Sums(formats).add(sums, left.data(), right.data(), kRun);
    }
    for (std::size_t i = 0; i < kWidth; ++i)
      results[first + i] = isa::encode_float(sums[i], d.format());
  }
}

/// Multiplies a warp's A or B by its block scales. Each quad of lanes has those of one column of B,
/// or of two rows of A, and the instruction says which lane and which byte.
void apply_scales(const Step& step, const Group& group, unsigned warp, Matrix matrix,
                  std::span<double> values, std::size_t depth) {
  const isa::Modifiers& modifiers = step.instruction->modifiers;
  const auto blocks = static_cast<std::size_t>(isa::scales_in_row(modifiers));
  if (blocks == 0) return;
  const bool is_a = matrix == Matrix::A;
  const std::span<const Slot> sources = std::span(step.in).last(is_a ? 6 : 3);
  const unsigned first = warp * kWarpLanes;
  const u64 byte = group.get(sources[1], first);
  const u64 thread = group.get(sources[2], first) * (is_a ? 2 : 1);
  if (byte % blocks != 0 || byte > 3 || thread > 3)
    group.fault(step, first, "a block scale's byte or thread is out of range");
  const Mod format = modifiers.has(Mod::Ue4m3) ? Mod::Ue4m3 : Mod::Ue8m0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t row = i / depth;
    const u64 word =
        group.get(sources[0], first + static_cast<unsigned>(row % 8 * 4 + thread + row / 8));
    values[i] *= isa::decode_float(word >> 8 * (byte + i % depth * blocks / depth), format);
  }
}

/// Any shape and formats, one element at a time.
void multiply_plainly(const Step& step, Group& group, LaneMask lanes) {
  const Fragment a(*step.instruction, Matrix::A);
  const Fragment d(*step.instruction, Matrix::D);
  const DotProduct dot_product(step.operation, a, d.format());
  const isa::MatrixFormats formats =
      isa::matrix_formats(step.operation.op, step.instruction->modifiers);
  const bool is_ada_fp8 =
      (formats.a == Mod::E4m3 || formats.a == Mod::E5m2) && group.job().card.target.sm == 89;
  std::array<u64, Fragment::kMaxElements> bits;
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const auto values_of = [&](Matrix matrix) {
      const Fragment fragment(*step.instruction, matrix);
      fragment.unpack(group, warp, registers_of(step, matrix), bits);
      std::vector<double> values(fragment.size());
      // Among fp8 an fp4 has a byte, and lies in its middle.
      const int padding = fragment.format() == Mod::E2m1 && fragment.element_bits() == 8 ? 2 : 0;
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = isa::decode_element(bits[i] >> padding, fragment.format());
      if (matrix != Matrix::C) apply_scales(step, group, warp, matrix, values, fragment.cols());
      return values;
    };
    const std::vector<double> left = values_of(Matrix::A);
    const std::vector<double> right = values_of(Matrix::B);
    const std::vector<double> addend = values_of(Matrix::C);
    if (is_ada_fp8) add_as_ada(formats, d, left, right, addend, bits);
    for (std::size_t i = 0; i < d.size() && !is_ada_fp8; ++i) {
      const std::size_t row = i / d.cols();
      const std::size_t col = row / d.rows() * d.cols() + i % d.cols();
      bits[i] = dot_product(addend[i], &left[row * a.cols()], &right[col * a.cols()]);
    }
    d.pack(group, warp, step.out, bits);
  }
}

/// An `mma.m16n8` into f32, for which there is a vector kernel.
void multiply_tile(const Step& step, Group& group, LaneMask lanes) {
  if (group.simd().find_mma == nullptr) return multiply_plainly(step, group, lanes);
  // The sources are A (two registers for each half of k), B (one for each) and C (four).
  const std::size_t halves = (step.in.size() - 4) / 3;
  const MmaKernel kernel = group.simd().find_mma(step.operation.source, halves);
  MmaRegisters registers{};
  for (std::size_t i = 0; i < 4; ++i) registers.d[i] = group.words(step.out[i]);
  for (std::size_t i = 0; i < 2 * halves; ++i) registers.a[i] = group.words(step.in[i]);
  for (std::size_t i = 0; i < halves; ++i) registers.b[i] = group.words(step.in[2 * halves + i]);
  for (std::size_t i = 0; i < 4; ++i) registers.c[i] = group.words(step.in[3 * halves + i]);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) != 0) kernel(registers, std::size_t{warp} * kWarpLanes);
  }
}

/// A `wmma.mma.m16n16` into f32: two such tiles side by side.
void multiply_two_tiles(const Step& step, Group& group, LaneMask lanes) {
  if (group.simd().find_mma == nullptr) return multiply_plainly(step, group, lanes);
  const Mod element = isa::matrix_formats(step.operation.op, step.instruction->modifiers).a;
  const MmaKernel kernel = group.simd().find_mma(isa::type_holding(element), 2);
  const std::span<const Slot> b = registers_of(step, Matrix::B);
  const std::span<const Slot> c = registers_of(step, Matrix::C);
  for (unsigned warp = 0; warp < kWarps; ++warp) {
    if (lanes.warp(warp) == 0) continue;
    const auto of_warp = [&](Slot slot) {
      return group.words(slot) + std::size_t{warp} * kWarpLanes;
    };
    // The first tile's results may be meant for registers that the second has yet to read.
    alignas(64) std::array<std::array<u32, kWarpLanes>, 8> sums;
    for (std::size_t tile = 0; tile < 2; ++tile) {
      MmaRegisters registers{};
      for (std::size_t i = 0; i < 4; ++i) registers.d[i] = sums[4 * tile + i].data();
      for (std::size_t i = 0; i < 4; ++i) registers.a[i] = of_warp(step.in[i]);
      for (std::size_t i = 0; i < 2; ++i) registers.b[i] = of_warp(b[2 * tile + i]);
      for (std::size_t i = 0; i < 4; ++i) registers.c[i] = of_warp(c[4 * tile + i]);
      kernel(registers, 0);
    }
    for (std::size_t i = 0; i < 8; ++i)
      std::copy(sums[i].begin(), sums[i].end(), of_warp(step.out[i]));
  }
}

}  // namespace

bool is_tile_product(const Step& step) { return step.action == multiply_tile; }

Action product_action(const Step& step) {
  const isa::Modifiers& modifiers = step.instruction->modifiers;
  const isa::MatrixFormats formats = isa::matrix_formats(step.operation.op, modifiers);
  const isa::MatrixShape shape = modifiers.shape();
  const bool has_kernel =
      (formats.a == Mod::F16 || formats.a == Mod::BF16 || formats.a == Mod::TF32) &&
      formats.c == Mod::F32 && formats.d == Mod::F32 && shape.m == 16 &&
      std::none_of(step.in.begin(), step.in.end(), [](Slot slot) { return slot.uniform; });
  if (!has_kernel) return multiply_plainly;
  return shape.n == 8 ? multiply_tile : multiply_two_tiles;
}

}  // namespace ptxgen::cpu

#include "ordering/tensor_operands.hpp"

#include <fmt/format.h>

#include "isa/table.hpp"

namespace ptxgen::validator {
namespace {

using isa::Mod;
using isa::Op;
using Use = Patch::Use;

constexpr u32 kAllBands = 0xff;

constexpr u32 field(u64 bits, int first, int count = 1) {
  return static_cast<u32>(bits >> first) & ((1U << count) - 1);
}

/// The sources of an instruction, by the number of their operand.
class Controls {
 public:
  Controls(const ir::Instruction& instruction, const SourceValues& sources)
      : instruction_(instruction), sources_(sources) {}

  u64 operator()(std::size_t operand, std::size_t element = 0) const {
    for (std::size_t i = 0; i < operand; ++i) {
      if (instruction_.form->operands[i].is_read())
        element += instruction_.operands[i].atoms().size();
    }
    return sources_(element);
  }
  TensorCell cell(std::size_t operand) const {
    return TensorCell::at((*this)(operand) +
                          static_cast<u64>(instruction_.operands[operand].offset));
  }

 private:
  const ir::Instruction& instruction_;
  const SourceValues& sources_;
};

void object(Footprint& footprint, std::string why, bool is_our_limit = false) {
  if (!footprint.objection.empty()) return;
  footprint.objection = std::move(why);
  footprint.is_our_limit = is_our_limit;
}

void check_lane(Footprint& footprint, TensorCell cell, u32 multiple, u32 end) {
  if (cell.lane % multiple == 0 && cell.lane < end) return;
  object(
      footprint,
      fmt::format("its address in tensor memory is in lane {}, which must be {}", cell.lane,
                  multiple == end ? "0" : fmt::format("a multiple of {} below {}", multiple, end)));
}

void check_descriptor(Footprint& footprint, u64 descriptor) {
  const u32 swizzle = field(descriptor, 61, 3);
  if (field(descriptor, 46, 3) != 1 || (swizzle % 2 == 1 && swizzle != 1)) {
    object(footprint,
           fmt::format("0x{:016x} is no shared memory descriptor: bits 46 to 48 must hold 1, and "
                       "bits 61 to 63 one of 0, 1, 2, 4 and 6",
                       descriptor));
  }
  if (swizzle == 1) object(footprint, "the 128-byte swizzle with 32-byte atoms", true);
  if (field(descriptor, 52) != 0) object(footprint, "an absolute leading dimension address", true);
}

Mod numbered(std::initializer_list<Mod> formats, u32 number) {
  return number < formats.size() ? formats.begin()[number] : Mod::None;
}

}  // namespace

u32 SharedOperand::end() const {
  u32 last = 0;
  for (u32 tile = 0; tile < tiles(); ++tile) {
    const MatrixDescriptor::Lines lines = lines_of(tile);
    last = std::max(last, *std::max_element(lines.begin(), lines.begin() + lines_per_tile));
  }
  return std::max(last, last + line_bytes);
}

void SharedOperand::for_each_range(const std::function<void(u32, u32)>& visit) const {
  for (u32 tile = 0; tile < tiles(); ++tile) {
    MatrixDescriptor::Lines lines = lines_of(tile);
    std::sort(lines.begin(), lines.begin() + lines_per_tile);
    for (u32 i = 0; i < lines_per_tile;) {
      const u32 first = lines[i];
      u32 end = first;
      for (; i < lines_per_tile && lines[i] == end; ++i) end += line_bytes;
      visit(first, end - first);
    }
  }
}

Footprint Footprint::of(const ir::Instruction& instruction, const SourceValues& sources) {
  const auto alone = [](Footprint&& part) { return std::move(part); };
  switch (instruction.op()) {
    case Op::Tcgen05Mma: return alone(TensorProduct(instruction, sources));
    case Op::Tcgen05Cp: return alone(TensorCopy(instruction, sources));
    default: return alone(TensorTransfer(instruction, sources));
  }
}

TensorTransfer::TensorTransfer(const ir::Instruction& instruction, const SourceValues& sources)
    : shape(instruction.modifiers.pick({Mod::Move32x32b, Mod::Move16x32bx2, Mod::Move16x64b,
                                        Mod::Move16x128b, Mod::Move16x256b})),
      is_packed(instruction.modifiers.pick({Mod::Pack, Mod::Unpack}) != Mod::None) {
  const bool loads = instruction.op() == Op::Tcgen05Ld;
  const Controls controls(instruction, sources);
  const std::size_t place = loads ? 1 : 0;
  start = controls.cell(place);
  const std::vector<ir::Operand>& all = instruction.operands;
  registers = static_cast<u32>((loads ? all.front() : all.back()).atoms().size());
  const u32 lanes = shape == Mod::Move32x32b ? kWarpLanes : kBandLanes;
  check_lane(*this, start, lanes, kTensorLanes);
  if (!objection.empty()) return;

  const bool has_halves = shape == Mod::Move16x32bx2;
  const u32 columns = (has_halves ? registers : registers * kWarpLanes / lanes) << u32{is_packed};
  const auto add = [&](u32 first) {
    patches.push_back({loads ? Use::Read : Use::Write,
                       first_lanes(lanes / kBandLanes) << start.lane / kBandLanes, first,
                       first + columns});
  };
  add(start.column);
  if (!has_halves) return;
  to_second_half = field(controls(place + 1), 0, 16);
  add(start.column + to_second_half);
}

TensorCell TensorTransfer::cell_of(u32 lane, u32 reg) const {
  const auto at = [&](u32 row, u32 column, u32 beyond = 0) {
    return TensorCell{start.lane + row, start.column + (column << u32{is_packed}) + beyond};
  };
  switch (shape) {
    case Mod::Move32x32b: return at(lane, reg);
    case Mod::Move16x32bx2: return at(lane % 16, reg, lane / 16 * to_second_half);
    case Mod::Move16x64b: return at(lane / 4 + lane % 2 * 8, 2 * reg + lane / 2 % 2);
    case Mod::Move16x128b: return at(lane / 4 + reg % 2 * 8, reg / 2 * 4 + lane % 4);
    default: return at(lane / 4 + reg / 2 % 2 * 8, reg / 4 * 8 + lane % 4 * 2 + reg % 2);
  }
}

TensorCopy::TensorCopy(const ir::Instruction& instruction, const SourceValues& sources)
    : spread(instruction.modifiers.pick({Mod::ToWarps0213, Mod::ToWarps0123, Mod::ToAllWarps})) {
  const Controls controls(instruction, sources);
  is_paired = instruction.modifiers.has(Mod::CtaGroup2);
  const TensorCell to = controls.cell(0);
  const u32 lines_in_row = instruction.modifiers.has(Mod::Move128x256b) ? 2 : 1;
  check_lane(*this, to, kTensorLanes, kTensorLanes);
  check_descriptor(*this, controls(1));
  patches.push_back({Use::Write, kAllBands, to.column, to.column + 4 * lines_in_row});
  operands.push_back({.descriptor = {controls(1), false},
                      .rows = row_at(kTensorLanes - 1) + 1,
                      .lines_per_tile = 8 * lines_in_row});
}

u32 TensorCopy::row_at(u32 lane) const {
  switch (spread) {
    case Mod::ToAllWarps: return lane % 32;
    case Mod::ToWarps0213: return lane % 64;
    case Mod::ToWarps0123: return lane / 64 * 32 + lane % 32;
    default: return lane;
  }
}

TensorProduct::TensorProduct(const ir::Instruction& instruction, const SourceValues& sources) {
  const Controls controls(instruction, sources);
  const auto descriptor = static_cast<u32>(controls(3));
  is_paired = instruction.modifiers.has(Mod::CtaGroup2);
  const u32 blocks = is_paired ? 2 : 1;
  scales_in_row = static_cast<u32>(isa::scales_in_row(instruction.modifiers));
  const u32 m = 16 * field(descriptor, 24, 5);
  rows = m / blocks;
  n = 8 * field(descriptor, 17, 6);
  negates = field(descriptor, 13) != field(descriptor, 14);
  read_formats(instruction.modifiers, descriptor);
  if ((m != 128 * blocks && (m != 64 * blocks || (scales_in_row != 0 && !is_paired))) || n == 0 ||
      n > 256 || n % (8 * blocks) != 0) {
    object(*this, fmt::format("its instruction descriptor 0x{:08x} asks for M = {} and N = {}, "
                              "which this MMA does not have",
                              descriptor, m, n));
  }
  if (scales_in_row != 0 && is_folded()) object(*this, "block scales with M = 128 on a pair", true);
  if (!objection.empty()) return;

  std::size_t next = 4;
  if (scales_in_row != 0) {
    a_scales = {controls.cell(next++), field(descriptor, 29, 2)};
    b_scales = {controls.cell(next++), field(descriptor, 4, 2)};
    if (a_scales.first_byte % scales_in_row != 0 || b_scales.first_byte % scales_in_row != 0)
      object(*this, fmt::format("its scale factor IDs must be multiples of {}", scales_in_row));
  } else if (const std::size_t words = instruction.operands[next].atoms().size(); words > 1) {
    for (std::size_t i = 0; i < words; ++i) lanes_left_out[i] = static_cast<u32>(controls(next, i));
    ++next;
  }
  accumulates = (controls(next++) & 1) != 0;
  if (next < instruction.operands.size()) halvings = field(controls(next), 0, 4);

  d = controls.cell(0);
  add_operand(controls(2), field(descriptor, 16) != 0, b_format, n / blocks);
  if (instruction.form->operands[1].role == isa::OperandRule::Role::TensorAddress) {
    a = controls.cell(1);
    if (field(descriptor, 15) != 0) object(*this, "an A in tensor memory cannot be transposed");
  } else {
    add_operand(controls(1), field(descriptor, 15) != 0, a_format, rows);
  }
  add_patches();
}

void TensorProduct::read_formats(const isa::Modifiers& modifiers, u32 descriptor) {
  using enum Mod;
  const auto factors = [&](u32 depth, std::initializer_list<Mod> formats) {
    k = depth;
    a_format = numbered(formats, field(descriptor, 7, 3));
    b_format = numbered(formats, field(descriptor, 10, 3));
  };
  d_format = numbered({F16, F32}, field(descriptor, 4, 2));
  if (modifiers.has(KindF16)) {
    factors(16, {F16, BF16});
  } else if (modifiers.has(KindTf32)) {
    factors(8, {None, None, TF32});
  } else if (modifiers.has(KindI8)) {
    factors(32, {U8, S8});
    d_format = numbered({None, None, S32}, field(descriptor, 4, 2));
    saturates = field(descriptor, 3) != 0;
  } else if (modifiers.has(KindF8f6f4) || modifiers.has(KindMxf8f6f4)) {
    factors(32, {E4m3, E5m2, None, E2m3, E3m2, E2m1});
  } else {
    factors(64, {None, E2m1});
    if (field(descriptor, 31) != 0) object(*this, "an MMA with K = 96", true);
  }
  if (scales_in_row != 0) {
    d_format = F32;
    scale_format = field(descriptor, 23) != 0 ? Ue8m0 : Ue4m3;
  }
  if (a_format == None || b_format == None || d_format == None ||
      (d_format == F16 && (a_format == BF16 || b_format == BF16 || a_format == TF32)) ||
      (scale_format == Ue4m3 && scales_in_row != 4)) {
    object(*this, fmt::format("its instruction descriptor 0x{:08x} names types that this .kind "
                              "does not have",
                              descriptor));
  }
  if (field(descriptor, 2) != 0) object(*this, "its instruction descriptor is of a sparse MMA");
}

void TensorProduct::add_operand(u64 descriptor, bool is_transposed, Mod format, u32 count) {
  check_descriptor(*this, descriptor);
  const u32 bits =
      format == Mod::E2m3 || format == Mod::E3m2 ? 6 : static_cast<u32>(isa::bits_in(format));
  if (is_transposed && (bits < 8 || bits > 16 || count * bits % 128 != 0)) {
    object(*this, fmt::format("{} rows of .{} cannot be transposed with this swizzle", count,
                              isa::name_of(format)));
  }
  operands.push_back({.descriptor = {descriptor, is_transposed},
                      .rows = count,
                      .line_bytes = k / 2 * bits / 8,
                      .has_wide_tiles = is_transposed && bits == 8});
}

void TensorProduct::add_patches() {
  const bool has_half_the_lanes = rows == 64 && !is_paired;
  check_lane(*this, d, kBandLanes, has_half_the_lanes ? kWarpLanes : kBandLanes);
  if (a && a->lane != d.lane) object(*this, "its A and its accumulators begin in different lanes");
  if (!objection.empty()) return;
  const u32 bands = has_half_the_lanes ? 0x55U << d.lane / kBandLanes : kAllBands;
  const auto add = [&](Use use, TensorCell start, u32 count) {
    patches.push_back({use, bands, start.column, start.column + count});
  };
  if (a) add(Use::Read, *a, 8);
  if (scales_in_row != 0) {
    add(Use::Read, a_scales.start, rows / 32);
    add(Use::Read, b_scales.start, ceil_div(n, 32U));
  }
  add(accumulates ? Use::Update : Use::Write, d, columns());
}

std::optional<u32> TensorProduct::row_at(u32 lane) const {
  if (rows == kTensorLanes || is_paired) return lane % rows;
  if (lane % kWarpLanes / kBandLanes != d.lane / kBandLanes) return std::nullopt;
  return lane / kWarpLanes * kBandLanes + lane % kBandLanes;
}

}  // namespace ptxgen::validator

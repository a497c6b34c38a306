// Tensor copies, and the instructions that build tensor maps.
#include <fmt/format.h>

#include <cmath>

#include "cpu/inspect/sanitizer.hpp"
#include "cpu/steps/atomics.hpp"
#include "cpu/steps/bulk.hpp"
#include "cpu/steps/steps.hpp"
#include "cpu/tensor_map_layout.hpp"
#include "isa/floats.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Mod;
using isa::Op;
using validator::swizzled;

constexpr u32 kMapAlignment = 64;
constexpr u32 kBoxAlignment = 128;
constexpr u32 kChunkBytes = 16;

/// Why a map cannot serve a copy of some rank; empty if it can.
std::string find_fault(const TensorMapLayout& map, std::size_t rank) {
  if (map.last_dimension + 1U != rank)
    return fmt::format("has {} dimensions, and the copy {}", map.last_dimension + 1, rank);
  if (map.interleave != 0 || map.fill != 0 || map.swizzle > 3)
    return "is interleaved, fills with NaNs or has a swizzle that the interpreter lacks";
  if (map.element == Type::Pred || map.element == Type::B128 || map.element > Type::E5M2)
    return "has no valid type of element";
  for (std::size_t d = 0; d < rank; ++d) {
    if (map.box[d] < 1 || map.box[d] > 256 || map.steps[d] < 1 || map.dims[d] > u64{1} << 32)
      return fmt::format("has no valid dimension {}", d);
  }
  const u32 row_bytes = map.box[0] * static_cast<u32>(size_of(map.element));
  if (row_bytes % kChunkBytes != 0 || (map.swizzle != 0 && row_bytes > map.swizzle_width()))
    return fmt::format("has a box that is {} bytes wide", row_bytes);
  return {};
}

/// One box of a tensor: which parts of it are in bounds, and where those are.
///
/// In shared memory, a row that is narrower than its swizzle is padded to the swizzle's width. A
/// copy neither touches the padding nor counts its bytes.
class Box {
 public:
  struct Run {
    std::byte* global;
    u32 offset;  ///< in the box, before any swizzle
    u32 bytes;
  };

  Box(const Step& step, const Address& map, Group& group, unsigned lane, Access access) {
    const Pointer pointer = Pointer::of(map, group, lane);
    std::byte* place =
        resolve(step, pointer, group, lane, sizeof map_, kMapAlignment, Access::Read);
    if (Sanitizer* sanitizer = group.sanitizer();
        sanitizer != nullptr && pointer.space == Space::Global)
      sanitizer->check_map(step, group, lane, place, sizeof map_);
    std::memcpy(&map_, place, sizeof map_);
    rank_ = static_cast<std::size_t>(step.instruction->modifiers.rank());
    if (const std::string fault = find_fault(map_, rank_); !fault.empty())
      group.fault(step, lane, "the tensor map " + fault);
    row_bytes_ = map_.box[0] * static_cast<u32>(element_bytes());
    pitch_ = std::max(row_bytes_, map_.swizzle_width());
    u64 rows = 1;
    for (std::size_t d = 1; d < rank_; ++d) rows *= side(d);
    if (rows * pitch_ > group.job().shared_bytes()) {
      group.fault(step, lane,
                  {rule::kSharedOutOfBounds,
                   fmt::format("a box of {} bytes{} does not fit the {} bytes of shared memory",
                               rows * pitch_, is_padded() ? ", with its rows' padding," : "",
                               group.job().shared_bytes())});
    }
    rows_ = static_cast<u32>(rows);
    find_runs(step, group, lane, access);
  }

  const std::vector<Run>& runs() const { return runs_; }
  Type element() const { return map_.element; }
  u32 bytes() const { return rows_ * row_bytes_; }
  /// How far it reaches in shared memory.
  u32 extent() const { return rows_ * pitch_; }
  bool is_whole() const { return runs_.size() == rows_ && runs_[0].bytes == row_bytes_; }

  /// Calls `visit(shared, bytes)` for all but the padding, in bounds or not. The box is at
  /// `shared`, which is `offset` into its block's memory.
  template <class Visit>
  void for_each_range(std::byte* shared, u32 offset, Visit visit) const {
    if (!is_padded()) return visit(shared, extent());
    for (u32 row = offset; row < offset + extent(); row += pitch_) {
      for (u32 chunk = row; chunk < row + row_bytes_; chunk += kChunkBytes)
        visit(shared + (swizzled(chunk, pitch_) - offset), kChunkBytes);
    }
  }

  /// Calls `move(shared, global, bytes)` for all that is in bounds.
  template <class Move>
  void for_each_piece(std::byte* shared, u32 offset, Move move) const {
    const u32 width = map_.swizzle_width();
    const bool is_swizzled = map_.swizzle != 0;
    for (const auto [global, start, bytes] : runs_) {
      if (!is_swizzled) {
        move(shared + start, global, bytes);
        continue;
      }
      // A run begins at a chunk.
      const auto place = [&, first = offset + start](u32 done) {
        return shared + (swizzled(first + done, width) - offset);
      };
      u32 done = 0;
      for (; done + kChunkBytes <= bytes; done += kChunkBytes)
        move(place(done), global + done, kChunkBytes);
      if (done != bytes) move(place(done), global + done, bytes - done);
    }
  }

 private:
  bool is_padded() const { return pitch_ != row_bytes_; }
  u64 element_bytes() const { return static_cast<u64>(size_of(map_.element)); }
  u32 side(std::size_t dimension) const {
    return ceil_div(map_.box[dimension], map_.steps[dimension]);
  }

  void find_runs(const Step& step, Group& group, unsigned lane, Access access) {
    std::array<s64, TensorMapLayout::kMaxRank> corner{};
    for (std::size_t d = 0; d < rank_; ++d) {
      corner[d] = static_cast<s32>(group.get(step.in[d], lane));
      if (access == Access::Write && corner[d] < 0) {
        group.fault(step, lane,
                    fmt::format("the box starts at {} in dimension {}, and only a load may begin "
                                "at a negative coordinate",
                                corner[d], d));
      }
    }
    if (corner[0] * static_cast<s64>(element_bytes()) % kChunkBytes != 0) {
      group.fault(
          step, lane,
          {rule::kMisalignedAccess,
           fmt::format("the box starts at element {}, which is not at a multiple of 16 bytes",
                       corner[0])});
    }
    const s64 first = std::max<s64>(corner[0], 0);
    const s64 end = std::min(corner[0] + map_.box[0], static_cast<s64>(map_.dims[0]));
    if (first >= end) return;
    const auto in_bytes = [this](s64 elements) {
      return static_cast<u64>(elements) * element_bytes();
    };
    const auto skipped = static_cast<u32>(in_bytes(first - corner[0]));
    const auto run_bytes = static_cast<u32>(in_bytes(end - first));

    runs_.reserve(rows_);
    for (u32 row = 0; row < rows_; ++row) {
      u64 address = map_.address + in_bytes(first);
      bool is_in_bounds = true;
      u32 rest = row;
      for (std::size_t d = 1; d < rank_; rest /= side(d++)) {
        const auto index = static_cast<u64>(corner[d] + s64{rest % side(d)} * map_.steps[d]);
        is_in_bounds &= index < map_.dims[d];
        address += index * map_.strides[d - 1];
      }
      if (!is_in_bounds) continue;
      runs_.push_back({resolve(step, {Space::Global, address}, group, lane, run_bytes,
                               static_cast<u32>(element_bytes()), access),
                       row * pitch_ + skipped, run_bytes});
      // Rows are too short and too far apart for the processor to see them coming.
      __builtin_prefetch(runs_.back().global, 0, 2);
      __builtin_prefetch(runs_.back().global + run_bytes - 1, 0, 2);
    }
  }

  TensorMapLayout map_;
  std::size_t rank_ = 0;
  u32 rows_ = 0;
  u32 row_bytes_ = 0;
  u32 pitch_ = 0;
  std::vector<Run> runs_;
};

constexpr auto copy_piece = [](std::byte* to, const std::byte* from, u32 bytes) {
  std::memcpy(to, from, bytes);
};

/// To nearest even. An infinity or a NaN keeps its bits.
void copy_as_tf32(std::byte* to, const std::byte* from, u32 bytes) {
  for (u32 at = 0; at < bytes; at += sizeof(u32)) {
    u32 bits = 0;
    std::memcpy(&bits, from + at, sizeof bits);
    if (const double value = isa::decode_float(bits, Type::F32); std::isfinite(value))
      bits = static_cast<u32>(isa::encode_float(value, Type::TF32));
    std::memcpy(to + at, &bits, sizeof bits);
  }
}

void clear_range(std::byte* place, u32 bytes) { std::memset(place, 0, bytes); }

void load(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const auto box = std::make_shared<Box>(step, step.addresses[1], group, lane, Access::Read);
    for_each_recipient(step, group, lane, [&](const Pointer& destination, const Pointer& mbarrier) {
      std::byte* to =
          resolve(step, destination, group, lane, box->extent(), kBoxAlignment, Access::Write);
      const auto offset = static_cast<u32>(destination.at);
      const TransferIssuer issuer(step, group, lanes, lane, mbarrier);
      if (group.cluster().is_watched()) {
        for (const Box::Run& run : box->runs())
          issuer.will_touch(run.global, run.bytes, Access::Read);
        box->for_each_range(to, offset, [&](std::byte* shared, u32 bytes) {
          issuer.will_touch(shared, bytes, Access::Write);
        });
        issuer.carry_padding([&](const auto& carry) { box->for_each_piece(to, offset, carry); });
      }
      issuer.start(box->bytes(), [box, to, offset] {
        if (!box->is_whole()) box->for_each_range(to, offset, clear_range);
        box->element() == Type::TF32 ? box->for_each_piece(to, offset, copy_as_tf32)
                                     : box->for_each_piece(to, offset, copy_piece);
      });
    });
  }
}

void store(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    const auto box = std::make_shared<Box>(step, step.addresses[0], group, lane, Access::Write);
    const Pointer source = Pointer::of(step.addresses[1], group, lane);
    const auto offset = static_cast<u32>(source.at);
    std::byte* from =
        resolve(step, source, group, lane, box->extent(), kBoxAlignment, Access::Read);
    const TransferIssuer issuer(step, group, lanes, lane, std::nullopt);
    if (group.cluster().is_watched()) {
      box->for_each_piece(from, offset, [&](std::byte* shared, std::byte*, u32 bytes) {
        issuer.will_touch(shared, bytes, Access::Read);
      });
      for (const Box::Run& run : box->runs())
        issuer.will_touch(run.global, run.bytes, Access::Write);
    }
    // A reduction takes its type from the map.
    const Type type = box->element() == Type::TF32 ? Type::F32 : box->element();
    std::optional<isa::Operation> reduction;
    if (step.operation.op == Op::CpReduceAsyncBulkTensor)
      reduction.emplace(Op::Red, isa::Modifiers{step.operation.variant, isa::modifier_for(type)});
    issuer.start(box->bytes(), [box, from, offset, reduction] {
      box->for_each_piece(from, offset, [&](std::byte* shared, std::byte* global, u32 bytes) {
        reduction ? reduce_into(global, shared, bytes, *reduction, Space::Global)
                  : copy_piece(global, shared, bytes);
      });
    });
  }
}

/// The type that `tensormap.replace` means by a number; Pred for one that the interpreter lacks.
Type element_numbered(u64 number) {
  using enum Type;
  constexpr std::array kElements{U8, U16, U32, S32, U64, S64, F16, F32, F32, F64, BF16, TF32, TF32};
  return number < kElements.size() ? kElements[number] : Pred;
}

void set_field(TensorMapLayout& map, const Step& step, u64 dimension, u64 value) {
  const auto small = static_cast<u8>(std::min<u64>(value, 0xff));
  switch (step.instruction->modifiers.pick(
      {Mod::GlobalAddress, Mod::Rank, Mod::BoxDim, Mod::GlobalDim, Mod::GlobalStride,
       Mod::ElementStride, Mod::Elemtype, Mod::InterleaveLayout, Mod::SwizzleMode})) {
    case Mod::GlobalAddress: map.address = value; break;
    case Mod::Rank: map.last_dimension = small; break;
    case Mod::BoxDim: map.box[dimension] = static_cast<u32>(value); break;
    case Mod::GlobalDim: map.dims[dimension] = value; break;
    case Mod::GlobalStride:
      if (dimension < map.strides.size()) map.strides[dimension] = value;
      break;
    case Mod::ElementStride: map.steps[dimension] = small; break;
    case Mod::Elemtype: map.element = element_numbered(value); break;
    case Mod::InterleaveLayout: map.interleave = small; break;
    case Mod::SwizzleMode: map.swizzle = small; break;
    default: map.fill = small;
  }
}

void replace_field(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    TensorMapLayout map;
    std::byte* place =
        locate_one(step, step.addresses[0], group, lane, sizeof map, kMapAlignment, Access::Write);
    std::memcpy(&map, place, sizeof map);
    set_field(map, step, step.in.size() > 1 ? group.get(step.in[0], lane) : 0,
              group.get(step.in.back(), lane));
    std::memcpy(place, &map, sizeof map);
  }
}

/// The warp makes one copy.
void publish_map(const Step& step, Group& group, LaneMask lanes) {
  constexpr u32 kBytes = sizeof(TensorMapLayout);
  for (unsigned lane = 0; lane < kLanes; lane += kWarpLanes) {
    if (!lanes.has(lane)) continue;
    const std::byte* from =
        locate_one(step, step.addresses[1], group, lane, kBytes, kMapAlignment, Access::Read);
    std::memcpy(
        locate_one(step, step.addresses[0], group, lane, kBytes, kMapAlignment, Access::Write),
        from, kBytes);
  }
  group.order_by(step, lanes);
}

}  // namespace

void implement_tensor(Step& step) {
  if (step.operation.op == Op::TensormapCpFenceproxy) {
    step.flow = Step::Flow::WholeWarp;
    step.action = publish_map;
  } else if (step.operation.op == Op::TensormapReplace) {
    step.action = replace_field;
  } else {
    step.action = step.has(Mod::BulkGroup) ? store : load;
  }
}

}  // namespace ptxgen::cpu

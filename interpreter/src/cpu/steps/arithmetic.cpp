// Instructions that each lane computes from its own operands.
#include <algorithm>
#include <cmath>

#include "cpu/group.hpp"
#include "cpu/steps/steps.hpp"
#include "isa/table.hpp"

namespace ptxgen::cpu {
namespace {

using isa::Op;

void evaluate_each_lane(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    isa::Sources sources{};
    for (std::size_t i = 0; i < step.in.size(); ++i) sources[i] = group.get(step.in[i], lane);
    const u64 result = isa::evaluate(step.operation, sources);
    group.set(step.out[0], lane, result);
    if (step.operation.writes_carry) {
      group.set(step.out[1], lane, u64{isa::carry_out(step.operation, sources)});
    } else if (step.out.size() > 1) {
      group.set(step.out[1], lane, result >> step.out[0].bits);
    }
  }
}

/// A sum, difference or product of f64. Only a NaN's bits need the full semantics.
template <class Compute>
void compute_doubles(const Step& step, Group& group, LaneMask lanes) {
  LaneMask left;
  for (const unsigned lane : lanes) {
    const double result = Compute()(std::bit_cast<double>(group.get(step.in[0], lane)),
                                    std::bit_cast<double>(group.get(step.in[1], lane)));
    if (std::isnan(result)) {
      left |= LaneMask::only(lane);
    } else {
      group.set(step.out[0], lane, std::bit_cast<u64>(result));
    }
  }
  evaluate_each_lane(step, group, left);
}

Action action_for_doubles(Op op) {
  return op == Op::Add   ? compute_doubles<std::plus<>>
         : op == Op::Sub ? compute_doubles<std::minus<>>
         : op == Op::Mul ? compute_doubles<std::multiplies<>>
                         : evaluate_each_lane;
}

void run_kernel(const Step& step, Group& group, LaneMask lanes) {
  std::array<Row, 3> rows;
  for (std::size_t i = 0; i < step.in.size(); ++i) rows[i] = group.row(step.in[i]);
  const Slot result = step.out[0];
  if (lanes == group.live()) return step.kernel(group.bytes(result), rows.data(), group.width());
  if (result.bits != 1 && lanes.is_dense())
    return step.kernel(group.bytes(result), rows.data(), lanes.width());

  alignas(64) std::array<std::byte, std::size_t{kLanes} * 8> fresh;
  step.kernel(fresh.data(), rows.data(), lanes.width());
  if (result.bits == 1) {
    LaneMask values;
    std::memcpy(&values, fresh.data(), sizeof values);
    group.set_predicate(result, lanes, values);
  } else {
    const auto merge = result.bits == 64 ? group.simd().select_64 : group.simd().select_32;
    rows = {Row::of(fresh.data(), ~std::size_t{0}), group.row(result), Row::of(&lanes)};
    merge(group.bytes(result), rows.data(), lanes.width());
  }
}

template <Action Accurate>
void approximate(const Step& step, Group& group, LaneMask lanes) {
  const Inspection& inspection = group.job().launch.inspection;
  if (!inspection.worst_error) return Accurate(step, group, lanes);
  for (const unsigned lane : lanes) {
    const isa::Sources sources{group.get(step.in.front(), lane), group.get(step.in.back(), lane)};
    group.set(step.out[0], lane,
              isa::evaluate_with_worst_error(step.operation, sources, inspection.seed));
  }
}

void combine_predicates(const Step& step, Group& group, LaneMask lanes) {
  const LaneMask a = group.predicate(step.in.front());
  const LaneMask b = group.predicate(step.in.back());
  const Op op = step.operation.op;
  const LaneMask result = op == Op::Or    ? a | b
                          : op == Op::Xor ? a ^ b
                          : op == Op::Not ? ~a
                                          : a & b;  // a move is a & a
  group.set_predicate(step.out[0], lanes, result);
}

/// `mov.v2` and `mov.v4`, whose results may be among their sources.
void move_vector(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    std::array<u64, 4> values{};
    for (std::size_t i = 0; i < step.in.size(); ++i) values[i] = group.get(step.in[i], lane);
    for (std::size_t i = 0; i < step.out.size(); ++i) group.set(step.out[i], lane, values[i]);
  }
}

void join_parts(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    u64 whole = 0;
    for (auto part = step.in.rbegin(); part != step.in.rend(); ++part)
      whole = whole << part->bits | group.get(*part, lane);
    group.set(step.out[0], lane, whole);
  }
}

void split_parts(const Step& step, Group& group, LaneMask lanes) {
  for (const unsigned lane : lanes) {
    u64 whole = group.get(step.in[0], lane);
    for (const Slot part : step.out) {
      group.set(part, lane, whole);
      whole >>= part.bits;
    }
  }
}

/// `mov.b32 {low, high}, word`, which every widening of f16 goes through.
void split_halves(const Step& step, Group& group, LaneMask lanes) {
  if (lanes != group.live()) return split_parts(step, group, lanes);
  PerLane<u32> whole;
  std::memcpy(whole.data(), group.bytes(step.in[0]), sizeof whole);
  std::transform(whole.begin(), whole.end(), group.words(step.out[0]),
                 [](u32 word) { return word & 0xffff; });
  std::transform(whole.begin(), whole.end(), group.words(step.out[1]),
                 [](u32 word) { return word >> 16; });
}

/// `lop3`, whose last source is the truth table.
void look_up_bits(const Step& step, Group& group, LaneMask lanes) {
  if (lanes != group.live()) return evaluate_each_lane(step, group, lanes);
  std::array<PerLane<u32>, 3> sources;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (step.in[i].uniform) {
      sources[i].fill(static_cast<u32>(group.get(step.in[i], 0)));
    } else {
      std::memcpy(sources[i].data(), group.bytes(step.in[i]), sizeof sources[i]);
    }
  }
  const u64 table = group.get(step.in[3], 0);
  const auto entry = [table](int index) { return -static_cast<u32>(table >> index & 1); };
  const auto choose = [](u32 bits, u32 if_clear, u32 if_set) {
    return if_clear ^ (bits & (if_clear ^ if_set));
  };
  u32* results = group.words(step.out[0]);
  const auto& [a, b, c] = sources;
  for (std::size_t i = 0; i < kLanes; ++i) {
    results[i] = choose(
        a[i], choose(b[i], choose(c[i], entry(0), entry(1)), choose(c[i], entry(2), entry(3))),
        choose(b[i], choose(c[i], entry(4), entry(5)), choose(c[i], entry(6), entry(7))));
  }
}

/// Whether each operand is stored just as its type says, which the vector kernels rely on.
bool is_plain(const Step& step) {
  const ir::Instruction& instruction = *step.instruction;
  if (step.out.size() != 1 || step.in.size() > 3 || step.operation.reads_carry) return false;
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    const Slot slot = i == 0 ? step.out[0] : step.in[i - 1];
    if (slot.negated || slot.bits != std::max(8 * size_of(isa::operand_type(instruction, i)), 1))
      return false;
  }
  return true;
}

}  // namespace

void implement_arithmetic(Step& step, const Simd& simd) {
  const isa::Operation& operation = step.operation;
  step.is_arithmetic = !step.in.empty() && !step.out.empty();
  if (operation.type == Type::Pred) {
    step.action = combine_predicates;
  } else if (operation.op == Op::Mov && step.in.size() > 1) {
    step.action = step.out.size() > 1 ? move_vector : join_parts;
  } else if (operation.op == Op::Mov && step.out.size() > 1) {
    step.action = step.in[0].bits == 32 && !step.in[0].uniform && step.out.size() == 2
                      ? split_halves
                      : split_parts;
  } else if (operation.op == Op::Lop3 && step.out.size() == 1 && step.in.size() == 4) {
    step.action = look_up_bits;
  } else {
    if (simd.find_kernel != nullptr && is_plain(step)) step.kernel = simd.find_kernel(operation);
    step.action = step.kernel != nullptr ? run_kernel : evaluate_each_lane;
    if (simd.find_kernel != nullptr && step.kernel == nullptr && operation.type == Type::F64 &&
        is_ordinary(operation))
      step.action = action_for_doubles(operation.op);
    if (operation.is_approximate())
      step.action =
          step.kernel != nullptr ? approximate<run_kernel> : approximate<evaluate_each_lane>;
  }
}

}  // namespace ptxgen::cpu

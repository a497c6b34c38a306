#include "cpu/translate/scalars.hpp"

namespace ptxgen::cpu::jit {
namespace {

using Op = Scalar::Op;

u64 evaluate(Op op, u64 a, u64 b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Shr: return a >> b;
    case Op::Min: return std::min(a, b);
    default: return std::max(a, b);
  }
}

}  // namespace

ScalarId Scalars::add(Scalar scalar) {
  const auto [entry, is_new] = known_.try_emplace(
      {scalar.op, scalar.a, scalar.b, scalar.number, scalar.span}, static_cast<u32>(all_.size()));
  scalar.is_settled &= all_[scalar.a].is_settled && all_[scalar.b].is_settled;
  if (is_new) all_.push_back(scalar);
  return entry->second;
}

ScalarId Scalars::constant(u64 value) {
  return value == 0 ? 0 : add({.number = value, .seen = value});
}

ScalarId Scalars::read(Op op, u32 offset, u64 seen, bool is_settled) {
  return add({.op = op, .number = offset, .seen = seen, .is_settled = is_settled});
}

ScalarId Scalars::apply(Op op, ScalarId a, ScalarId b) {
  const u64 seen = evaluate(op, all_[a].seen, all_[b].seen);
  if (is_constant(a) && is_constant(b)) return constant(seen);
  if (op == Op::Add && a < b) std::swap(a, b);
  if (b == 0 && (op == Op::Add || op == Op::Sub || op == Op::Shr)) return a;
  if ((op == Op::Sub && a == b) || ((op == Op::Mul || op == Op::And) && (a == 0 || b == 0)))
    return 0;
  const bool keeps_all =
      all_[b].seen == ~u64{0} || (all_[b].seen == 0xffff'ffff && all_[a].op == Op::Read32);
  if (is_constant(b) && (op == Op::And ? keeps_all : op == Op::Mul && all_[b].seen == 1)) return a;
  return add({.op = op, .a = a, .b = b, .seen = seen});
}

Proof Scalars::within(ScalarId value, u64 least, u64 span) {
  return is_constant(value) ? 0
                            : add({.op = Op::Within, .a = value, .number = least, .span = span});
}

Proof Scalars::as_seen(ScalarId value, u64 bits) {
  const ScalarId part = with_constant(Op::And, value, bits);
  return within(part, all_[part].seen, 0);
}

Proof Scalars::row(ScalarId value, u32 offset, const Table& table) {
  return add({.op = Op::Row, .a = value, .number = offset, .table = &table});
}

Proof Scalars::both(Proof a, Proof b) {
  if (a == 0 || b == 0 || a == b) return std::max(a, b);
  all_.push_back({.op = Op::Both, .a = a, .b = b});
  return static_cast<Proof>(all_.size() - 1);
}

void Scalars::demand(Proof proof) {
  for (std::vector<Proof> left{proof}; !left.empty();) {
    Scalar& guard = all_[left.back()];
    left.pop_back();
    if (!std::exchange(guard.is_demanded, true) && guard.op == Op::Both)
      left.insert(left.end(), {guard.a, guard.b});
  }
}

bool Scalars::is_free(Proof proof) {
  for (std::vector<Proof> left{proof}; !all_[proof].is_demanded;) {
    Scalar& guard = all_[left.back()];
    if (guard.op != Op::Both) return false;
    const Proof open = all_[guard.a].is_demanded ? guard.b : guard.a;
    guard.is_demanded = all_[open].is_demanded;
    guard.is_demanded ? left.pop_back() : left.push_back(open);
  }
  return true;
}

std::vector<Proof> Scalars::guards(bool settled) const {
  std::vector<Proof> found;
  for (Proof id = 1; id < all_.size(); ++id) {
    if (all_[id].is_demanded && all_[id].op != Op::Both && all_[id].is_settled == settled)
      found.push_back(id);
  }
  return found;
}

std::vector<ScalarId> Scalars::with_operands(std::span<const ScalarId> wanted) const {
  std::vector<bool> is_wanted(all_.size());
  for (const ScalarId id : wanted) is_wanted[id] = true;
  std::vector<ScalarId> found;
  for (auto id = static_cast<ScalarId>(all_.size()); id-- > 0;) {
    if (!is_wanted[id]) continue;
    found.push_back(id);
    is_wanted[all_[id].a] = is_wanted[all_[id].b] = true;
  }
  std::reverse(found.begin(), found.end());
  return found;
}

}  // namespace ptxgen::cpu::jit

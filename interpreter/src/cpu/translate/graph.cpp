#include "cpu/translate/graph.hpp"

#include <cmath>

namespace ptxgen::cpu::jit {

NodeId Graph::add(Node node) {
  node.pass = node.is_leaf() ? 0 : pass_;
  nodes_.push_back(node);
  return size() - 1;
}

std::optional<u32> Graph::constant_in(NodeId id) const {
  return nodes_[id].op == Op::Constant ? std::optional(nodes_[id].number) : std::nullopt;
}

NodeId Graph::invert(NodeId a) {
  const Node& node = nodes_[a];
  const bool is_inverse = node.op == Op::Xor && constant_in(node.operands[1]) == ~u32{0};
  return is_inverse ? node.operands[0] : with_constant(Op::Xor, a, ~u32{0});
}

NodeId Graph::select(NodeId where, NodeId yes, NodeId no) {
  const auto is_float = [&](NodeId id) {
    const std::optional<u32> bits = constant_in(id);
    return raw(id) != id || (bits && !std::isnan(std::bit_cast<f32>(*bits)));
  };
  if ((raw(yes) != yes || raw(no) != no) && is_float(yes) && is_float(no))
    return canonical(apply(Op::Select, raw(no), raw(yes), where));
  return apply(Op::Select, no, yes, where);
}

NodeId Graph::permute(NodeId lanes, NodeId a) {
  const NodeId permuted = apply(Op::Permute, lanes, raw(a));
  return raw(a) != a ? canonical(permuted) : permuted;
}

// A sum that can stay in the pass of its addend never leaves its register.
NodeId Graph::fma(NodeId a, NodeId b, NodeId c) {
  const NodeId sum = apply(Op::Fma, a, b, c);
  if (nodes_[c].op == Op::Fma && std::max(nodes_[a].pass, nodes_[b].pass) <= nodes_[c].pass)
    nodes_[sum].pass = nodes_[c].pass;
  return sum;
}

NodeId Graph::canonical(NodeId a) {
  const NodeId result = apply(Op::Canonical, a);
  nodes_[result].pass = nodes_[a].pass;
  return result;
}

}  // namespace ptxgen::cpu::jit

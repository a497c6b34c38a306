// From a recorded trace to one whose passes can each be compiled alone.
#include "cpu/translate/trace.hpp"

namespace ptxgen::cpu::jit {
namespace {

using V = VectorOp;

/// Not a power of two, so that the homes of one vector are in different sets of the cache.
constexpr u32 kHomeBytes = kLanes * sizeof(u32) + 64;

std::optional<Proof> proof_of(const Node& node) {
  if (const auto* shape = std::get_if<Shape>(&node.fact)) return shape->proof;
  if (const auto* mask = std::get_if<KnownMask>(&node.fact)) return mask->proof;
  return std::nullopt;
}

/// Makes a leaf of a node whose fact needs no guard that is not there anyway.
void use_fact(Node& node, Scalars& scalars) {
  const std::optional<Proof> proof = proof_of(node);
  if (node.op == V::Shaped || node.op == V::Known) scalars.demand(*proof);
  if (node.is_leaf() || !proof || !scalars.is_free(*proof)) return;
  node.op = std::holds_alternative<Shape>(node.fact) ? V::Shaped : V::Known;
  node.operands = {};
}

void fold_select(Trace& trace, Node& node) {
  const auto [no, yes, where] = node.operands;
  use_fact(trace.graph[where], trace.scalars);
  if (trace.graph[where].op != V::Known) return;
  const LaneMask taken = std::get<KnownMask>(trace.graph[where].fact).lanes;
  if (taken && taken != trace.lanes) return;
  node.op = V::Copy;
  node.operands = {taken ? yes : no, 0, 0};
}

/// The nodes that later passes use, in order.
std::vector<NodeId> find_lasting(Trace& trace) {
  Graph& graph = trace.graph;
  std::vector<bool> is_used(graph.size());
  const auto use = [&](NodeId id, u32 pass) {
    is_used[id] = true;
    graph[id].last_pass = std::max(graph[id].last_pass, pass);
  };
  for (const Effect& effect : trace.effects) {
    for (const NodeId id : effect.nodes) {
      use(id, effect.pass);
      use_fact(graph[id], trace.scalars);
    }
  }
  std::vector<NodeId> lasting;
  for (NodeId id = graph.size(); id-- > 1;) {
    if (!is_used[id]) continue;
    Node& node = graph[id];
    use_fact(node, trace.scalars);
    if (node.op == V::Select) fold_select(trace, node);
    for (const NodeId operand : node.operands) use(operand, node.pass);
    if (!node.is_leaf() && node.last_pass > (node.is_row() ? node.overwritten_in : node.pass))
      lasting.push_back(id);
  }
  std::reverse(lasting.begin(), lasting.end());
  return lasting;
}

}  // namespace

void settle(Trace& trace) {
  Graph& graph = trace.graph;
  std::vector<NodeId> lasting = find_lasting(trace);
  std::stable_sort(lasting.begin(), lasting.end(),
                   [&](NodeId a, NodeId b) { return graph[a].pass < graph[b].pass; });
  std::multimap<u32, u32> homes;  // by the last pass that uses each
  for (const NodeId id : lasting) {
    Node& node = graph[id];
    if (!homes.empty() && homes.begin()->first < node.pass) {
      node.home = homes.extract(homes.begin()).mapped();
    } else {
      node.home = std::exchange(trace.homes_bytes, trace.homes_bytes + kHomeBytes);
    }
    homes.emplace(node.last_pass, *node.home);
    trace.effects.push_back({Effect::Kind::Home, node.pass, *node.home, {id}});
  }
  std::stable_sort(trace.effects.begin(), trace.effects.end(),
                   [](const Effect& a, const Effect& b) {
                     return std::pair(a.pass, a.nodes.back()) < std::pair(b.pass, b.nodes.back());
                   });
}

}  // namespace ptxgen::cpu::jit

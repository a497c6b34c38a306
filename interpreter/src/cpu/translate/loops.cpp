#include "cpu/translate/loops.hpp"

#include "cpu/translate/moves.hpp"

namespace ptxgen::cpu::jit {
namespace {

using V = VectorOp;
using Base = Memory::Base;
using Kind = Effect::Kind;

/// Sums that are added to together. They hide the latency of `fma` on two ports, and leave
/// registers for the factors that they share.
constexpr std::size_t kSumsInTile = 8;

/// The nodes that a pass computes for some effects, but for those that `is_known` is true of.
template <class IsKnown>
std::vector<NodeId> nodes_for(const Graph& graph, std::span<const Effect> effects,
                              IsKnown is_known) {
  std::vector<NodeId> found;
  std::vector<bool> is_found(graph.size());
  const auto add = [&](NodeId id) {
    if (graph[id].is_leaf() || graph[id].pass != effects.front().pass || is_found[id] ||
        is_known(id))
      return;
    is_found[id] = true;
    found.push_back(id);
  };
  for (const Effect& effect : effects) std::for_each(effect.nodes.begin(), effect.nodes.end(), add);
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const NodeId operand : graph[found[next]].operands) add(operand);
  }
  return found;
}

/// Computes each node when it is first needed, which keeps few alive at once.
class Lowering {
 public:
  Lowering(const Trace& trace, u32 pass, Body& body)
      : trace_(trace), graph_(trace.graph), pass_(pass), body_(body), refs_(graph_.size()) {}

  void lower(std::span<const Effect> effects) {
    while (!effects.empty()) {
      std::size_t sums = 0;
      while (sums < std::min(kSumsInTile, effects.size()) && is_sum(effects[sums])) ++sums;
      if (sums > 1) add_together(effects.first(sums));
      for (const Effect& effect : effects.first(std::max<std::size_t>(sums, 1))) perform(effect);
      effects = effects.subspan(std::max<std::size_t>(sums, 1));
    }
  }

 private:
  bool is_sum(const Effect& effect) const {
    return graph_[graph_.raw(effect.nodes.back())].op == V::Fma;
  }

  /// In the program's order, chains of `fma` take turns.
  void add_together(std::span<const Effect> sums) {
    std::vector<NodeId> nodes = nodes_for(graph_, sums, [&](NodeId id) { return refs_[id] != 0; });
    std::erase_if(nodes, [&](NodeId id) { return graph_[id].op != V::Fma; });
    std::sort(nodes.begin(), nodes.end());
    for (const NodeId id : nodes) value_of(id);
  }

  void perform(const Effect& effect) {
    const NodeId node = effect.nodes.front();
    switch (effect.kind) {
      case Kind::Row: return replace(Memory::at(Base::Rows, effect.place), value_of(node), lanes());
      case Kind::WideRow: return write_wide(effect.place, std::get<Shape>(graph_[node].fact));
      case Kind::Predicate:
        if (graph_[node].op != V::Known) write_predicate(effect.place, value_of(node));
        return;
      case Kind::Home:
        body_.add({V::Write,
                   {value_of(node), 0, 0},
                   kVectorBytes,
                   Memory::at(Base::Homes, effect.place)});
        return;
      case Kind::Store: return store(trace_.footprints[effect.place], effect.nodes);
    }
  }

  u32 lanes() const { return body_.lanes_in(trace_.lanes); }

  void replace(Memory memory, Ref value, u32 words) {
    if (words == 0) return;
    const Ref old = body_.read(V::Fetch, memory);
    body_.add({V::Write, {body_.blend(old, value, words), 0, 0}, kVectorBytes, memory, 0, old});
  }

  void write_wide(u32 offset, const Shape& shape) {
    const Ref base = shape.base == 0
                         ? body_.constant(0)
                         : body_.read(V::Broadcast, {Base::Scalar, 0, shape.base}, sizeof(u64));
    const Memory table = Memory::at(Base::PoolWideRows, body_.pool().add(*shape.offsets));
    for (u32 half = 0; half < 2; ++half) {
      u32 words = 0;
      for (u32 i = 0; i < 4; ++i) words |= (lanes() >> (4 * half + i) & 1) * 3 << 2 * i;
      const Ref offsets = body_.read(V::Fetch, table + half * kVectorBytes);
      replace(Memory::at(Base::WideRows, offset) + half * kVectorBytes,
              body_.apply(V::Add64, base, offsets), words);
    }
  }

  Ref predicate_bits(u32 offset) {
    return body_.read(V::Broadcast, Memory::at(Base::Predicates, offset), 1);
  }

  Ref predicate_at(u32 offset) {
    const Ref own_bit = body_.constant({1, 2, 4, 8, 16, 32, 64, 128});
    return body_.apply(V::Equal, body_.apply(V::And, predicate_bits(offset), own_bit), own_bit);
  }

  void write_predicate(u32 offset, Ref value) {
    const Ref merged = body_.blend(predicate_at(offset), value, lanes());
    body_.add({V::WritePredicate,
               {merged, 0, 0},
               1,
               Memory::at(Base::Predicates, offset),
               0,
               predicate_bits(offset)});
  }

  void store(const Footprint& footprint, std::span<const NodeId> nodes) {
    if (body_.lanes_in(footprint.lanes) == 0) return;
    std::vector<Ref> words;
    words.reserve(nodes.size());
    for (const NodeId node : nodes) words.push_back(value_of(node));
    Moves(body_, trace_, footprint).store(words);
  }

  Ref load(const Node& node) {
    std::vector<Ref>& words = loads_[node.number];
    const u32 home = graph_[node.operands[0]].home.value_or(0);
    if (words.empty()) words = Moves(body_, trace_, trace_.footprints[node.number], home).load();
    return words[node.word];
  }

  Ref shaped(const Shape& shape) {
    PerLane<u32> words;
    std::transform(shape.offsets->begin(), shape.offsets->end(), words.begin(),
                   [](u64 offset) { return static_cast<u32>(offset); });
    if (shape.base == 0) return body_.table(words);
    const Ref base = body_.read(V::Broadcast, {Base::Scalar, 0, shape.base}, sizeof(u32));
    return words == PerLane<u32>{} ? base : body_.apply(V::Add, base, body_.table(words));
  }

  Ref known(LaneMask mask) {
    PerLane<u32> words{};
    for (const unsigned lane : mask) words[lane] = ~u32{0};
    return body_.table(words);
  }

  /// The lanes in which a predicate is true, if they are known and the same in every vector.
  std::optional<u32> lanes_where(const Node& predicate) const {
    if (predicate.op != V::Known) return std::nullopt;
    const LaneMask mask = std::get<KnownMask>(predicate.fact).lanes;
    for (u32 vector = 0; vector < kVectors; ++vector) {
      if ((body_.vectors() >> vector & 1) != 0 && mask.byte(vector) != body_.lanes_in(mask))
        return std::nullopt;
    }
    return body_.lanes_in(mask);
  }

  Ref select(const Node& node) {
    const auto [no, yes, where] = node.operands;
    const std::optional<u32> taken = lanes_where(graph_[where]);
    if (taken == 0) return refs_[no];
    if (taken == lanes()) return refs_[yes];
    return taken ? body_.blend(refs_[no], refs_[yes], *taken)
                 : body_.add({V::Select, {refs_[no], refs_[yes], refs_[where]}});
  }

  Ref canonical(Ref value) {
    constexpr u32 kUnordered = 3;
    const Ref is_nan = body_.apply(V::FloatCompare, value, value, kUnordered);
    return body_.add({V::Select, {value, body_.constant(0x7fff'ffff), is_nan}});
  }

  /// The picks are within each word, and the instruction's within each half.
  Ref shuffle_bytes(Ref value, u32 picks) {
    std::array<u32, kVectorLanes> all{};
    for (u32 lane = 0; lane < kVectorLanes; ++lane) all[lane] = picks + lane % 4 * 0x0404'0404;
    return body_.apply(V::ShuffleBytes, value, body_.constant(all));
  }

  /// An operand that compute() will ask for and that has no value yet, or 0.
  NodeId first_missing(const Node& node) const {
    if (node.op == V::Load || (node.home && node.pass != pass_)) return 0;
    const auto [a, b, c] = node.operands;
    std::array order{c, a, b};
    if (node.op == V::Select) {
      const std::optional<u32> taken = lanes_where(graph_[c]);
      order = {taken == lanes() ? 0 : a, taken == 0 ? 0 : b, taken ? 0 : c};
    }
    for (const NodeId operand : order) {
      if (operand != 0 && refs_[operand] == 0) return operand;
    }
    return 0;
  }

  /// It does not recurse, since a chain may be longer than a thread's stack is deep.
  Ref value_of(NodeId id) {
    if (refs_[id] == 0) waiting_.push_back(id);
    while (!waiting_.empty()) {
      const NodeId last = waiting_.back();
      if (const NodeId missing = first_missing(graph_[last])) {
        waiting_.push_back(missing);
      } else {
        refs_[last] = compute(graph_[last]);
        waiting_.pop_back();
      }
    }
    return refs_[id];
  }

  Ref compute(const Node& node) {
    if (node.home && node.pass != pass_)
      return body_.read(V::Fetch, Memory::at(Base::Homes, *node.home));
    const auto [a, b, c] = node.operands;
    switch (node.op) {
      case V::Constant: return body_.constant(node.number);
      case V::Uniform: return body_.read(V::Fetch, Memory::at(Base::Registers, node.number));
      case V::Shaped: return shaped(std::get<Shape>(node.fact));
      case V::Known: return known(std::get<KnownMask>(node.fact).lanes);
      case V::Row: return body_.read(V::Fetch, Memory::at(Base::Rows, node.number));
      case V::PredicateRow: return predicate_at(node.number);
      case V::Load: return load(node);
      case V::Copy: return refs_[a];
      case V::Canonical: return canonical(refs_[a]);
      case V::Select: return select(node);
      case V::ShuffleBytes: return shuffle_bytes(refs_[a], node.number);
      default: return body_.add({node.op, {refs_[a], refs_[b], refs_[c]}, node.number});
    }
  }

  const Trace& trace_;
  const Graph& graph_;
  u32 pass_;
  Body& body_;
  std::vector<Ref> refs_;  ///< by node
  std::vector<NodeId> waiting_;
  std::map<u32, std::vector<Ref>> loads_;  ///< by footprint
};

}  // namespace

Pass compile_pass(const Trace& trace, std::span<const Effect> effects, Pool& pool) {
  const Graph& graph = trace.graph;
  Pass pass;
  std::vector<LaneMask> masks{trace.lanes};
  for (const NodeId id : nodes_for(graph, effects, [](NodeId) { return false; })) {
    if (graph[id].op == V::Load) masks.push_back(trace.footprints[graph[id].number].lanes);
  }
  for (const Effect& effect : effects) {
    const Node& node = graph[effect.nodes.front()];
    if (effect.kind == Kind::Store) masks.push_back(trace.footprints[effect.place].lanes);
    if (effect.kind == Kind::Predicate && node.op == V::Known)
      pass.predicates.emplace_back(effect.place, std::get<KnownMask>(node.fact).lanes);
  }

  for (u32 taken = 0, first = 0; first < kVectors; ++first) {
    if ((taken >> first & 1) != 0 || trace.lanes.byte(first) == 0) continue;
    u32 alike = 0;
    for (u32 vector = first; vector < kVectors; ++vector) {
      const auto agrees = [&](LaneMask mask) { return mask.byte(vector) == mask.byte(first); };
      alike |= u32{std::all_of(masks.begin(), masks.end(), agrees)} << vector;
    }
    taken |= alike;
    Body body(pool, alike);
    Lowering(trace, effects.front().pass, body).lower(effects);
    body.interleave();
    if (body.instructions().size() > 1) pass.loops.push_back(std::move(body));
  }
  return pass;
}

}  // namespace ptxgen::cpu::jit

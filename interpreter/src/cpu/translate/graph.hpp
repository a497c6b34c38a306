// What a translation computes for each vector of lanes, in SSA form.
#pragma once

#include <variant>

#include "cpu/translate/shapes.hpp"

namespace ptxgen::cpu::jit {

constexpr unsigned kVectorLanes = 8;
constexpr unsigned kVectors = kLanes / kVectorLanes;
constexpr u32 kVectorBytes = kVectorLanes * sizeof(u32);

/// On vectors of 32-bit words, unless it says otherwise. A predicate is all ones or all zeros.
enum class VectorOp : u8 {
  None,

  // Leaves of the graph, which any pass can have for nothing.
  Constant,
  Uniform,  ///< a slot that is stored for one warp
  Shaped,
  Known,
  // Its other sources.
  Row,
  PredicateRow,
  Load,  ///< a word of a footprint
  // What only the graph has.
  Copy,
  Canonical,  ///< a float whose NaNs become the one that PTX has

  // What each take an instruction. Those up to Equal commute.
  Add,
  Add64,
  Mul,
  MulEven,  ///< 64-bit products of the even words
  MinSigned,
  MaxSigned,
  MinUnsigned,
  MaxUnsigned,
  And,
  Or,
  Xor,
  FloatAdd,
  FloatMul,
  Equal,
  Sub,
  AndNot,  ///< ~a & b
  Greater,
  Shl,
  Shr,
  Sar,
  FloatSub,
  FloatDiv,
  FloatMin,  ///< b, if they are equal or either is a NaN
  FloatMax,
  FloatCompare,
  Permute,  ///< the lanes of b that a names
  ShuffleBytes,
  ShuffleWords,
  Blend,  ///< b where the number has a bit
  PackHalves,
  LowWords,  ///< interleaves
  HighWords,
  LowPairs,
  HighPairs,
  // Of one operand.
  ShlBy,
  ShrBy,
  SarBy,
  Sqrt,
  ToFloat,
  ToNearest,
  PermutePairs,
  UpperHalf,
  FromF16,  ///< from the lower half
  ToF16,    ///< to the lower half
  SpreadHalves,
  // Of three.
  Fma,
  Select,  ///< c ? b : a

  // What only a loop's body has. The first few are read from memory when they are needed.
  Fetch,
  Broadcast,  ///< so many bytes
  Widen,      ///< elements of so many bytes
  Write,
  WritePredicate,
  Prefetch,
};

/// 0 is no node.
using NodeId = u32;

struct Node {
  VectorOp op = VectorOp::None;
  std::array<NodeId, 3> operands{};
  /// A constant, an immediate operand, the offset of a slot, or a footprint's index.
  u32 number = 0;
  u32 word = 0;  ///< of a Load
  u32 pass = 0;
  /// What the node is, if it is Shaped or Known. If not, what it may become.
  std::variant<std::monostate, Shape, KnownMask> fact{};

  u32 last_pass = 0;  ///< that uses it
  /// Of a row, the pass in which it is written over.
  u32 overwritten_in = ~u32{0};
  /// Where in the frame later passes find it.
  std::optional<u32> home{};

  bool is_leaf() const { return op <= VectorOp::Known; }
  bool is_row() const { return op == VectorOp::Row || op == VectorOp::PredicateRow; }
};

/// The nodes are shared among *passes*. Each pass is done for all lanes before the next begins.
class Graph {
 public:
  using Op = VectorOp;

  Graph() { nodes_.reserve(1024); }

  Node& operator[](NodeId id) { return nodes_[id]; }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  u32 pass() const { return pass_; }
  void end_pass() { ++pass_; }

  NodeId add(Node node);
  NodeId constant(u32 bits) { return add({.op = Op::Constant, .number = bits}); }
  NodeId constant(f32 value) { return constant(std::bit_cast<u32>(value)); }
  std::optional<u32> constant_in(NodeId id) const;
  NodeId apply(Op op, NodeId a, NodeId b = 0, NodeId c = 0) { return add({op, {a, b, c}}); }
  NodeId with_number(Op op, u32 number, NodeId a, NodeId b = 0) {
    return add({op, {a, b, 0}, number});
  }
  NodeId with_constant(Op op, NodeId a, u32 b) { return apply(op, a, constant(b)); }

  NodeId invert(NodeId a);
  NodeId select(NodeId where, NodeId yes, NodeId no);
  NodeId permute(NodeId lanes, NodeId a);
  NodeId fma(NodeId a, NodeId b, NodeId c);

  // A NaN's bits matter only to what is not arithmetic, so most are never made canonical.

  NodeId canonical(NodeId a);
  /// A float with perhaps other NaNs.
  NodeId raw(NodeId a) const { return nodes_[a].op == Op::Canonical ? nodes_[a].operands[0] : a; }

 private:
  std::vector<Node> nodes_{1};
  u32 pass_ = 0;
};

}  // namespace ptxgen::cpu::jit

// Control flow in two halves. Each class begins its block when it is made, and has an end().
// Between the two, C++ calls a function, and Python runs the body of a `with`.
#pragma once

#include "dsl/emitter.hpp"

namespace ptxgen::detail {

class Branch {
 public:
  Branch(Emitter& emitter, const Use& condition);
  /// Begins the block for the other threads. Nothing may have been emitted since end().
  void begin_otherwise(Site site);
  void end();

 private:
  Emitter* emitter_;
  ir::Atom end_;
};

/// `for (i = begin; i < end; i += step)`, for an integer type.
class CountedLoop {
 public:
  CountedLoop(Emitter& emitter, const Use& begin, const Use& end, const Use& step);
  /// Valid in the block.
  Value counter() const { return emitter_->pinned(counter_); }
  void end();

 private:
  Emitter* emitter_;
  Use limit_;
  Use step_;
  ir::Atom top_;
  Emitter::Loop labels_;
  Value counter_;
};

class ConditionalLoop {
 public:
  ConditionalLoop(Emitter& emitter, const std::function<Val<bool>()>& condition);
  void end();

 private:
  Emitter* emitter_;
  Emitter::Loop labels_;
};

/// See Builder::shared_scope().
class SharedScope {
 public:
  explicit SharedScope(Builder& k);
  void end();

 private:
  Builder* k_;
  u64 top_;
};

}  // namespace ptxgen::detail

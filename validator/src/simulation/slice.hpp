#pragma once

#include <set>

#include "flow/tallies.hpp"
#include "ordering/mma_registers.hpp"

namespace ptxgen::validator {

/// The part of a program that a simulation has to carry out: the steps that touch memory,
/// synchronise or branch, and the arithmetic that feeds their addresses and conditions.
struct Slice {
  /// What is wanted of a step's results, or for a store, of the values that it stores.
  enum class Need : std::uint8_t {
    None,
    Float,    ///< only through floating-point arithmetic, or only to compare one store with another
    Integer,  ///< as an index, a count or a flag
  };
  /// A constant that a parameter, a block index or loaded data is compared with.
  struct Needle {
    enum class Kind : std::uint8_t { Parameter, BlockIndex, Data };

    Kind kind;
    u64 parameter;  ///< its address
    u64 value;

    auto operator<=>(const Needle&) const = default;
  };

  /// With `stored_values`, it also has whatever is stored to shared memory.
  Slice(const Facts& facts, bool stored_values);

  bool is_watched(u32 step) const { return !mma_uses.empty() && !mma_uses[step].is_empty(); }

  bool has_stored_values;
  std::vector<Need> needs;
  /// For each step, the first that is in the slice, counting from itself.
  std::vector<u32> next;
  /// By step, what it does with the registers of `wgmma`. Empty without `wgmma`.
  std::vector<RegisterUse> mma_uses;
  /// For each register, its place among those that the slice uses, or kNone.
  std::vector<u32> slot_of;
  u32 slots = 0;
  std::set<u64> pointers;     ///< the addresses of the parameters that are pointers
  std::set<u64> loop_bounds;  ///< and of those on which the end of a loop depends
  bool loops_on_data = false;
  std::set<Needle> needles;
  /// Loads that only give a compare-and-swap loop its first guess, so that a stale value is safe.
  std::set<u32> first_guesses;
  std::set<const ir::Instruction*> split_updates;
  std::vector<Dependence> dependences;  ///< by node
  std::vector<bool> is_fork;
  std::map<u32, Tally> tallies;
};

/// Whether leaving a step unvisited could hide a race or a fault of a barrier.
bool is_of_interest(const Step& step, const Facts& facts);

}  // namespace ptxgen::validator

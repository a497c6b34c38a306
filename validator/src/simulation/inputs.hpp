#pragma once

#include <map>

#include "simulation/slice.hpp"

namespace ptxgen::validator {

struct Shape {
  Dim3 block;
  Dim3 cluster;

  bool operator==(const Shape&) const = default;
};

/// One choice of everything that a kernel does not control.
struct Trial {
  enum class Kind : std::uint8_t {
    Alike,    ///< every integer parameter is `size`, which keeps most relations among them true
    Mixed,    ///< each is drawn by the seed
    Extreme,  ///< each is 0 or `size`, by the seed, and pointers may be less aligned
    Spread,   ///< each is another multiple of `size`
    Ragged,   ///< each is a small count, or an uneven length of several `size`, by the seed
    Lengths,  ///< each is 1 or long, and loaded integers are lengths, or offsets from 0, that fit
  };
  /// A probe asks one question with odd inputs. It excuses nothing that other trials find.
  enum class Probe : std::uint8_t {
    None,
    EmptyLoop,   ///< the needle or the data gives some loop no turns
    EmptyLoops,  ///< every parameter that ends a loop is 0
    SameData,    ///< all data is equal
    WildData,    ///< what threads load for themselves takes extreme values, and those it is tested
                 ///< for
  };

  Kind kind = Kind::Alike;
  u64 size = 0;
  u32 block_index = 0;
  u32 data_range = 0;  ///< loaded integers are below this, and with an odd seed, above 0
  u64 seed = 0;
  std::optional<Slice::Needle> needle{};  ///< a value that overrides all that
  Probe probe = Probe::None;
  /// The parameters in which it departs from an earlier trial: their bits, by address.
  std::map<u64, u64> changes{};

  bool is_probe() const { return probe != Probe::None; }
  bool is_variation() const { return !changes.empty(); }
  bool has_overrides() const { return needle || is_variation(); }
  bool is_plain() const { return kind == Kind::Alike && !has_overrides() && !is_probe(); }
  bool is_small() const { return is_plain() && size <= 3; }
  /// Whether strides and offsets are as well aligned as any kernel could ask.
  bool is_round() const { return is_plain() && size % kWarpSize == 0; }
};

/// Those that a trial read, by address, but for the pointers.
struct Parameters {
  std::map<u64, s64> integers;
  std::map<u64, Type> floats;
};

/// The values that a trial gives to parameters, special registers and memory.
class Inputs {
 public:
  Inputs(const Program& program, const Slice& slice, const Shape& shape, const Trial& trial);

  bool is_pointer(u64 parameter) const { return slice_.pointers.contains(parameter); }
  u64 parameter(u64 address, Type type);
  u32 block_index() const;
  u64 special(isa::Special special, u64 axis, u32 rank, u32 thread) const;
  /// What memory holds at a place that the kernel has not written. It is the same for the same
  /// key: a small integer, or bits that are a finite float in every format.
  u64 datum(u64 key, Slice::Need need) const;
  /// The same for a load whose address differs from thread to thread.
  u64 own_datum(u64 key, Slice::Need need) const;

  const Parameters& parameters() const { return read_; }
  /// The parameters that were read, as "n = 128, flag = 1".
  std::string describe_parameters() const;

 private:
  u64 choose_integer(u64 address) const;

  const Program& program_;
  const Slice& slice_;
  Shape shape_;
  Trial trial_;
  Parameters read_;
  std::vector<u64> data_needles_;
};

/// Folds a value into a hash.
constexpr u64 mix(u64 hash, u64 value) {
  hash = (hash ^ value) * 0x9e37'79b9'7f4a'7c15 + 0x632b'e59b'd9b4'e019;
  hash = (hash ^ hash >> 32) * 0xd6e8'feb8'6659'fd93;
  return hash ^ hash >> 29;
}

}  // namespace ptxgen::validator

#include "cpu/translate/moves.hpp"

#include "lanes.hpp"

namespace ptxgen::cpu::jit {
namespace {

using V = VectorOp;

constexpr u32 kHalfBytes = kVectorBytes / 2;
constexpr u32 kLineBytes = 64;
/// The processor's own prefetcher stops at the end of each page.
constexpr u32 kBytesAhead = 4096;

}  // namespace

Moves::Moves(Body& body, const Trace& trace, const Footprint& footprint, u32 home)
    : body_(body), bytes_(footprint.bytes) {
  const bool is_volatile = footprint.range && trace.ranges[*footprint.range].space == Space::Global;
  const auto offset_of = [&](u32 vector, u32 lane) {
    return footprint.offsets[std::size_t{vector} * kVectorLanes + lane];
  };
  // Lanes that move by the same distances from vector to vector share a pointer.
  std::array<s64, kVectors> previous{};
  std::optional<u32> pointer;
  for (const u32 lane : validator::EachLane{body.lanes_in(footprint.lanes)}) {
    const s32 first = offset_of(body.first_vector(), lane);
    std::array<s64, kVectors> distances{};
    for (const u32 vector : validator::EachLane{body.vectors()})
      distances[vector] = s64{offset_of(vector, lane)} - first;
    if (std::exchange(previous, distances) != distances || !pointer) {
      const bool moves = distances != decltype(distances){};
      pointer = body.pointer({footprint.range,
                              moves ? std::optional(body.pool().add(distances)) : std::nullopt,
                              is_volatile});
    }
    places_[lane] = Memory{Memory::Base::Pointer, first, *pointer} + home;
  }
  Pieces all = pieces_of({0, 1, 2, 3, 4, 5, 6, 7}, bytes_);
  all.merge();
  is_stream_ = is_volatile && all.places.size() == 1 && all.places[0];
}

void Moves::prefetch() const {
  for (u32 offset = 0; is_stream_ && offset < kVectorLanes * bytes_; offset += kLineBytes)
    body_.add({.op = V::Prefetch, .memory = *places_[0] + (kBytesAhead + offset)});
}

void Moves::Pieces::merge() {
  for (; places.size() > 1; bytes *= 2) {
    std::vector<std::optional<Memory>> pairs;
    for (std::size_t i = 0; i < places.size(); i += 2) {
      if (places[i + 1] != (places[i] ? std::optional(*places[i] + bytes) : std::nullopt)) return;
      pairs.push_back(places[i]);
    }
    places = std::move(pairs);
  }
}

Moves::Pieces Moves::pieces_of(std::initializer_list<unsigned> lanes, u32 bytes, u32 offset) const {
  Pieces pieces{{}, bytes};
  for (const unsigned lane : lanes)
    pieces.places.push_back(places_[lane] ? std::optional(*places_[lane] + offset) : std::nullopt);
  return pieces;
}

Ref Moves::gather(Pieces pieces) const {
  const auto count = static_cast<u32>(pieces.places.size());
  const u32 words = kVectorLanes / count;
  Ref vector = 0;
  for (u32 i = 0; i < count; ++i) {
    const std::optional<Memory> place = pieces.places[i];
    if (!place) continue;
    u32 lanes = 0;
    for (u32 j = i; j < count; ++j) {
      if (pieces.places[j] != place) continue;
      lanes |= ((1U << words) - 1) << j * words;
      pieces.places[j].reset();
    }
    const V op = pieces.bytes == kVectorBytes ? V::Fetch : V::Broadcast;
    vector = body_.blend(vector, body_.read(op, *place, pieces.bytes), lanes);
  }
  return vector != 0 ? vector : body_.constant(0);
}

void Moves::scatter(Pieces pieces, Ref vector) const {
  // Of a narrow piece, each has a word to itself.
  const u32 room = kVectorBytes / static_cast<u32>(pieces.places.size());
  Ref upper = 0;
  for (u32 i = 0; i < pieces.places.size(); ++i) {
    if (!pieces.places[i]) continue;
    const bool is_upper = i * room >= kHalfBytes;
    if (is_upper && upper == 0) upper = body_.apply(V::UpperHalf, vector);
    body_.add({V::Write,
               {is_upper ? upper : vector, 0, 0},
               pieces.bytes,
               *pieces.places[i],
               i * room % kHalfBytes / pieces.bytes});
  }
}

std::array<Ref, 4> Moves::transposed(std::span<const Ref> rows) const {
  const Ref low[] = {body_.apply(V::LowWords, rows[0], rows[1]),
                     body_.apply(V::LowWords, rows[2], rows[3])};
  const Ref high[] = {body_.apply(V::HighWords, rows[0], rows[1]),
                      body_.apply(V::HighWords, rows[2], rows[3])};
  return {body_.apply(V::LowPairs, low[0], low[1]), body_.apply(V::HighPairs, low[0], low[1]),
          body_.apply(V::LowPairs, high[0], high[1]), body_.apply(V::HighPairs, high[0], high[1])};
}

Ref Moves::load_narrow() const {
  const Pieces singly = pieces_of({0, 1, 2, 3, 4, 5, 6, 7}, bytes_);
  Pieces merged = singly;
  merged.merge();
  return merged.places.size() == 1 && merged.places[0]
             ? body_.read(V::Widen, *merged.places[0], bytes_)
             : gather(singly);
}

void Moves::store_narrow(Ref word) const {
  const Pieces singly = pieces_of({0, 1, 2, 3, 4, 5, 6, 7}, bytes_);
  Pieces merged = singly;
  merged.merge();
  if (merged.bytes != kHalfBytes || !merged.places[0]) return scatter(singly, word);
  const Ref packed = body_.apply(V::PermutePairs, body_.apply(V::PackHalves, word, word), 0, 0x08);
  body_.add({V::Write, {packed, 0, 0}, kHalfBytes, *merged.places[0]});
}

std::vector<Ref> Moves::load() const {
  prefetch();
  if (bytes_ < sizeof(u32)) return {load_narrow()};
  const auto whole = [&](Pieces pieces) {
    pieces.merge();
    return gather(std::move(pieces));
  };
  std::vector<Ref> words;
  const auto first = std::find_if(places_.begin(), places_.end(),
                                  [](const auto& place) { return place.has_value(); });
  const bool is_repeated = std::all_of(
      first, places_.end(), [&](const auto& place) { return !place || place == *first; });
  if (is_repeated || bytes_ == sizeof(u32)) {
    for (u32 offset = 0; offset < bytes_; offset += sizeof(u32))
      words.push_back(whole(pieces_of({0, 1, 2, 3, 4, 5, 6, 7}, sizeof(u32), offset)));
  } else if (bytes_ == sizeof(u64)) {
    const Ref a = whole(pieces_of({0, 1, 4, 5}, bytes_));
    const Ref b = whole(pieces_of({2, 3, 6, 7}, bytes_));
    words = {body_.apply(V::ShuffleWords, a, b, 0x88), body_.apply(V::ShuffleWords, a, b, 0xdd)};
  } else {
    for (u32 offset = 0; offset < bytes_; offset += kHalfBytes) {
      std::array<Ref, 4> rows{};
      for (unsigned i = 0; i < 4; ++i) rows[i] = whole(pieces_of({i, i + 4}, kHalfBytes, offset));
      for (const Ref word : transposed(rows)) words.push_back(word);
    }
  }
  return words;
}

void Moves::store(std::span<const Ref> words) const {
  prefetch();
  if (bytes_ < sizeof(u32)) return store_narrow(words[0]);
  const auto whole = [&](Pieces pieces, Ref vector) {
    pieces.merge();
    scatter(std::move(pieces), vector);
  };
  if (bytes_ == sizeof(u32)) return whole(pieces_of({0, 1, 2, 3, 4, 5, 6, 7}, bytes_), words[0]);
  if (bytes_ == sizeof(u64)) {
    whole(pieces_of({0, 1, 4, 5}, bytes_), body_.apply(V::LowWords, words[0], words[1]));
    return whole(pieces_of({2, 3, 6, 7}, bytes_), body_.apply(V::HighWords, words[0], words[1]));
  }
  for (u32 offset = 0; offset < bytes_; offset += kHalfBytes) {
    const std::array<Ref, 4> rows = transposed(words.subspan(offset / sizeof(u32)));
    for (unsigned i = 0; i < 4; ++i) whole(pieces_of({i, i + 4}, kHalfBytes, offset), rows[i]);
  }
}

}  // namespace ptxgen::cpu::jit

// How a call fails. Its body throws a Result, or one of these.
#pragma once

#include <string>

#include "abi.hpp"

namespace ptxgen::standin {

/// Something that the real driver does and the stand-in does not. A person is told what.
struct Lacking {
  std::string what;
};

/// Queued work went wrong, which breaks its context for good.
struct WorkFault {
  Result result;
  std::string report;
};

inline void require(bool holds, Result otherwise = Result::InvalidValue) {
  if (!holds) throw otherwise;
}

inline void require_supported(bool holds, const char* what) {
  if (!holds) throw Lacking{what};
}

/// What a pointer that the caller must give points to.
template <class T>
T& given(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

/// Writes a result that the caller may not want.
template <class T>
void offer(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
}

}  // namespace ptxgen::standin

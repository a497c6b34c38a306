#include "forks.hpp"

#include <pthread.h>

namespace ptxgen {

int forks() {
  static int count = 0;  // written only while a child has one thread
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace ptxgen
